"""A small safetensors file."""

import json
import random
import struct

SIZES = {"scalar": 8, "empty": 0, "odd": 70_001, "large": 7_000_000}


def safetensors(seed=1):
    header, offset = {"__metadata__": {"format": "pt"}}, 0
    for name, size in SIZES.items():
        header[name] = {"dtype": "U8", "shape": [size], "data_offsets": [offset, offset + size]}
        offset += size
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + random.Random(seed).randbytes(offset)
