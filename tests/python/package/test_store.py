import copy
import os
import shutil
from pathlib import Path

import pytest
from helpers import PAGE, flip_a_bit_in_the_largest_file, noise, run_python

import flashstore
from flashstore import InvalidError, NotFoundError, RegionKind, Store


@pytest.fixture
def data():
    return noise(20 * PAGE + 5)


@pytest.fixture
def lineage(store, data):
    opened = store.lineage("run")
    opened.add("data", data)
    opened.set_blob("note", b"one")
    assert opened.save() == 1
    return opened


def test_a_second_save_stores_what_changed_and_both_come_back(store, lineage, data):
    first = bytes(data)
    data[3 * PAGE] ^= 1
    lineage.set_blob("note", b"")
    assert lineage.save() == 2
    assert lineage.stats.moved_bytes == lineage.region_stats("data").changed_bytes == PAGE
    assert [(each.generation, each.parent_generation) for each in store.snapshots()] == [
        (1, 0),
        (2, 1),
    ]
    assert store.snapshot("run").changed_bytes("data", since=store.snapshot("run", 1)) == PAGE
    assert lineage.restore(1) == 1
    assert (data, lineage.get_blob("note")) == (first, b"one")
    assert lineage.restore() == 2
    assert (data[3 * PAGE], lineage.get_blob("note")) == (first[3 * PAGE] ^ 1, b"")
    assert (store.stat().snapshots, store.verify().snapshots) == (2, 2)


def test_restoring_no_names_restores_nothing(lineage, data):
    data[:] = bytes(len(data))
    lineage.restore(names=[])
    assert not any(data)


def test_looks_inside_a_snapshot(store, lineage, data):
    with store.snapshot("run") as snapshot:
        regions = [(each.name, each.size, each.kind) for each in snapshot.regions.values()]
        assert regions == [("data", len(data), RegionKind.HOST), ("note", 3, RegionKind.BLOB)]
        assert snapshot.read("data", PAGE - 1, 7) == data[PAGE - 1 : PAGE + 6]
        with pytest.raises(InvalidError, match="'note' has 3 bytes"):
            snapshot.read("note", size=1 << 60)
        with pytest.raises(NotFoundError, match="run@1 has no region or blob named 'other'"):
            snapshot.read("other")


def test_a_checkpoint_holds_the_bytes_at_its_cut(store, lineage, data):
    with lineage.checkpoint() as checkpoint:
        data[:PAGE] = noise(PAGE, seed=2)
        at_the_cut = bytes(data)
        checkpoint.cut()
        data[:] = bytes(len(data))
        assert checkpoint.commit() == 2
    assert store.snapshot("run").read("data") == at_the_cut
    with lineage.checkpoint() as later:
        checkpoint.abort()
        with pytest.raises(InvalidError, match="another has begun"):
            checkpoint.cut()
        later.cut()
    assert lineage.save() == 3


def test_marks_narrow_the_scan_and_the_audit_names_a_missed_write(store, data):
    lineage, missed = store.lineage("marked"), []
    lineage.add("data", data, tracking="marks")
    lineage.save()
    data[0] ^= 1
    flashstore.mark(memoryview(data)[:1])
    lineage.save()
    assert lineage.stats.scanned_bytes == lineage.stats.changed_bytes == PAGE
    data[2 * PAGE] ^= 1
    lineage.save(audit=lambda *page: missed.append(page))
    assert missed == [("data", 2 * PAGE, PAGE)]


def test_a_bitmap_must_cover_its_region(store, data):
    lineage, bits = store.lineage("bits"), bytearray(3)
    with pytest.raises(InvalidError, match="too few bits"):
        lineage.add("data", data, tracking="bitmap", bitmap=bits[:2], bitmap_granularity=PAGE)
    lineage.add("data", data, tracking="bitmap", bitmap=bits, bitmap_granularity=PAGE)
    lineage.save()
    data[PAGE] ^= 1
    bits[0] = 2
    lineage.save()
    assert lineage.stats.scanned_bytes == lineage.stats.changed_bytes == PAGE


def test_damage_is_raised_and_reported(store, lineage, data):
    damaged = flip_a_bit_in_the_largest_file("store")
    with pytest.raises(flashstore.DamagedError, match="region 'data'"):
        lineage.restore(overwrite=True)
    for check in (store.verify, lambda report: flashstore.scrub("store", report=report)):
        problems = []
        with pytest.raises(flashstore.DamagedError):
            check(report=problems.append)
        assert damaged.name in problems[0].object


def test_each_failure_has_its_exception(store, lineage):
    shutil.copytree("store", "older")
    lineage.save()
    with pytest.raises(flashstore.ExistsError):
        Store("store", "create_new")
    with pytest.raises(NotFoundError):
        Store("elsewhere", "existing")
    with pytest.raises(NotFoundError):
        lineage.restore(7)
    with pytest.raises(flashstore.NoKeyError):
        Store("store", "existing", authority="another")
    with pytest.raises(flashstore.ReadOnlyError):
        Store("store", "read_only").lineage("run").save()
    with pytest.raises(flashstore.RolledBackError):
        Store("older", known_as="store")


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda store: store.lineage("a\0b"), InvalidError, "zero byte"),
        (lambda store: store.lineage(7), TypeError, "lineage must be a string"),
        (lambda store: store.snapshot("run", -1), InvalidError, "count from 1"),
        (lambda store: store.snapshot("run", 1 << 64), InvalidError, "count from 1"),
        (lambda store: Store("new", "w"), InvalidError, "mode must be one of"),
        (lambda store: Store("new", threads=1 << 32), InvalidError, "threads must be from"),
        (lambda store: Store("new", staging_bytes=1e9), TypeError, "staging_bytes must be an"),
        (lambda store: Store("new", thread=1), TypeError, "no option 'thread'"),
        (copy.deepcopy, TypeError, "cannot be copied"),
    ],
)
def test_a_bad_argument_is_named(store, call, error, words):
    with pytest.raises(error, match=words):
        call(store)


def test_takes_paths_and_names_as_people_write_them(monkeypatch):
    monkeypatch.setenv("HOME", os.getcwd())
    name = "modèle 7/" + os.fsdecode(b"\xff")
    Store("~/my störe").lineage(name).save()
    assert [each.lineage for each in Store(Path("my störe"), "existing").snapshots()] == [name]


def test_a_lineage_outlives_its_store_and_a_closed_one_says_so(store, lineage):
    store.close()
    assert lineage.save() == 2
    lineage.close()
    lineage.close()
    for call in (lineage.save, store.stat):
        with pytest.raises(InvalidError, match="is closed"):
            call()


def test_a_forked_child_is_refused_and_harms_nothing():
    source = """
        import os, flashstore
        lineage = flashstore.Store("store").lineage("run")
        if os.fork() == 0:
            try:
                lineage.save()
            except flashstore.InvalidError:
                print("refused")
            raise SystemExit
        os.wait()
        print(lineage.save())
    """
    assert run_python(source).split() == ["refused", "1"]
