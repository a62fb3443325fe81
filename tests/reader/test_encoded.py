"""What the program compresses or stores as deltas, a reader made from docs/format.md can read."""

import json
import random
import struct

import pytest
from test_reader import Writer

FORMATS = {"BF16": "f", "F16": "e", "F32": "f", "I16": "e", "I32": "f", "U8": "e"}


def weights(dtype, count, draw):
    """With the values that a lossy coding would lose."""
    values = [draw.gauss(0, 0.02) for _ in range(count)]
    values[5:9] = [float("nan"), float("-inf"), -0.0, 1e-7]
    packed = [struct.pack("<" + FORMATS[dtype], value) for value in values]
    return bytearray(b"".join(each[2:] if dtype == "BF16" else each for each in packed))


def safetensors(tensors):
    header, end = {}, 0
    for dtype, data in tensors.items():
        header[dtype] = {"dtype": dtype, "data_offsets": [end, end := end + len(data)]}
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + b"".join(tensors.values())


def stored_tensors(store, snapshot):
    regions = store.read(snapshot).items()
    return {name.partition(b"//")[2].decode(): data for name, data in regions if b"//" in name}


@pytest.mark.parametrize(("page_size", "count"), [(4096, 5003), (2**19, 70001)])
def test_every_encoding_comes_back_also_after_gc(tmp_path, page_size, count):
    writer, draw, saved = Writer(tmp_path, page_size), random.Random(1), []
    tensors = {dtype: weights(dtype, count, draw) for dtype in FORMATS}
    file = tmp_path / "model.safetensors"
    for _ in range(3):
        for data in tensors.values():
            for place in draw.sample(range(len(data)), count // 100):
                data[place] ^= 1
        file.write_bytes(safetensors(tensors))
        writer.run("save", "model", file, "--compress", "--deltas")
        saved.append({dtype: bytes(data) for dtype, data in tensors.items()})
    store = writer.open()
    assert [stored_tensors(store, each) for each in store.snapshots] == saved
    assert set(store.encodings) == set(range(7))

    stat = json.loads(writer.run("stat", "--json"))
    assert stat["compressed"]["pages"] == sum(store.encodings[each] for each in (1, 2, 3))
    assert stat["deltas"]["pages"] == sum(store.encodings[each] for each in (4, 5, 6))
    diff = json.loads(writer.run("diff", "model@2", "model@3", "--json"))
    assert diff["compressed"]["pages"] == 0
    assert (
        diff["deltas"]["plain_bytes"] == diff["changed_bytes"] > 30 * diff["deltas"]["stored_bytes"]
    )
    assert b"\nDeltas:  " in writer.run("diff", "model@2", "model@3")
    assert b"\nCompressed:  " in writer.run("stat")

    writer.run("forget", "model", "--keep", "1")
    writer.run("gc", "--now")
    store = writer.open()
    assert [stored_tensors(store, each) for each in store.snapshots] == saved[2:]
    writer.run("restore", "model", tmp_path / "out")
    assert (tmp_path / "out" / file.name).read_bytes() == file.read_bytes()
