"""What the kept store holds. It needs only the standard library, and must never change."""

import hashlib
import json

KNOWN_AS = "/nonexistent/flashstore-0.1"
PAGE = 4096


def seeded(seed, size):
    return hashlib.shake_128(seed.encode()).digest(size)


def model(generation):
    """Pages that repeat, are zeros or are short; a region that shrinks, and one that goes."""
    page, last = seeded("weights", PAGE), seeded(f"last {generation}", 100)
    regions = {
        "weights": page + bytes(PAGE) + (page if generation < 3 else bytes(PAGE)) + last,
        "cache": page + seeded("cache", 300) if generation < 3 else page,
        "empty": b"",
        "blob: état": seeded(f"blob {generation}", 10 * generation),
    }
    return regions | ({"optimizer": seeded("optimizer", 200)} if generation < 3 else {})


def ready_ciphertext(generation):
    """After the first, the first page is replaced, which leaves only the end of a message."""
    first = seeded("message", PAGE + 200) + seeded("plain", 100)
    start = seeded(f"message {generation}", 100).ljust(PAGE, b"\0")
    return {"gpu": first if generation == 1 else start + first[PAGE:]}


def shard(generation, rank):
    return {"shard": seeded(f"shard {generation} {rank}", 150), "shared": seeded("shared", 60)}


def safetensors():
    tensors = {"a": seeded("weights", PAGE), "b": seeded("weights", PAGE) + seeded("b", 64)}
    header, offset = {}, 0
    for name, data in tensors.items():
        place = [offset, offset := offset + len(data)]
        header[name] = {"dtype": "U8", "shape": [len(data)], "data_offsets": place}
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + b"".join(tensors.values())


HEALED = {"data": seeded("healed", 500)}

# The regions and blobs, by lineage, generation and rank.
SNAPSHOTS = {
    **{("model", generation, 0): model(generation) for generation in (1, 3, 5)},
    **{("ciphertext", generation, 0): ready_ciphertext(generation) for generation in range(1, 6)},
    **{("group", number, rank): shard(number, rank) for number in (1, 2) for rank in (0, 1)},
    **{("healed", generation, 0): HEALED for generation in (1, 2)},
}

# Those of the command line and of PyTorch, which are compared as files and as tensors.
OTHER_SNAPSHOTS = {("files", 1, 0), ("torch", 1, 0), ("sharded", 1, 0), ("sharded", 1, 1)}

# Each path's mode, time in nanoseconds and bytes. A folder has none.
TREE = {
    "tree/empty": (0o700, 1_000_000_000_000_000_001, None),
    "tree/model.safetensors": (0o644, 1_100_000_000_000_000_002, safetensors()),
    "tree/nothing": (0o400, 1_200_000_000_000_000_003, b""),
    "tree/rün me": (0o755, 1_300_000_000_000_000_004, seeded("script", 90)),
    "tree": (0o750, 1_400_000_000_000_000_005, None),
}

KV_NAMESPACE = {
    name: f"its {name}" for name in ("model", "weights", "dtype", "layout", "shard", "tenant")
}
KV_HASHES = [seeded(f"hash {block}", 32) for block in range(3)]

# For each group, each fragment's band and its bytes in all the blocks.
KV_GROUPS = [
    [
        (band, seeded(f"kv {i}", 3 * size))
        for i, (band, size) in enumerate([(0, 100), (0, 60), (1, 33)])
    ],
    [(0, seeded("kv state", 3 * 48))],
]
