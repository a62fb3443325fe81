"""Making and comparing trees of files."""

import hashlib
import os
import random
import stat
from pathlib import Path

PAGE = 64 << 10
MIB = 1 << 20


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def make(root, entries):
    """Makes a file for each bytes value, and a folder for each None."""
    root = Path(root)
    root.mkdir(parents=True, exist_ok=True)
    for name, content in entries.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            path.mkdir(exist_ok=True)
        else:
            path.write_bytes(content)
    return root


def files_in(root):
    """The contents of every file beneath `root`, hidden ones too, by relative path."""
    paths = Path(root).rglob("*")
    return {str(path.relative_to(root)): path.read_bytes() for path in paths if path.is_file()}


def fingerprint(root):
    """All that a restore promises about `root` and what it holds."""
    found = {}
    for path in [Path(root), *Path(root).rglob("*")]:
        status = path.lstat()
        digest = None
        if stat.S_ISREG(status.st_mode):
            with path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()
        found[os.path.relpath(path, root)] = (oct(status.st_mode), status.st_mtime_ns, digest)
    return found


def largest_file(root):
    files = (path for path in Path(root).rglob("*") if path.is_file())
    return max(files, key=lambda path: path.stat().st_size)


def flip_middle_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.chmod(0o600)
    path.write_bytes(content)
