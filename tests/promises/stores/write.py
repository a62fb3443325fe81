"""Usage: write.py BUILD FOLDER

Writes a store with every kind of object to a new folder, as the one in 0.1 was written. That one
stays as it is for good: a release with a new format adds its own beside it. Its keys guard nothing.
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
from contents import KNOWN_AS, PAGE  # noqa: E402
from copy_engine import ABSENT, PLAIN, SEALED, CopyEngine  # noqa: E402
from kept import open_cache, open_store, run  # noqa: E402

import flashstore  # noqa: E402

TRAILER_BYTES = 102


def fill(lineage, regions):
    for name, data in regions.items():
        (lineage.set_blob if name.startswith("blob") else lineage.add)(name, data)
    return lineage


def save(store, name, regions):
    with store.lineage(name) as lineage:
        return fill(lineage, regions).save()


def save_parts(store, generation):
    ranks = (store.lineage("group", rank=rank, rank_count=2) for rank in (0, 1))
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


def save_tensors():
    program = [
        BUILD / "environments/pytorch/bin/python",
        "-B",
        Path(__file__).with_name("torch_state.py"),
    ]
    subprocess.run(program, env=os.environ | {"PYTHONPATH": str(BUILD / "python")}, check=True)


def offload_kv(store):
    memory = [[(band, bytearray(data)) for band, data in group] for group in contents.KV_GROUPS]
    cache, batch = open_cache(store, memory)
    with cache:
        cache.clear()  # so that the salt is not zeros
        cache.put(batch).wait()
        cache.flush()


def write():
    with open_store("create_new", authority="lost", page_bytes=PAGE) as store:
        damage_and_heal(store)
        save(store, "model", contents.model(1))
        save(store, "model", contents.model(2))
        store.rotate_key()
        save(store, "model", contents.model(3))
        key = store.export_key()
    flashstore.take_over("store", key, authority="former-authority", known_as=KNOWN_AS)
    flashstore.move_key("store", "authority", authority="former-authority", known_as=KNOWN_AS)
    save_files()
    save_tensors()
    with open_store() as store:
        save_ciphertext(store)
        store.commit_group("group", save_parts(store, 1))
        save(store, "gone", {"data": b"forgotten"})
        store.forget_lineage("gone")
        store.forget("model", 2)
        save(store, "model", contents.model(4))
        store.gc(grace_seconds=0)
        save(store, "model", contents.model(5))
        store.forget("model", 4)
        store.commit_group("group", save_parts(store, 2))
        offload_kv(store)
        Path("exported-key").write_text(store.export_key() + "\n")
        for rank, part in enumerate(save_parts(store, 3)):
            Path(f"part-{rank}").write_bytes(part)


def keep():
    """Of the reserve, which is 128 KiB of sealed zeros, only the trailer."""
    for reserve in Path("store/reserve").iterdir():
        reserve.write_bytes(reserve.read_bytes()[-TRAILER_BYTES:])
        reserve.rename(f"{reserve}.trailer")
    shutil.copytree(".", FOLDER, ignore=shutil.ignore_patterns("lost", "tree", "*.lock"))


with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    os.environ["FLASHSTORE_AUTHORITY"] = f"{scratch}/authority"
    write()
    keep()
