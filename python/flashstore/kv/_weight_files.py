"""Telling a model's files from another's, without reading all of them."""

import hashlib
import os
from pathlib import Path

WEIGHT_SUFFIXES = (".safetensors", ".bin", ".pt", ".pth", ".gguf")
SAMPLES, SAMPLE_BYTES = 64, 4096


def files_at(path: Path, suffixes: tuple[str, ...] = WEIGHT_SUFFIXES) -> list[Path]:
    """Takes a folder or a file. A name of the Hub has none."""
    candidates = sorted(path.iterdir()) if path.is_dir() else [path]
    return [each for each in candidates if each.suffix in suffixes and each.is_file()]


def outline(path: Path) -> tuple[str, int, str]:
    """Returns a file's name, its size, and a digest of evenly spaced samples."""
    with path.open("rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        offsets = (size * i // SAMPLES for i in range(SAMPLES))
        samples = [os.pread(file.fileno(), SAMPLE_BYTES, offset) for offset in offsets]
    return path.name, size, hashlib.sha256(repr((samples,)).encode()).hexdigest()
