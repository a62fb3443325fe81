"""A reader of the stored format that shares no code with the library.

It follows docs/format.md and nothing else, so it shows that the specification is enough to get a
snapshot back. It holds a whole store in memory, and checks all that can be checked.
"""

import os
from collections import Counter, defaultdict, namedtuple
from hashlib import sha256
from pathlib import Path

from blake3 import blake3
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from encoded import DELTAS, FLOATS, PLAIN, apply_delta, decode_floats
from xxhash import xxh3_128_digest

PACK, MANIFEST, SEGMENT, PART, INDEX = 1, 2, 3, 5, 6
FOLDERS = {PACK: "packs", MANIFEST: "manifests", SEGMENT: "catalogs", INDEX: "index"}
NEWEST_VERSION = 2
BLOCK_ENTRIES = 2048
TRAILER_BYTES = 102
ZERO_ID = bytes(32)
MESSAGE_SUFFIX = b"MESSAGE1"
CIPHERTEXT = 5

Reference = namedtuple("Reference", "name data_bytes tail_bytes tail_hash")
Snapshot = namedtuple(
    "Snapshot",
    "lineage generation parent_generation time added_bytes id ranks pinned labels",
)
Delta = namedtuple("Delta", "depth page_id base encoding coded length")
Rank = namedtuple("Rank", "region_count logical_bytes manifest")
Part = namedtuple("Part", "lineage rank rank_count last_generation share pinned labels")
MoveNote = namedtuple("MoveNote", "stage store_id move_id other_authority record")
TreeEntry = namedtuple("TreeEntry", "type mode time_ns path pieces")


class Refused(Exception):
    """The store is not as the specification says."""


def require(condition, problem):
    if not condition:
        raise Refused(problem)


class Cursor:
    def __init__(self, data):
        self.data, self.offset = data, 0

    def take(self, count):
        self.offset += count
        require(self.offset <= len(self.data), "a field is cut short")
        return self.data[self.offset - count : self.offset]

    def number(self, bits, least=0, most=2**64):
        value = int.from_bytes(self.take(bits // 8), "little")
        require(least <= value <= most, f"{value} is not from {least} to {most}")
        return value

    def name(self, most):
        name = self.take(self.number(16, 1, most))
        require(0 not in name, "a name has a zero byte")
        return name

    def reference(self):
        """Returns None for a null reference."""
        raw = self.take(80)
        if raw == bytes(80):
            return None
        fields = Cursor(raw)
        name = f"{fields.take(8).hex()}-{fields.number(64):016x}-{fields.take(16).hex()}"
        data_bytes = fields.number(64, 0, 2**36 - 1)
        tail_bytes = fields.number(64, TRAILER_BYTES, 2**36 - 1)
        return Reference(name, data_bytes, tail_bytes, fields.take(32))

    def rest(self):
        return self.take(len(self.data) - self.offset)

    def end(self):
        require(self.offset == len(self.data), "bytes are left over")


def checksum(data, tail):
    parts = (data, tail[:-16])
    blocks = (part[at : at + 65536] for part in parts for at in range(0, len(part), 65536))
    return xxh3_128_digest(b"".join(map(xxh3_128_digest, blocks)))


def unseal(key, nonce, ciphertext, tag):
    try:
        return AESGCM(key).decrypt(nonce, ciphertext + tag, None)
    except InvalidTag:
        raise Refused("wrong tag") from None


def read_record(authority, name):
    file = (authority / sha256(name).hexdigest()).read_bytes()
    require(sha256(file[:-32]).digest() == file[-32:], "wrong hash of the authority's file")
    heading = b"flashstore authority record 1\n" + name + b"\n"
    require(file.startswith(heading), "another store's record")
    return Cursor(file[len(heading) + 8 : -32])


def unwrap_record(secret_file, location, name):
    secret = sha256(b"".join(secret_file.read_text("utf-8-sig").encode().split())).digest()
    name_hash = sha256(name).digest()
    keyed = HKDF(SHA256(), 16, name_hash, b"flashstore record name").derive(secret)
    folder = location / "keys" / f"{name_hash[:8].hex()}-{keyed.hex()}"
    wrapped = max(folder.glob("[0-9a-f]" * 16)).read_bytes()
    require(wrapped.startswith(b"FLSHWRAP\1\0"), "not a wrapped record")
    key = HKDF(SHA256(), 32, wrapped[:42], b"flashstore record key" + name_hash).derive(secret)
    body = Cursor(unseal(key, bytes(12), wrapped[42:-16], wrapped[-16:]))
    _, count = body.number(64), body.number(64, 1)
    for _ in range(body.number(16, 1, min(count, 256))):
        body.number(64, 1)
    return body


def read_move_note(note):
    require(note.take(10) == b"FLSHMOVE\1\0", "not the note of a move")
    found = MoveNote(
        note.number(8, 1, 3), note.take(16), note.take(16), note.name(600), note.rest()
    )
    require(bool(found.record) == (found.stage == 2), "only a frozen record is in its note")
    return found


def read_exported_key(text):
    """Returns its record."""
    before, _, digits = "".join(text.split()).partition("flashstore-key-")
    record, check = bytes.fromhex(digits[:-16]), bytes.fromhex(digits[-16:])
    require(not before and sha256(record).digest()[:8] == check, "not an exported key")
    return record


def read_tree(blob):
    body, entries = Cursor(blob), []
    require(body.take(12) == b"FLSHTREE\1\0\0\0", "not a tree blob")
    for _ in range(body.number(32)):
        kind, mode = body.number(8, 1, 3), body.number(16, 0, 0o7777)
        seconds = int.from_bytes(body.take(8), "little", signed=True)
        time_ns, path = seconds * 10**9 + body.number(32, 0, 10**9 - 1), body.name(4095)
        pieces = [body.name(4095) for _ in range(body.number(32) if kind == 3 else 0)]
        require(not entries or entries[-1].path < path, "paths are out of order")
        entries.append(TreeEntry(kind, mode, time_ns, path, pieces))
    body.end()
    return entries


def short_id(reference):
    return int.from_bytes(bytes.fromhex(reference.name[-32:])[:8], "little")


def page_prefix(page_id):
    return int.from_bytes(page_id[:8], "little") >> 24


def read_short_ids(body):
    ids = [body.number(64) for _ in range(body.number(32, 1))]
    require(ids == sorted(set(ids)), "short ids are out of order")
    return ids


class Extents(list):
    """In the order in which they are laid over one another."""


def read_extents(body, size):
    extents, end = [], 0
    for _ in range(body.number(32)):
        start = body.number(64, end)
        length = body.number(32, 1, min(2**21, size - start))
        extents.append((start, length, body.number(32, 0, 2**21 - length), body.take(32)))
        end = start + length
    return extents


def read_labels(body):
    pinned = body.number(8, 0, 1)
    count = body.number(8, 1 - pinned, 16)
    labels = dict((body.name(63).decode(), body.name(255).decode()) for _ in range(count))
    require(len(labels) == count, "a label comes twice")
    require(all("!" <= each <= "~" and each != "=" for each in "".join(labels)), "a wrong name")
    return bool(pinned), labels


def read_entry(body):
    lineage, generation, _ = body.name(255), body.number(64, 1), body.take(8)
    has_labels, rank_count = divmod(body.number(32), 2**31)
    require(has_labels <= rank_count <= 65536, "a wrong count of ranks")
    if rank_count == 0:
        return Snapshot(lineage, generation, *[None] * 4, ranks=[], pinned=False, labels={})
    parent, time = body.number(64), int.from_bytes(body.take(8), "little", signed=True)
    added_bytes, snapshot_id = body.number(64), body.take(16)
    ranks = [Rank(body.number(64), body.number(64), body.reference()) for _ in range(rank_count)]
    require(all(rank.manifest for rank in ranks), "a null manifest")
    labels = read_labels(body) if has_labels else (False, {})
    return Snapshot(lineage, generation, parent, time, added_bytes, snapshot_id, ranks, *labels)


class Store:
    """Reads the record, the catalog and every pack. `seals` lists each (key, nonce) met, and
    `choices` has the values met in each field that chooses among a few."""

    def __init__(self, location, authority, known_as=None):
        self.location = Path(location)
        name = os.fsencode(known_as or self.location.resolve())
        self.choices, self.key_counts = defaultdict(set), set()
        self.seals, self.pages, self.bodies = [], {}, {}
        self.page_ids = {}  # of each pack, by its key
        self.deltas, self.depths, self.encodings = [], {}, Counter()
        if str(authority).startswith("secret://"):
            record = unwrap_record(Path(authority.removeprefix("secret://")), self.location, name)
        else:
            record = read_record(Path(authority), name)
        require(record.take(8) == b"FLSHROOT", "not a record")
        self.version = record.number(16, 1, NEWEST_VERSION)
        self.store_id, self.authority_id = record.take(16), record.take(8)
        self.page_size = record.number(32, 4096, 2**21)
        require(self.page_size.bit_count() == 1, "the page size is not a power of two")
        self.id_key = record.take(32)
        self.store_keys = [record.take(32) for _ in range(record.number(16, 1, 2000))]
        require(record.number(8, 0, 1) == 0, "an imported key does not give the newest root")
        self.former_authorities = [record.take(8) for _ in range(record.number(16, 0, 4096))]
        self.sequence, catalog = record.number(64), record.reference()
        self.kv_salt = record.take(16)
        record.end()
        require((catalog is None) == (self.sequence == 0), "the sequence and catalog disagree")
        self.segments = self.chain(SEGMENT, catalog, 64)
        packs, entries, self.weights = [], [], []
        for _, body in self.segments:
            self.read_segment(body, packs, entries)
        require(not catalog or self.catalog_sequence == self.sequence, "another root's catalog")
        self.packs = [self.check_pack(*pack) for pack in packs if pack]
        self.apply_deltas()
        self.last_generations = {}
        for entry in filter(None, entries):
            last = self.last_generations.get(entry.lineage, 0)
            require(entry.generation > last, "generations are out of order")
            self.last_generations[entry.lineage] = entry.generation
        self.snapshots = [entry for entry in entries if entry and entry.ranks]

    def choice(self, body, field, most):
        value = body.number(8, 0, most)
        self.choices[field].add(value)
        return value

    def path(self, kind, reference, suffix=""):
        return self.location / FOLDERS[kind] / (reference.name + suffix)

    def open_object(self, kind, reference, suffix=""):
        return self.open_bytes(kind, reference, self.path(kind, reference, suffix).read_bytes())

    def open_bytes(self, kind, reference, stored):
        """Returns the body, and for a pack adds its pages."""
        data, tail = stored[: reference.data_bytes], stored[reference.data_bytes :]
        require(len(tail) == reference.tail_bytes, "wrong length of an object")
        require(sha256(tail).digest() == reference.tail_hash, "wrong hash of a tail")
        require(len(data) <= (2**30 if kind in (PACK, INDEX) else 0), "too much data")
        trailer, kind_field = Cursor(tail[-TRAILER_BYTES:]), kind.to_bytes(2, "little")
        tag, salt = trailer.take(16), trailer.take(32)
        require(trailer.take(16) == self.store_id, "another store's object")
        require(trailer.number(64) == len(data), "wrong data_bytes in a trailer")
        store_key = self.store_keys[trailer.number(16, 0, len(self.store_keys) - 1)]
        require(trailer.take(2) == kind_field, "wrong kind")
        version = trailer.number(16, 2 if kind == INDEX else 1, self.version)
        require(trailer.take(8) == b"FLSHSTOR", "wrong magic")
        info = b"flashstore tail" + self.store_id + version.to_bytes(2, "little") + kind_field
        key = HKDF(SHA256(), 32, salt, info).derive(store_key)
        body = unseal(key, bytes(12), tail[:-TRAILER_BYTES], tag)
        self.seals.append((key, bytes(12)))
        if kind == PACK:
            self.page_ids[short_id(reference)] = self.read_pack(Cursor(body), Cursor(data))
        # Last, so that it cannot stand in for a check that proves something.
        require(trailer.take(16) == checksum(data, tail), "wrong checksum")
        return body

    def body(self, kind, reference):
        if (kind, reference) not in self.bodies:
            try:
                self.bodies[kind, reference] = self.open_object(kind, reference)
            except (Refused, FileNotFoundError):
                if kind != SEGMENT:
                    raise
                self.bodies[kind, reference] = self.open_object(kind, reference, ".copy")
        return Cursor(self.bodies[kind, reference])

    def chain(self, kind, reference, most):
        """Returns each reference with a cursor just past its parent field, oldest first."""
        links = []
        while reference:
            require(len(links) < most, "a chain is too long")
            body = self.body(kind, reference)
            links.insert(0, (reference, body))
            reference = body.reference()
        return links

    def read_pack(self, table, data):
        keys, ids = [table.take(32) for _ in range(table.number(32, 1, 1024))], []
        stored = []
        for _ in range(table.number(32, 1, 2**20)):
            page_id, nonce, tag = table.take(32), table.take(12), table.take(16)
            length, key = table.number(32, 1, 2**21), keys[table.number(16, 0, len(keys) - 1)]
            page = unseal(key, nonce, data.take(length), tag)
            require(not any(data.take(-length % 16)), "padding is not zeros")
            if page_id.endswith(MESSAGE_SUFFIX):
                start = sha256(b"flashstore" + key + nonce).digest()[:16]
                require(page_id == start + tag[:8] + MESSAGE_SUFFIX, "wrong message id")
            self.seals.append((key, nonce))
            stored.append(page)
            ids.append(page_id)
        has_forms = table.offset < len(table.data)
        encodings = [
            self.read_form(table if has_forms else Cursor(bytes([PLAIN])), *each)
            for each in zip(ids, stored, strict=True)
        ]
        require(any(encodings) == has_forms, "a table has forms, and all are plain")
        self.encodings.update(encodings)
        table.end()
        data.end()
        return ids

    def read_form(self, table, page_id, stored):
        """Adds the page, or notes its delta. Returns its encoding."""
        encoding = self.choice(table, "encoding", max(DELTAS))
        if encoding == PLAIN:
            self.add_page(page_id, stored, 0)
            return encoding
        require(not page_id.endswith(MESSAGE_SUFFIX), "a message is encoded")
        length = table.number(32, len(stored) + 1, 2**21)
        if encoding in FLOATS:
            self.add_page(page_id, decode_floats(encoding, Cursor(stored), length), 0)
        else:
            require(length % DELTAS[encoding] == 0, "a delta's page has no whole elements")
            depth = table.number(8, 1, 63)
            self.deltas.append(Delta(depth, page_id, table.take(32), encoding, stored, length))
        return encoding

    def add_page(self, page_id, page, depth):
        if not page_id.endswith(MESSAGE_SUFFIX):
            require(page != bytes(len(page)), "a page of zeros is stored")
            require(blake3(page, key=self.id_key).digest() == page_id, "wrong page id")
        self.pages[page_id] = page
        self.depths[page_id] = min(depth, self.depths.get(page_id, depth))

    def apply_deltas(self):
        """A delta that no snapshot uses may have lost its base."""
        for delta in sorted(self.deltas):
            if self.depths.get(delta.base, delta.depth) < delta.depth:
                base = self.page(delta.base, delta.length)
                page = apply_delta(delta.encoding, Cursor(delta.coded), base)
                self.add_page(delta.page_id, page, delta.depth)

    def read_index_object(self, path):
        """Returns the page prefixes of each pack that it covers, by its short id."""
        stored = path.read_bytes()
        data_bytes = int.from_bytes(stored[-38:-30], "little")
        tail = stored[data_bytes:]
        found = Reference(path.name, data_bytes, len(tail), sha256(tail).digest())
        header, data = self.body(INDEX, found), Cursor(stored[:data_bytes])
        key, packs = header.take(32), read_short_ids(header)
        count, entries = header.number(32, len(packs), 2**24), []
        for number, start in enumerate(range(0, count, BLOCK_ENTRIES)):
            first, tag, nonce = header.number(64), header.take(16), number.to_bytes(12, "little")
            size = min(BLOCK_ENTRIES, count - start)
            block = Cursor(unseal(key, nonce, data.take(8 * size), tag))
            entries += [block.number(64) for _ in range(size)]
            require(entries[start] == first, "wrong first entry of a block")
            self.seals.append((key, nonce))
        header.end()
        data.end()
        require(entries == sorted(entries), "entries are out of order")
        prefixes = {pack: [] for pack in packs}
        for entry in entries:
            require(entry % 2**24 < len(packs), "an entry names no pack")
            prefixes[packs[entry % 2**24]].append(entry >> 24)
        return prefixes

    def check_index(self):
        """Returns the keys of the listed packs that the index objects cover."""
        covered = set()
        for path in (self.location / FOLDERS[INDEX]).glob("*"):
            for pack, prefixes in self.read_index_object(path).items():
                if pack in self.page_ids:
                    expected = sorted(map(page_prefix, self.page_ids[pack]))
                    require(prefixes == expected, "an index object is not as a pack's table")
                    covered.add(pack)
        return covered

    def check_pack(self, pack, key_count, page_count):
        require(pack, "a null pack")
        table = self.body(PACK, pack)
        require(table.number(32) == key_count, "wrong key_count in the catalog")
        table.take(32 * key_count)
        self.key_counts.add(key_count)
        require(table.number(32) == page_count, "wrong page_count in the catalog")
        return pack

    def read_segment(self, body, packs, entries):
        """What it removes from the two lists becomes None."""
        self.catalog_sequence, _, self.fence = (body.number(64) for _ in range(3))
        body.take(8 + 8 + 16 + 16 + 16)
        body.take(16 * body.number(32, 0, 256))
        removal_count, before = body.number(32), len(packs) + len(entries)
        for _ in range(removal_count):
            items = packs if self.choice(body, "list", 1) else entries
            position = body.number(32, 0, len(items) - 1)
            require(items[position], "it was removed before")
            items[position] = None
        for _ in range(body.number(32)):
            packs.append((body.reference(), body.number(32), body.number(32)))
            self.choice(body, "early", 1)
        for _ in range(body.number(32)):
            entries.append(entry := read_entry(body))
            if entry.pinned or entry.labels:
                self.choices["pinned"].add(entry.pinned)
        body.end()
        self.weights.append(removal_count + len(packs) + len(entries) - before + 1)

    def apply_manifest(self, body, regions):
        """Returns its hints."""
        previous = b""
        for _ in range(body.number(32)):
            name, kind = body.name(4095), self.choice(body, "kind", CIPHERTEXT)
            require(name > previous, "regions are out of order")
            previous, size = name, body.number(64, 0, 2**27 * self.page_size if kind else 0)
            old_size, old = regions.pop(name, (0, []))
            if kind == CIPHERTEXT:
                kept = old if isinstance(old, Extents) and old_size == size else []
                regions[name] = size, Extents(kept + read_extents(body, size))
                continue
            page_count, covered = -(-size // self.page_size), 0
            ids = [] if isinstance(old, Extents) else old[:page_count]
            ids += [ZERO_ID] * (page_count - len(ids))
            for _ in range(body.number(32)):
                has_ids, first = self.choice(body, "run kind", 1), body.number(32, covered)
                covered = first + body.number(32, 1, page_count - first)
                for number in range(first, covered):
                    ids[number] = body.take(32) if has_ids else ZERO_ID
            if kind:
                regions[name] = size, ids
        hints = read_short_ids(body) if body.offset < len(body.data) else []
        body.end()
        return hints

    def page(self, page_id, length):
        page = bytes(length) if page_id == ZERO_ID else self.pages.get(page_id, b"")
        require(len(page) == length, "no pack has a page of that id and length")
        return page

    def contents(self, size, parts):
        if not isinstance(parts, Extents):
            step = self.page_size
            return b"".join(
                self.page(id_, min(step, size - n * step)) for n, id_ in enumerate(parts)
            )
        region = bytearray(size)
        for start, length, offset, id_ in parts:
            # A message that later extents cover whole may be gone.
            part = self.pages.get(id_, b"")[offset : offset + length]
            region[start : start + length] = part.ljust(length, b"\0")
        return bytes(region)

    def read_part(self, stored):
        """Adds the pages of its packs too."""
        found = Reference("", 0, len(stored), sha256(stored).digest())
        body = Cursor(self.open_bytes(PART, found, stored))
        lineage, rank = body.name(255), body.number(32)
        has_labels, rank_count = divmod(body.number(32), 2**31)
        last_generation, _, _ = (body.number(64) for _ in range(3))
        body.take(16 + 8 + 32 + 16)
        parent, share = body.reference(), Rank(body.number(64), body.number(64), body.reference())
        require(self.body(MANIFEST, share.manifest).reference() == parent, "another parent")
        for _ in range(body.number(32)):
            self.check_pack(body.reference(), body.number(32), body.number(32))
        labels = read_labels(body) if has_labels else (False, {})
        body.end()
        return Part(lineage, rank, rank_count, last_generation, share, *labels)

    def read(self, snapshot, rank=0):
        """Returns the bytes of the regions of one of the snapshot's ranks, by name."""
        return self.read_share(snapshot.ranks[rank])

    def read_share(self, share):
        regions = {}
        for _, body in self.chain(MANIFEST, share.manifest, 32):
            self.apply_manifest(body, regions)
        require(sum(len(ids) for _, ids in regions.values()) <= 2**27, "too many pages")
        totals = len(regions), sum(size for size, _ in regions.values())
        require(totals == (share.region_count, share.logical_bytes), "wrong totals")
        return {name: self.contents(*region) for name, region in regions.items()}
