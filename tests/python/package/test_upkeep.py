import pytest
from helpers import PAGE, flip_a_bit_in_the_largest_file, noise

import flashstore
from flashstore import Store

SIZE = 30 * PAGE


def save_noise(store, seeds):
    data, lineage = bytearray(SIZE), store.lineage("run")
    lineage.add("data", data)
    for seed in seeds:
        data[:] = noise(SIZE, seed)
        lineage.save()
    return lineage


def generations(snapshots):
    return [each.generation for each in snapshots]


def test_forgetting_and_collecting_gives_the_space_back(store):
    save_noise(store, range(5))
    before = store.usage().bytes
    assert generations(store.forget("run", 4)) == [4]
    assert store.retain("run") == store.retain("run", keep_last=1, keep_seconds=3600.5) == []
    assert generations(store.retain("run", keep_last=2)) == [1, 2]
    assert store.gc(grace_seconds=0).live_bytes == 2 * SIZE
    assert before - store.usage().bytes > 2.9 * SIZE
    assert store.snapshot("run", 3).read("data") == noise(SIZE, 2)
    assert generations(store.forget_lineage("run")) == [3, 5]


def test_a_lineage_forgets_as_it_commits(store):
    lineage = save_noise(store, range(3))
    lineage.retain(keep_last=2)
    lineage.save()
    assert generations(store.snapshots()) == [3, 4]


def test_no_slip_forgets_the_newest(store):
    save_noise(store, [1])
    for generation in (0, -1, None, (1 << 64) - 1):
        with pytest.raises((flashstore.InvalidError, TypeError)):
            store.forget("run", generation)
    with pytest.raises(flashstore.InvalidError, match="above 0"):
        store.retain("run", keep_last=0)
    assert generations(store.snapshots()) == [1]


def test_a_save_after_a_repair_heals_the_damage(store):
    save_noise(store, [1])
    flip_a_bit_in_the_largest_file("store")
    problems = []
    assert store.repair(report=problems.append).damaged_snapshots == 1
    assert (problems[-1].lineage, problems[-1].generation) == ("run", 1)
    save_noise(Store("store"), [1])
    assert Store("store").snapshot("run", 1).read("data") == noise(SIZE, 1)


def test_a_key_is_rotated_exported_imported_and_takes_the_store_over(store):
    store.rotate_key()
    save_noise(store, [1])
    key = store.export_key()
    flashstore.import_key("store", f"\ufeff{key}\r\n", authority="reader")
    with Store("store", "read_only", authority="reader") as reader:
        assert (reader.stat().key_is_imported, reader.stat().key_number) == (True, 2)
        assert reader.snapshot("run").read("data") == noise(SIZE, 1)
    assert flashstore.take_over("store", key, authority="heir") == []
    assert Store("store", authority="heir").lineage("run").save() == 2


def test_a_refused_key_is_not_quoted(store):
    key = store.export_key()
    with pytest.raises(flashstore.InvalidError) as raised:
        flashstore.import_key("store", key + "\0", authority="reader")
    assert key[-20:] not in str(raised.value)


def test_a_secret_wraps_the_keys(store, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    (tmp_path / "secret").write_text("5d1c0a7be94f3a62c8e07d19b4f6a2c3\n")
    save_noise(store, [1])
    flashstore.move_key("store", "secret://./secret")
    with Store("store", authority="secret://./secret") as wrapped:
        assert wrapped.authority == f"secret://{tmp_path}/secret"
        assert wrapped.lineage("run").save() == 2
    monkeypatch.setenv("FLASHSTORE_AUTHORITY", "secret://WEAK")
    monkeypatch.setenv("WEAK", "hunter2")
    assert "WEAK is weak" in flashstore.describe_system().authority_problem
    with pytest.raises(flashstore.InvalidError, match="WEAK is weak"):
        Store("store")


def test_a_key_moves_to_another_authority(store):
    save_noise(store, [1])
    flashstore.move_key("store", "new")
    assert Store("store", authority="new").lineage("run").save() == 2
    with pytest.raises(flashstore.NoKeyError):
        Store("store")
