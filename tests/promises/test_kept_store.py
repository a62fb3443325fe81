"""The store that each release wrote opens whole, and lives on."""

from pathlib import Path

import contents
import contents_0_2
import forging
import pytest
import reader
from conftest import BUILD
from contents import KNOWN_AS
from kept import copy_here, open_cache, open_store, run
from rocksdb_layout import CHUNK_BYTES, write_database

import flashstore

CONTENTS = {"0.1": [contents], "0.2": [contents, contents_0_2]}

each_release = pytest.mark.parametrize("release", CONTENTS)
needs_rocksdb = pytest.mark.skipif(
    "rocksdb" not in flashstore.describe_system().storage_backends, reason="RocksDB is not built"
)


@pytest.fixture(autouse=True)
def copy(scratch, release):
    copy_here(release)
    forging.grow_the_reserve()


def assert_lists_all(store, release):
    assert {
        (each.lineage, each.generation, rank)
        for each in store.snapshots()
        for rank in range(each.rank_count)
    } == {key for each in CONTENTS[release] for key in (*each.SNAPSHOTS, *each.OTHER_SNAPSHOTS)}


def assert_whole(store, release):
    saved = [item for each in CONTENTS[release] for item in each.SNAPSHOTS.items()]
    for (lineage, generation, rank), regions in saved:
        with store.snapshot(lineage, generation, rank=rank) as snapshot:
            assert {name: snapshot.read(name) for name in snapshot.regions} == regions
    assert store.verify().snapshots == len(store.snapshots())
    memory = [
        [(band, bytearray(len(data))) for band, data in group] for group in contents.KV_GROUPS
    ]
    cache, batch = open_cache(store, memory)
    with cache:
        cache.get(batch).wait()
    assert memory == contents.KV_GROUPS


def test_the_first_has_every_kind_of_object():
    store = reader.Store("store", "authority", KNOWN_AS)
    assert len(store.store_keys) == 2 and store.former_authorities and any(store.kv_salt)
    assert store.fence > 0 and len(store.segments) > 1 and b"gone" in store.last_generations
    assert {each.endswith(reader.MESSAGE_SUFFIX) for each in store.pages} == {True, False}
    assert {path.read_bytes()[-30] for path in forging.objects()} == {0, 1}  # the keys' numbers
    chains, offsets = {}, set()
    for snapshot in store.snapshots:
        chain = store.chain(reader.MANIFEST, snapshot.ranks[0].manifest, 32)
        chains.setdefault(snapshot.lineage, set()).add(len(chain) > 1)
        if snapshot.lineage == b"ciphertext":
            store.apply_manifest(chain[0][1], regions := {})
            offsets |= {offset for _, _, offset, _ in regions[b"gpu"][1]}
    assert chains[b"model"] == chains[b"group"] == chains[b"ciphertext"] == {True, False}
    assert max(offsets) > 0


@each_release
def test_it_opens_with_its_authority(release):
    with open_store("read_only") as store:
        assert_lists_all(store, release)
        assert_whole(store, release)
        kinds = {
            region.kind.name
            for name in ("model", "ciphertext", "files")
            for region in store.snapshot(name).regions.values()
        }
        assert kinds == {"HOST", "BLOB", "CIPHERTEXT", "STREAMED"}
    assert flashstore.scrub("store").objects == len(forging.objects())


@pytest.mark.parametrize("adopt", [flashstore.import_key, flashstore.take_over])
@each_release
def test_it_opens_with_its_exported_key(adopt, release):
    adopt("store", Path("exported-key").read_text(), authority="new")
    with flashstore.Store("store", "existing", authority="new") as store:
        assert_lists_all(store, release)
        assert_whole(store, release)


@each_release
def test_its_former_authority_says_that_it_moved():
    with pytest.raises(flashstore.NoKeyError, match="moved"):
        open_store(authority="former-authority")


@each_release
def test_its_files_come_back():
    run(BUILD, "restore", "store", "files", "out").check_returncode()
    found = {
        str(path.relative_to("out")): (
            path.stat().st_mode & 0o7777,
            path.stat().st_mtime_ns,
            path.read_bytes() if path.is_file() else None,
        )
        for path in Path("out").rglob("*")
    }
    assert found == contents.TREE


@each_release
def test_a_program_reads_each_of_its_files_whole():
    files = {name: data for name, (_, _, data) in contents.TREE.items() if data is not None}
    with open_store() as store, store.snapshot("files") as snapshot:
        (stored,) = store.snapshots("files")
        assert stored.region_count > len(snapshot.regions), "no file is stored in pieces"
        assert {name: snapshot.read(name) for name in files} == files
        assert set(snapshot.regions) == {*files, "/flashstore/tree"}


@each_release
def test_it_takes_new_snapshots_and_a_collection(release):
    with open_store() as store:
        assert store.commit_group("group", [Path(f"part-{i}").read_bytes() for i in (0, 1)]) == 3
        with store.lineage("gone") as lineage:
            lineage.add("again", contents.model(1)["weights"])
            assert lineage.save() == 2 and lineage.stats.moved_bytes == 0
        assert store.gc(grace_seconds=0).deleted_objects > 0
    with open_store() as store:
        assert_whole(store, release)
        assert store.snapshot("group", 3, rank=1).read("shard") == contents.shard(3, 1)["shard"]


def test_only_a_write_raises_its_format_and_no_object_is_rewritten(release):
    before = all_objects()
    with open_store() as store:
        assert_whole(store, release)
        assert store.stat().format_version == 1
        with store.lineage("new") as lineage:
            lineage.add("count", count := bytearray(8))
            for count[0] in range(1, 9):
                lineage.save()
    assert before.items() <= all_objects().items() and forging.objects("index")
    with open_store("read_only") as store:
        assert store.stat().format_version == 2
        assert_whole(store, release)
    assert reader.Store("store", "authority", KNOWN_AS).check_index()


def test_a_key_from_before_the_migration_does_not_lower_the_format():
    with open_store() as store:
        store.pin("model", 1)
    key = Path("exported-key").read_text()
    flashstore.take_over("store", key, authority="new", known_as=KNOWN_AS)
    store = reader.Store("store", "new", KNOWN_AS)
    assert store.version == 2
    assert [each.lineage for each in store.snapshots if each.pinned] == [b"model"]


def all_objects():
    files = filter(Path.is_file, Path("store").glob("*/*"))
    return {str(path.relative_to("store")): path.read_bytes() for path in files}


@needs_rocksdb
@each_release
def test_it_opens_from_rocksdbs_layout(release):
    # None of the objects is large enough for several chunks.
    (reserve,) = forging.objects("reserve")
    reserve.write_bytes(
        forging.seal(b"", bytes(2 * CHUNK_BYTES), reserve.read_bytes()[-reader.TRAILER_BYTES :])
    )
    write_database("database", all_objects())
    with flashstore.Store("rocksdb://database", "read_only", known_as=KNOWN_AS) as store:
        assert_whole(store, release)
    assert flashstore.scrub("rocksdb://database") == flashstore.scrub("store")
