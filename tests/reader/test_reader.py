"""What the program writes, a reader made from docs/format.md alone can read."""

import json
import os
import random
import subprocess
from collections import Counter, defaultdict
from datetime import datetime
from hashlib import sha256
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from reader import MANIFEST, PACK, SEGMENT, ZERO_ID, Refused, Store

PROGRAM = Path(os.environ["FLASHSTORE_BUILD"]) / "bin" / "flashstore"
TREE_BLOB = b"/flashstore/tree"
PAGE = 4096
GENERATIONS = 42


class Writer:
    """A store that the program writes, and what was saved in it."""

    def __init__(self, folder, page_size=PAGE, authority=None):
        self.folder, self.location = folder, folder / "store"
        self.authority = authority or folder / "authority"
        self.saved = []
        self.run("init", "--page-size", str(page_size))

    def run(self, command, *arguments):
        return subprocess.check_output(
            [PROGRAM, *command.split(), self.location, *arguments],
            env=os.environ | {"FLASHSTORE_AUTHORITY": str(self.authority)},
        )

    def save(self, lineage, files):
        with TemporaryDirectory(dir=self.folder) as source:
            for name, content in files.items():
                path = Path(source, name)
                path.parent.mkdir(exist_ok=True)
                path.write_bytes(content)
            self.run("save", lineage, *Path(source).iterdir())
        self.saved.append((lineage.encode(), {name.encode(): files[name] for name in files}))

    def open(self):
        return Store(self.location, self.authority)

    def assert_all_comes_back(self):
        store = self.open()
        for snapshot, saved in zip(store.snapshots, self.saved, strict=True):
            regions = store.read(snapshot)
            del regions[TREE_BLOB]
            assert (snapshot.lineage, regions) == saved


def changed(content, draw):
    """A file's next content, or None if it vanishes."""
    at, count = draw.randint(0, len(content)), draw.randint(1, 3 * PAGE)
    return draw.choice(
        [
            content + draw.randbytes(count),
            content + bytes(count),
            content[:at],
            content[: at - at % PAGE],
            content[:at] + draw.randbytes(count) + content[at + count :],
            content[:at] + bytes(count) + content[at + count :],
            content,
            None,
        ]
    )


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """The base of `steady` outweighs a full chain of its deltas; that of `churn` does not."""
    writer, draw = Writer(tmp_path_factory.mktemp("history")), random.Random(1)
    ballast = draw.randbytes(2048 * PAGE)
    contents = {name: draw.randbytes(5 * PAGE + 1) for name in ("a", "B", "a-b/c", "é")}
    for generation in range(GENERATIONS):
        files = {name: changed(content, draw) for name, content in contents.items()}
        files = {name: content for name, content in files.items() if content is not None}
        contents |= files
        writer.save("steady", files | {"ballast": ballast})
        if generation % 5 == 0:
            writer.save("runs/churn é", files | {"noise": draw.randbytes(20 * PAGE)})
    return writer


@pytest.fixture
def small(tmp_path):
    """One snapshot, whose pack starts with a page of 1,001 bytes."""
    writer = Writer(tmp_path)
    writer.save("small", {"-": random.Random(2).randbytes(1001)})
    return writer


def flip(path, offset):
    content = bytearray(path.read_bytes())
    content[offset] ^= 1
    path.write_bytes(content)


def test_a_new_store_has_one_empty_segment(tmp_path):
    store = Writer(tmp_path).open()
    assert (store.sequence, len(store.segments), store.packs, store.snapshots) == (1, 1, [], [])


@pytest.mark.parametrize("page_size", [PAGE, 2**16, 2**21])
def test_files_of_every_shape_come_back(tmp_path, page_size):
    writer, draw = Writer(tmp_path, page_size), random.Random(page_size)
    page, zeros = draw.randbytes(page_size), bytes(page_size)
    sizes = [0, 1, 15, 16, 17, page_size - 1, page_size, page_size + 1]
    files = {f"sizes/{size}": draw.randbytes(size) for size in sizes}
    files |= {"zeros": zeros + b"\0", "holes": zeros + page + zeros + b"\1", "equal": page * 3}
    writer.save("shapes", files)
    assert writer.open().page_size == page_size
    writer.assert_all_comes_back()


def test_every_generation_comes_back(history):
    assert len(history.open().packs) > 1
    history.assert_all_comes_back()


def test_a_few_index_objects_cover_all_but_the_newest_packs(history):
    store = history.open()
    assert 0 <= len(store.packs) - len(store.check_index()) < 8 < len(store.packs)
    covered = map(store.read_index_object, history.location.glob("index/*"))
    sizes = sorted(sum(map(len, packs.values())) for packs in covered)
    assert all(4 * smaller <= larger for smaller, larger in pairwise(sizes))


def test_the_hints_of_a_chain_lead_to_all_its_pages(history):
    store = history.open()
    for snapshot in store.snapshots:
        regions, hinted = {}, {ZERO_ID}
        for _, body in store.chain(MANIFEST, snapshot.ranks[0].manifest, 32):
            for pack in store.apply_manifest(body, regions):
                hinted.update(store.page_ids[pack])
        assert hinted >= {page_id for _, ids in regions.values() for page_id in ids}


def test_the_catalog_agrees_with_list(history):
    listed = json.loads(history.run("list", "--json"))
    for entry in listed:
        entry["time"] = datetime.fromisoformat(entry["time"]).timestamp()
    # The sort is stable, so each lineage stays in the order of its commits.
    snapshots = sorted(history.open().snapshots, key=lambda snapshot: snapshot.lineage)
    assert listed == [
        {
            "lineage": snapshot.lineage.decode(),
            "generation": snapshot.generation,
            "parent_generation": snapshot.parent_generation,
            "time": snapshot.time // 10**9,
            "ranks": len(snapshot.ranks),
            "regions": snapshot.ranks[0].region_count,
            "logical_bytes": snapshot.ranks[0].logical_bytes,
            "added_bytes": snapshot.added_bytes,
            "pinned": snapshot.pinned,
            "labels": snapshot.labels,
        }
        for snapshot in snapshots
    ]


def test_names_and_added_bytes_tell_which_commit_wrote_what(history):
    store, written = history.open(), Counter()
    for path in [*history.location.glob("packs/*"), *history.location.glob("manifests/*")]:
        authority_id, sequence, _ = path.name.split("-")
        assert authority_id == store.authority_id.hex()
        written[int(sequence, 16)] += path.stat().st_size
    assert written == dict(enumerate((snapshot.added_bytes for snapshot in store.snapshots), 1))
    assert store.sequence == 1 + len(history.saved)


def test_no_key_is_used_twice_with_one_nonce(history):
    store = history.open()
    for snapshot in store.snapshots:
        store.chain(MANIFEST, snapshot.ranks[0].manifest, 32)
    store.check_index()
    assert len(set(store.seals)) == len(store.seals) > len(store.pages)


def test_a_base_follows_a_full_chain_or_deltas_larger_than_their_base(history):
    store, chains, reasons = history.open(), defaultdict(list), set()
    for snapshot in store.snapshots:
        links = store.chain(MANIFEST, snapshot.ranks[0].manifest, GENERATIONS)
        chains[snapshot.lineage].append([reference.tail_bytes for reference, _ in links])
    for lineage in chains.values():
        for before, after in pairwise(lineage):
            full, outgrown = len(before) == 32, sum(before[1:]) > before[0]
            assert len(after) == (1 if full or outgrown else len(before) + 1)
            reasons.add((full, outgrown))
    assert reasons >= {(True, False), (False, True)}


def test_what_is_left_comes_back_after_each_forget_and_gc(tmp_path):
    writer, draw = Writer(tmp_path), random.Random(3)
    content, generations = draw.randbytes(40 * PAGE), list(range(1, 13))
    for _ in generations:
        content = changed(content, draw) or content
        writer.save("l", {"file": content})
    while generations:
        place = draw.randrange(len(generations))
        writer.run("forget", f"l@{generations.pop(place)}")
        del writer.saved[place]
        if place % 2:
            writer.run("gc", "--now")
        writer.assert_all_comes_back()
        writer.open().check_index()
    store = writer.open()
    assert store.last_generations == {b"l": 12} and store.fence > 0


def test_it_all_comes_back_after_a_rotation_a_takeover_and_a_copy(small):
    small.run("key rotate")
    small.save("small", {"other": b"other"})
    before = small.open()
    small.run("key takeover")
    small.assert_all_comes_back()
    assert len(before.store_keys) == 2 and small.open().former_authorities == [before.authority_id]

    for name in ("small@2", "small@1"):
        small.run("copy", small.folder / "replica", name)
    small.location = small.folder / "replica"
    small.assert_all_comes_back()
    replica = small.open()
    assert replica.id_key == before.id_key and not set(replica.store_keys) & set(before.store_keys)


def test_each_rank_of_a_group_comes_back(tmp_path):
    writer, parts = Writer(tmp_path), [tmp_path / "0.part", tmp_path / "1.part"]
    for rank, part in enumerate(parts):
        (tmp_path / "shard").write_bytes(b"rank %d" % rank)
        writer.run("save", "tp", tmp_path / "shard", f"--rank={rank}/2", "--part", part)
    writer.run("commit", "tp", *parts)
    store = writer.open()
    (snapshot,) = store.snapshots
    assert [store.read(snapshot, rank)[b"shard"] for rank in (0, 1)] == [b"rank 0", b"rank 1"]


def test_each_segment_is_at_least_twice_the_size_of_the_next(tmp_path):
    writer, longest = Writer(tmp_path), 0
    for commits in range(2, 18):
        writer.save("counter", {"count": bytes([commits])})
        sizes = writer.open().weights
        assert all(older >= 2 * newer for older, newer in pairwise(sizes))
        assert len(sizes) <= commits.bit_length()
        longest = max(longest, len(sizes))
    assert longest > 2


@pytest.mark.parametrize(
    ("kind", "offset", "problem"),
    [
        (PACK, 0, "wrong tag"),
        (PACK, 1001, "padding is not zeros"),
        (PACK, -103, "wrong hash of a tail"),
        (PACK, -1, "wrong hash of a tail"),
        (MANIFEST, 0, "wrong hash of a tail"),
    ],
)
def test_a_flipped_byte_is_refused(small, kind, offset, problem):
    store = small.open()
    flip(
        store.path(kind, store.packs[0] if kind == PACK else store.snapshots[0].ranks[0].manifest),
        offset,
    )
    with pytest.raises(Refused, match=problem):
        small.assert_all_comes_back()


@pytest.mark.parametrize(("first", "second"), [("", ".copy"), (".copy", "")])
def test_either_copy_of_a_segment_will_do(small, first, second):
    store = small.open()
    segment, _ = store.segments[-1]
    flip(store.path(SEGMENT, segment, first), 0)
    small.assert_all_comes_back()
    flip(store.path(SEGMENT, segment, second), 0)
    with pytest.raises(Refused, match="wrong hash of a tail"):
        small.open()


@pytest.mark.parametrize(("key", "problem"), [(0, "wrong page id"), (1, "wrong tag")])
def test_a_flipped_key_is_refused_even_with_the_files_hash_mended(small, key, problem):
    (path,) = (path for path in small.authority.iterdir() if not path.suffix)
    store = small.open()
    flip(path, path.read_bytes().index([store.id_key, *store.store_keys][key]))
    with pytest.raises(Refused, match="wrong hash of the authority's file"):
        small.open()
    content = path.read_bytes()[:-32]
    path.write_bytes(content + sha256(content).digest())
    with pytest.raises(Refused, match=problem):
        small.open()


def test_labels_and_pins_are_read(tmp_path):
    writer = Writer(tmp_path)
    for _ in range(3):
        writer.save("run", {"file": b"x"})
    writer.run("label", "run@1", "step=1", "note=é")
    writer.run("pin", "run@2")
    found = [(each.pinned, each.labels) for each in writer.open().snapshots]
    assert found == [(False, {"step": "1", "note": "é"}), (True, {}), (False, {})]
    writer.assert_all_comes_back()


def test_a_record_that_a_secret_wraps_is_read(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    digits = random.Random(1).randbytes(32).hex()
    (tmp_path / "secret").write_text(f"\ufeff{digits[:40]}\r\n{digits[40:]}\r\n")
    writer = Writer(tmp_path, authority=f"secret://{tmp_path}/secret")
    writer.save("model", {"a": b"first"})
    writer.run("key rotate")
    writer.save("model", {"a": b"second"})
    writer.assert_all_comes_back()
