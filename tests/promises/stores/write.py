"""Usage: write.py BUILD FOLDER

Writes a store with every kind of object to a new folder, as the one in 0.2 was written. A kept
store stays as it is for good: a release with a new format adds its own. Its keys guard nothing.
BUILD needs the simulated driver and the PyTorch environment, which scripts/test makes.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

BUILD, FOLDER = (Path(argument).resolve() for argument in sys.argv[1:3])
sys.path.insert(0, str(BUILD / "python"))

import contents  # noqa: E402
import contents_0_2  # noqa: E402
from contents import KNOWN_AS, PAGE  # noqa: E402
from copy_engine import ABSENT, PLAIN, SEALED, CopyEngine  # noqa: E402
from halted_move import move_halfway  # noqa: E402
from kept import later_batch, open_cache, open_store, run  # noqa: E402

import flashstore  # noqa: E402

TRAILER_BYTES = 102


def fill(lineage, regions):
    for name, data in regions.items():
        (lineage.set_blob if name.startswith("blob") else lineage.add)(name, data)
    return lineage


def save(store, name, regions):
    with store.lineage(name) as lineage:
        return fill(lineage, regions).save()


def save_parts(store, generation, labels=None):
    ranks = [store.lineage("group", rank=rank, rank_count=2) for rank in (0, 1)]
    ranks[1].label(labels)
    return [fill(each, contents.shard(generation, each.rank)).save_part() for each in ranks]


def save_ciphertext(store):
    first = contents.ready_ciphertext(1)["gpu"]
    with store.lineage("ciphertext") as lineage:
        engine = CopyEngine(lineage, "gpu", len(first))
        engine.messages = [(SEALED, first[:-100]), (PLAIN, first[-100:])]
        lineage.save()
        for generation in range(2, 6):
            data = contents.ready_ciphertext(generation)["gpu"]
            engine.messages = [(SEALED, data[:100]), (ABSENT, data[100:PAGE])]
            flashstore.mark(memoryview(engine.memory)[:PAGE])
            lineage.save()


def damage_and_heal(store):
    save(store, "healed", contents.HEALED)
    (pack,) = Path("store/packs").iterdir()
    pack.write_bytes(b"rot" + pack.read_bytes()[3:])
    assert store.repair().damaged_snapshots == 1
    save(store, "healed", contents.HEALED)


def save_files():
    Path("tree").mkdir()
    for path, (mode, time_ns, data) in contents.TREE.items():
        if data is None:
            Path(path).mkdir(exist_ok=True)
        else:
            Path(path).write_bytes(data)
        os.chmod(path, mode)
        os.utime(path, ns=(time_ns, time_ns))
    run(BUILD, "save", "store", "files", "tree").check_returncode()


def run_script(python, name, **variables):
    environment = os.environ | {"PYTHONPATH": str(BUILD / "python"), **variables}
    subprocess.run([python, "-B", Path(__file__).with_name(name)], env=environment, check=True)


def save_encoded(store):
    memory = {dtype: bytearray(data) for dtype, data in contents_0_2.encoded(1).items()}
    with store.lineage("encoded") as lineage:
        lineage.encode(compress=True, deltas=True)
        for dtype, region in memory.items():
            lineage.add(dtype, region, dtype=dtype)
        for generation in 1, 2, 3:
            for dtype, data in contents_0_2.encoded(generation).items():
                memory[dtype][:] = data
            lineage.label(contents_0_2.LABELS["encoded", 3][1] if generation == 3 else None)
            lineage.save()
    store.pin("encoded", 2)
    store.forget("encoded", 1)


def copy_a_group_in(store):
    """The first rank's pack is listed early."""
    with flashstore.Store("memory://", replica_of=store) as source:
        ranks = [source.lineage("copied", rank=rank, rank_count=2) for rank in (0, 1)]
        for each, label in zip(ranks, contents_0_2.LABELS["copied", 1][1].items(), strict=True):
            fill(each, contents_0_2.copied(each.rank)).label(dict([label]), pinned=each.rank == 0)
        source.commit_group("copied", [each.save_part() for each in ranks])
        flashstore.copy(source, store, "copied")


def offload_kv(store):
    memory = [[(band, bytearray(data)) for band, data in group] for group in contents.KV_GROUPS]
    cache, batch = open_cache(store, memory)
    with cache:
        cache.clear()  # so that the salt is not zeros
        cache.put(batch).wait()
        cache.flush()
    cache, batch = open_cache(store, memory)
    with cache:
        cache.get(batch).wait()  # so that the next pack names pages as used
        cache.put(later_batch(contents_0_2.KV_LATER_HASHES)).wait()
        cache.flush()


def leave_notes():
    """A receipt is there. The other kinds outlast only a fault, so their names are made here."""
    for kind in "lost", "save", "uses", "upto", "open", "turn", "seen", "keep":
        name = f"{kind}-{10**18:016x}-{bytes(8).hex()}-{0:016x}-{contents.seeded(kind, 16).hex()}"
        Path("store/notes", name).touch()


def hand_keys_on(key):
    """Each move starts from a copy of the owner, so that the owner stays."""
    flashstore.import_key("store", key, authority="importing-authority", known_as=KNOWN_AS)
    move_halfway(BUILD, shutil.copytree("authority", "frozen-authority"), "awaiting-authority")
    Path("secret").write_text(contents_0_2.SECRET + "\n")
    lost = shutil.copytree("authority", "lost")
    flashstore.move_key("store", "secret://./secret", authority=lost, known_as=KNOWN_AS)


def write():
    with open_store("create_new", authority="importing-authority", page_bytes=PAGE) as store:
        damage_and_heal(store)
        save(store, "model", contents.model(1))
        save(store, "model", contents.model(2))
        store.rotate_key()
        save(store, "model", contents.model(3))
        key = store.export_key()
    flashstore.take_over("store", key, authority="former-authority", known_as=KNOWN_AS)
    flashstore.move_key("store", "authority", authority="former-authority", known_as=KNOWN_AS)
    save_files()
    run_script(BUILD / "environments/pytorch/bin/python", "torch_state.py")
    with open_store() as store:
        save_ciphertext(store)
        store.commit_group("group", save_parts(store, 1))
        for generation in 1, 2:
            save(store, "shrunk", contents_0_2.shrunk(generation))
        save(store, "gone", {"data": b"forgotten"})
        store.forget_lineage("gone")
        store.forget("model", 2)
        save(store, "model", contents.model(4))
        store.gc(grace_seconds=0)
        save(store, "brief", {"data": b"its pack is removed in a later segment"})
        save(store, "model", contents.model(5))
        store.forget("model", 4)
        store.commit_group("group", save_parts(store, 2))
        save_encoded(store)
        copy_a_group_in(store)
        driver = str(BUILD / "tests/simulated_driver/libcuda.so.1")
        run_script(sys.executable, "simulated_gpu.py", LD_PRELOAD=driver)
        store.forget_lineage("brief")
        offload_kv(store)
        Path("exported-key").write_text((key := store.export_key()) + "\n")
        for rank, part in enumerate(save_parts(store, 3, contents_0_2.PART_LABELS)):
            Path(f"part-{rank}").write_bytes(part)
    hand_keys_on(key)
    leave_notes()


def keep():
    """Of the reserve, which is 128 KiB of sealed zeros, only the trailer."""
    for reserve in Path("store/reserve").iterdir():
        reserve.write_bytes(reserve.read_bytes()[-TRAILER_BYTES:])
        reserve.rename(f"{reserve}.trailer")
    shutil.copytree(".", FOLDER, ignore=shutil.ignore_patterns("lost", "tree"))


with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    os.environ["FLASHSTORE_AUTHORITY"] = f"{scratch}/authority"
    os.environ["XDG_STATE_HOME"] = f"{scratch}/state"
    write()
    keep()
