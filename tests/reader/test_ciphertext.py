"""Messages that Python encrypts come back, from the independent reader and the command line."""

import os
import random
import struct
import subprocess
from pathlib import Path

from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from test_reader import Writer

SAVER = Path(os.environ["FLASHSTORE_BUILD"]) / "tests/bin/save_regions"
KEY, MASK = bytes(range(32)), bytes(range(100, 112))
SEALED, PLAIN, ABSENT = 1, 2, 3


def message(kind, number, data):
    iv, tag = number.to_bytes(12, "little"), bytes(16)
    if kind == SEALED:
        sealed = AESGCM(KEY).encrypt(
            bytes(a ^ b for a, b in zip(iv, MASK, strict=True)), data, None
        )
        data, tag = sealed[:-16], sealed[-16:]
    return struct.pack("<II", kind, len(data)) + iv + tag + data


def test_generations_of_messages_come_back(tmp_path):
    chance, writer = random.Random(1), Writer(tmp_path)
    sizes = [1, 4096, 2 << 20, 70001, 3 << 20, 5]
    kinds = [SEALED, SEALED, SEALED, PLAIN, ABSENT, SEALED]
    parts = [
        (kind, number, bytes(size) if kind == ABSENT else chance.randbytes(size))
        for number, (kind, size) in enumerate(zip(kinds, sizes, strict=True))
    ]
    changed = [*parts[:2], (ABSENT, 0, bytes(2 << 20)), *parts[3:]]
    for each in (parts, changed):
        (tmp_path / "input").write_bytes(KEY + MASK + b"".join(message(*part) for part in each))
        subprocess.run(
            [SAVER, writer.location, "l", "ciphertext", "gpu", tmp_path / "input"],
            env=os.environ | {"FLASHSTORE_AUTHORITY": str(writer.authority)},
            check=True,
        )
    store = writer.open()
    for snapshot, each in zip(store.snapshots, (parts, changed), strict=True):
        expected = b"".join(data for _, _, data in each)
        assert store.read(snapshot) == {b"gpu": expected}
        folder = tmp_path / str(snapshot.generation)
        writer.run("restore", f"l@{snapshot.generation}", folder)
        assert (folder / "gpu").read_bytes() == expected
    assert b'"ciphertext"' in writer.run("list", "l@2", "--json")
