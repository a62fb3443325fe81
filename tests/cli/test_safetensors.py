"""Files written here from the format's description. tests/python/pytorch has the real writer's."""

import json
import random
import struct
from pathlib import Path

import pytest
from program import run, run_json
from trees import MIB, PAGE, make, noise

FROZEN = {f"layer.{i}": noise(3 * PAGE + 100 * i, seed=i) for i in range(6)}


def with_header(header, data):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def safetensors(tensors, metadata=None):
    header, end = {"__metadata__": metadata} if metadata else {}, 0
    for name, data in tensors.items():
        header[name] = {"dtype": "U8", "shape": [len(data)], "data_offsets": [end, end + len(data)]}
        end += len(data)
    return with_header(dict(sorted(header.items())), b"".join(tensors.values()))


def round_trip(store, contents, name="model.safetensors"):
    """Returns how many regions the file took."""
    Path(name).write_bytes(contents)
    run("save", store, "l", name)
    run("restore", store, "l", "out", "--force")
    assert Path("out", name).read_bytes() == contents
    return run_json("list", store)[-1]["regions"] - 1


def test_a_fine_tune_shares_its_frozen_tensors_though_every_offset_moved(store):
    tuned = safetensors({"adapter": noise(1001, seed=9)} | FROZEN, {"trained": "yes"})
    run("save", store, "base", make("base", {"model.safetensors": safetensors(FROZEN)}))
    saved = run_json("save", store, "tuned", make("tuned", {"other name.SafeTensors": tuned}))
    assert saved["bytes"] == len(tuned) and saved["added_bytes"] < 8000
    run("restore", store, "tuned", "out", "tuned/other name.SafeTensors")
    assert Path("out/tuned/other name.SafeTensors").read_bytes() == tuned


def test_it_is_listed_and_compared_as_one_file(store):
    changed = FROZEN | {"layer.4": b"x" + FROZEN["layer.4"][1:]}
    round_trip(store, safetensors(FROZEN))
    round_trip(store, safetensors(changed))
    (listed,) = run_json("list", store, "l@2")
    assert (listed["name"], listed["bytes"]) == ("model.safetensors", len(safetensors(changed)))
    (change,) = run_json("diff", store, "l@1", "l@2")["changes"]
    assert (change["name"], change["changed_bytes"]) == ("model.safetensors", PAGE)


def test_a_large_one_is_known_without_its_extension(store):
    assert round_trip(store, safetensors({"a": noise(MIB), "b": b"x"}), "0a1b2c") == 3


def test_odd_tensors_and_names(store):
    tensors = {"": b"a", "../é/": b"b", "empty": b"", "zeros": bytes(3 * PAGE), "//x\n": b"c"}
    assert round_trip(store, safetensors(tensors, {"note": "\0"})) == 5


def offsets(*pairs):
    return {f"t{i}": {"data_offsets": pair} for i, pair in enumerate(pairs)}


MALFORMED = {
    "short": b"\x01\0\0",
    "no header": bytes(8) + b"{}",
    "huge length": b"\xff" * 8 + b"{}",
    "length past the end": struct.pack("<Q", 99) + b"{}",
    "not JSON": with_header(b"{oops", bytes(8)),
    "not UTF-8": with_header(b'{"\xff": {"data_offsets": [0, 8]}}', bytes(8)),
    "deep": with_header(b'{"a":' + b"[" * 100_000, bytes(8)),
    "not tensors": with_header({"a": 1, "b": {"data_offsets": "08"}}, bytes(8)),
    "cut short": safetensors(FROZEN)[:-1],
    "trailing": safetensors(FROZEN) + b"x",
    "gap": with_header(offsets([0, 3], [4, 8]), noise(8)),
    "overlap": with_header(offsets([0, 5], [4, 8]), noise(8)),
    "backwards": with_header(offsets([8, 0]), noise(8)),
    "negative": with_header(offsets([-1, 8]), noise(8)),
    "fraction": with_header(offsets([0, 8.0]), noise(8)),
    "overflow": with_header(offsets([0, 1 << 64]), noise(8)),
    "overlong name": safetensors({"n" * 5000: b"x", "other": b"y"}),
}


@pytest.mark.parametrize("kind", MALFORMED)
def test_a_malformed_one_is_saved_as_plain_bytes(store, kind):
    assert round_trip(store, MALFORMED[kind]) == 1


def test_every_mutation_of_a_header_comes_back(store):
    original = safetensors({name: data[:40] for name, data in FROZEN.items()})
    generator, files = random.Random(1), {}
    for i in range(300):
        mutant = bytearray(original)
        mutant[generator.randrange(len(original) - 240)] = generator.choice(b'0149-"[]{},\0')
        files[f"{i}.safetensors"] = bytes(mutant)
    run("save", store, "l", make("mutants", files))
    run("restore", store, "l", "out")
    assert {each.name: each.read_bytes() for each in Path("out/mutants").iterdir()} == files
    assert 301 < run_json("list", store)[0]["regions"] < 300 * 7
