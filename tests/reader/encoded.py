"""Decodes a page, element by element, as docs/format.md's "Encoded pages" has it."""

from itertools import pairwise

PLAIN = 0
FLOATS = {1: (2, 8), 2: (2, 5), 3: (4, 8)}  # an element's bytes, and its exponent's bits
DELTAS = {4: 1, 5: 2, 6: 4}  # an element's bytes


def decode_floats(encoding, coded, length):
    """`coded` is a cursor."""
    width, exponent_bits = FLOATS[encoding]
    groups, spare_bits = length // (32 * width), 8 - exponent_bits
    rows = [[coded.take(32) for _ in range(width - 1)] for _ in range(groups)]
    planes = [[coded.number(32) for _ in range(3 + spare_bits)] for _ in range(groups)]
    rest, window = coded.take(length % (32 * width)), coded.number(8, 0, 2**exponent_bits - 7)
    page = bytearray()
    for group_rows, group_planes in zip(rows, planes, strict=True):
        for i in range(32):
            spare, code = divmod(
                sum((each >> i & 1) << n for n, each in enumerate(group_planes)), 8
            )
            exponent = window + code if code < 7 else coded.number(8) % 2**exponent_bits
            top = exponent << spare_bits | spare
            rotated = int.from_bytes([*(row[i] for row in group_rows), top], "little")
            page += (rotated >> 1 | (rotated & 1) << 8 * width - 1).to_bytes(width, "little")
    coded.end()
    return bytes(page + rest)


def apply_delta(encoding, coded, base):
    width, page = DELTAS[encoding], bytearray(base)
    elements, ends = len(base) // width, [0]
    for _ in range(0, elements, 2**16):
        ends.append(coded.number(32, ends[-1]))
    changed = []
    for block, count in enumerate(b - a for a, b in pairwise(ends)):
        first, place = block * 2**16, -1
        for _ in range(count):
            place = coded.number(16, place + 1, elements - first - 1)
            changed.append(first + place)
    for element in changed:
        page[element * width : (element + 1) * width] = coded.take(width)
    coded.end()
    return bytes(page)
