"""A safetensors file that the command line saved is one region, though it is stored in pieces."""

import json
import random
import sys
from pathlib import Path

import pytest
from helpers import PAGE, noise, run

import flashstore

TREE = "/flashstore/tree"


def command(*arguments):
    run(sys.executable, "-m", "flashstore", *arguments)


def safetensors(**tensors):
    header, end = {}, 0
    for name, data in tensors.items():
        header[name] = {"dtype": "U8", "shape": [len(data)], "data_offsets": [end, end + len(data)]}
        end += len(data)
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + b"".join(tensors.values())


FILES = {
    "a.safetensors": safetensors(z=noise(2 * PAGE + 3), y=b"1", zeros=bytes(PAGE), a=noise(99, 2)),
    "b.safetensors": safetensors(w=noise(PAGE, 3)),
    "config": b"{}",
}


@pytest.fixture(autouse=True)
def saved(store):
    for name, data in FILES.items():
        Path(name).write_bytes(data)
    command("save", "store", "files", *FILES)


def test_it_is_listed_with_its_whole_size(store):
    with store.snapshot("files") as snapshot:
        sizes = {name: region.size for name, region in snapshot.regions.items()}
        assert snapshot.info.region_count == len(sizes)
        assert snapshot.info.logical_bytes == sum(sizes.values())
    del sizes[TREE]
    assert sizes == {name: len(data) for name, data in FILES.items()}


def test_any_range_of_it_is_read(store):
    whole, chance = FILES["a.safetensors"], random.Random(1)
    with store.snapshot("files") as snapshot:
        assert snapshot.read("a.safetensors") == whole
        header = 8 + int.from_bytes(whole[:8], "little")
        edges = [0, header, header + 2 * PAGE + 3, len(whole) - 99, len(whole)]
        near = [min(max(edge + step, 0), len(whole)) for edge in edges for step in (-1, 0, 1)]
        for _ in range(100):
            start, end = sorted(chance.choices([*near, chance.randrange(len(whole))], k=2))
            assert snapshot.read("a.safetensors", start, end - start) == whole[start:end]
        with pytest.raises(flashstore.InvalidError):
            snapshot.read_into("a.safetensors", bytearray(2), len(whole) - 1)


def test_it_is_restored_into_a_region_of_its_size_alone(store):
    whole = FILES["a.safetensors"]
    memory = bytearray(whole)
    memory[-1] ^= 1
    with store.lineage("files") as lineage:
        lineage.add("a.safetensors", memory)
        lineage.restore(names=["a.safetensors"])
        assert memory == whole and lineage.stats.changed_bytes == 99
        lineage.remove("a.safetensors")
        lineage.add("a.safetensors", bytearray(8 + int.from_bytes(whole[:8], "little")))
        with pytest.raises(flashstore.InvalidError, match=str(len(whole))):
            lineage.restore(names=["a.safetensors"])


def test_a_program_saves_again_what_it_restored(store):
    memory = {name: bytearray(len(data)) for name, data in FILES.items()}
    with store.lineage("files") as lineage:
        for name, region in memory.items():
            lineage.add(name, region)
        lineage.restore()
        assert memory == FILES
        memory["b.safetensors"][-1] ^= 1
        lineage.save()
    command("restore", "store", "files", "out")
    assert {path.name: path.read_bytes() for path in Path("out").iterdir()} == memory


def test_a_change_to_a_tensor_is_a_change_to_its_file(store):
    Path("b.safetensors").write_bytes(safetensors(w=noise(PAGE, 4)))
    command("save", "store", "files", *FILES)
    with store.snapshot("files", 1) as old, store.snapshot("files", 2) as new:
        assert [new.changed_bytes(name, old) for name in FILES] == [0, PAGE, 0]
