"""The store of release 0.2 has all that format 2 can hold, and both readers get it back.
test_kept_store.py has the tests that it shares with the first store."""

import re
import shutil
from pathlib import Path

import contents
import contents_0_2
import forging
import kv_reader
import pytest
import reader
from conftest import HERE
from contents import KNOWN_AS, KV_GROUPS, KV_HASHES, KV_NAMESPACE
from contents_0_2 import KV_LATER_HASHES, LABELS, PART_LABELS
from kept import later_batch, open_cache, open_store
from test_kept_store import assert_whole, copy  # noqa: F401

import flashstore

SPECIFICATION = "".join(
    (HERE.parents[1] / "docs" / page).read_text() for page in ("format.md", "kv-format.md")
)
SNAPSHOTS = contents.SNAPSHOTS | contents_0_2.SNAPSHOTS


@pytest.fixture
def release(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return "0.2"


@pytest.fixture
def store(copy):  # noqa: F811
    """The independent reader's."""
    return reader.Store("store", "authority", KNOWN_AS)


def snapshot_of(store, lineage, generation):
    wanted = lineage.encode(), generation
    return next(each for each in store.snapshots if (each.lineage, each.generation) == wanted)


def rows_of(heading):
    """The cells of each row in the tables under a heading of the specification."""
    section = re.split(r"\n#+ ", SPECIFICATION.split(f"# {heading}\n")[1])[0]
    return [line[2:-2].split(" | ") for line in section.splitlines() if line.startswith("| ")]


def values_of(heading, field):
    """The numbers in what the specification says of a field."""
    (meaning,) = (row[2] for row in rows_of(heading) if row[0] == field)
    return set(map(int, re.findall(r"\b\d+\b", meaning)))


def read_authority(name):
    return reader.read_record(Path(name), KNOWN_AS.encode())


def read_tree(store):
    regions = store.read(snapshot_of(store, "files", 1))
    return regions, reader.read_tree(regions[b"/flashstore/tree"])


def test_it_has_every_kind_of_object_and_note():
    tails = [path.read_bytes() for path in (*forging.objects(), Path("part-0"))]
    kinds = {int(row[1]) for row in rows_of("Objects") if row[1].isdigit()}
    assert {tail[-28] for tail in tails} == kinds >= {1, 6}
    assert {tail[-26] for tail in tails} == {2}  # their versions
    assert {tail[-30] for tail in tails} == {0, 1}  # their keys
    notes = {row[0].strip("`") for row in rows_of("Notes")[1:]}
    assert {path.name[:4] for path in Path("store/notes").iterdir()} == notes


def test_it_has_every_magic(store):
    stored = [path.read_bytes() for path in Path().rglob("*") if path.is_file()]
    found = re.findall(rb"FLSH[A-Z]{4}", b"".join([*stored, *read_tree(store)[0].values()]))
    assert set(map(bytes.decode, found)) == set(re.findall(r"FLSH[A-Z]{4}", SPECIFICATION))


@pytest.mark.parametrize(
    ("heading", "field"),
    [
        ("Packs", "encoding"),
        ("Manifests", "kind"),
        ("Manifests", "run kind"),
        ("The catalog", "list"),
        ("The catalog", "early"),
        ("The catalog", "pinned"),
    ],
)
def test_it_has_every_value_of_a_field(store, heading, field):
    for snapshot in store.snapshots:
        for rank in range(len(snapshot.ranks)):
            store.read(snapshot, rank)
    assert store.choices[field] == values_of(heading, field)


def test_it_has_each_shape_of_table_manifest_and_index(store):
    assert max(store.depths.values()) == 2 and max(store.key_counts) > 1
    assert store.former_authorities and any(store.kv_salt) and store.fence > 0
    assert len(store.segments) > 1 and b"gone" in store.last_generations
    assert set() < store.check_index() <= set(store.page_ids)
    hints = {
        hint
        for snapshot in store.snapshots
        for _, body in store.chain(reader.MANIFEST, snapshot.ranks[0].manifest, 32)
        for hint in store.apply_manifest(body, {})
    }
    assert hints & set(store.page_ids) and hints - set(store.page_ids)


def test_it_has_each_kind_of_record(store):
    authorities = "awaiting-authority", "frozen-authority", "former-authority"
    notes = [reader.read_move_note(read_authority(each)) for each in authorities]
    assert [note.stage for note in notes] == sorted(values_of("The note of a move", "stage"))
    assert {note.store_id for note in notes} == {store.store_id}
    assert notes[0].move_id == notes[1].move_id
    record = read_authority("authority").rest()
    wrapped = reader.unwrap_record(Path("secret"), Path("store"), KNOWN_AS.encode()).rest()
    assert notes[1].record == wrapped == record

    exported = reader.read_exported_key(Path("exported-key").read_text())
    assert exported == read_authority("importing-authority").rest()
    role_at = forging.FIRST_KEY_AT + 32 * len(store.store_keys)
    assert {record[role_at], exported[role_at]} == values_of("The record", "role")
    aside = f"{KNOWN_AS}#{store.store_id.hex()}".encode()
    assert reader.read_record(Path("importing-authority"), aside).take(8) == b"FLSHROOT"


def test_the_independent_reader_gets_every_snapshot_and_label(store):
    for (lineage, generation, rank), regions in SNAPSHOTS.items():
        found = store.read(snapshot_of(store, lineage, generation), rank)
        assert {name.decode(): data for name, data in found.items()} == regions
    assert {
        (each.lineage.decode(), each.generation): (each.pinned, each.labels)
        for each in store.snapshots
        if each.pinned or each.labels
    } == LABELS


def test_the_independent_reader_gets_the_files(store):
    regions, entries = read_tree(store)
    assert {each.type for each in entries} == {1, 2, 3}
    assert {
        each.path.decode(): (
            each.mode,
            each.time_ns,
            None if each.type == 2 else b"".join(map(regions.get, [each.path, *each.pieces])),
        )
        for each in entries
    } == contents.TREE


def test_the_independent_reader_gets_the_parts(store):
    for rank in 0, 1:
        part = store.read_part(Path(f"part-{rank}").read_bytes())
        assert (part.lineage, part.rank, part.rank_count) == (b"group", rank, 2)
        assert (part.last_generation, part.labels) == (2, PART_LABELS if rank else {})
        found = store.read_share(part.share)
        assert {name.decode(): data for name, data in found.items()} == contents.shard(3, rank)


def test_the_independent_reader_gets_the_kv_tier(store):
    def chain(group, hashes):
        fragments = [(len(data) // 3, band, data) for band, data in KV_GROUPS[group]]
        names = [each.encode() for each in KV_NAMESPACE.values()]
        scope = kv_reader.scope_of(names, group, [each[:2] for each in fragments])
        for number, (parent, own) in enumerate(zip([bytes(32), *hashes], hashes, strict=False)):
            pieces = {}
            for size, band, data in fragments:
                pieces[band] = pieces.get(band, b"") + data[number % 3 * size :][:size]
            yield scope, own, parent, list(pieces.values())

    packs = [
        kv_reader.read_pack(store, each, [[160, 33], [48]]) for each in Path("store/kv").iterdir()
    ]
    first = [*chain(0, KV_HASHES), *chain(1, KV_HASHES)]
    assert sorted(page for pages, _ in packs for page in pages) == sorted(
        [*first, *chain(0, KV_LATER_HASHES)]
    )
    assert set() < {name for _, used in packs for name in used} <= {page[:2] for page in first}


def test_the_library_gets_the_labels_and_the_later_kv_pages():
    with open_store() as store:
        parts = [Path(f"part-{rank}").read_bytes() for rank in (0, 1)]
        assert store.commit_group("group", parts) == 3
        assert {
            (each.lineage, each.generation): (each.is_pinned, each.labels)
            for each in store.snapshots()
            if each.is_pinned or each.labels
        } == LABELS | {("group", 3): (False, PART_LABELS)}
        memory = [[(band, bytearray(len(data))) for band, data in group] for group in KV_GROUPS]
        with open_cache(store, memory)[0] as cache:
            cache.get(later_batch(KV_LATER_HASHES)).wait()
        assert memory[0] == KV_GROUPS[0]


@pytest.mark.parametrize("authority", ["importing-authority", "secret://./secret"])
def test_it_opens_with_its_other_authorities(authority):
    with open_store(authority=authority) as store:
        assert_whole(store, "0.2")


@pytest.mark.parametrize("pattern", ["*.new", "*[0-9a-f]"])
def test_its_authoritys_versions_or_their_copy_alone_will_do(pattern):
    (path,) = (each for each in Path("authority").glob(pattern))
    path.rename("taken")
    with open_store() as store:
        assert_whole(store, "0.2")


def test_its_halted_move_can_be_finished():
    options = {"authority": "frozen-authority", "known_as": KNOWN_AS}
    with pytest.raises(flashstore.NoKeyError, match="on their way"):
        open_store(authority="frozen-authority")
    flashstore.move_key("store", "awaiting-authority", **options)
    with open_store(authority="awaiting-authority") as store:
        assert_whole(store, "0.2")


def test_its_host_remembers_the_wrapped_record():
    shutil.rmtree("store/keys")
    with pytest.raises(flashstore.RolledBackError, match="has seen"):
        open_store(authority="secret://./secret")


def test_the_library_knows_its_notes_and_clears_the_old_ones():
    with open_store() as store:
        with store.lineage("new") as lineage:
            lineage.save()
        store.gc(grace_seconds=0)
    assert [path.name[:4] for path in Path("store/notes").iterdir()] == ["done"]
