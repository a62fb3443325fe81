"""What the store of 0.2 holds besides all of contents.py. This too must never change."""

import struct

from contents import PAGE, seeded

SECRET = seeded("secret", 32).hex()

# The dtype of each encoded region, with its elements' format.
DTYPES = {"bfloat16": "f", "float16": "e", "float32": "f", "uint8": "e"}


def weights(dtype, generation):
    """Each generation changes two bytes. A group of floats is cut short, and some need escapes."""
    values = [(byte - 127.5) / 4096 for byte in seeded(dtype, 330)]
    values[5:9] = [float("inf"), -0.0, 1e-7, 6e4]
    packed = [struct.pack("<" + DTYPES[dtype], value) for value in values]
    data = bytearray(b"".join(each[2:] if dtype == "bfloat16" else each for each in packed))
    for step in range(1, generation):
        data[100 * step] ^= 1
        data[-step] ^= 1
    return bytes(data)


def encoded(generation):
    return {dtype: weights(dtype, generation) for dtype in DTYPES}


def copied(rank):
    return {"shard": seeded(f"copied {rank}", 70)}


def shrunk(generation):
    """The second manifest is a delta that removes a region and has a run of zeros."""
    page = seeded("weights", PAGE)
    return {"data": page + page, "gone": page} if generation == 1 else {"data": page + bytes(PAGE)}


ON_GPU = {"data": seeded("weights", PAGE) + seeded("gpu", 50)}

SNAPSHOTS = {
    # The first generation is forgotten, so its pages stay only as the bases of deltas.
    **{("encoded", generation, 0): encoded(generation) for generation in (2, 3)},
    **{("copied", 1, rank): copied(rank) for rank in (0, 1)},
    **{("shrunk", generation, 0): shrunk(generation) for generation in (1, 2)},
    ("gpu", 1, 0): ON_GPU,
}
OTHER_SNAPSHOTS = {("values", 1, 0)}

# Whether each is pinned, and its labels. The others have neither.
LABELS = {
    ("encoded", 2): (True, {}),
    ("encoded", 3): (False, {"step": "3", "note": "très bien ✓"}),
    ("copied", 1): (True, {"rank-0": "first", "rank-1": "second"}),
}
PART_LABELS = {"step": "30"}

# Further pages of the first KV group, which take its blocks in turn.
KV_LATER_HASHES = [seeded(f"later hash {page}", 32) for page in range(12)]
