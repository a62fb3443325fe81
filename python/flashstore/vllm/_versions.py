"""Tells one version of a model's weights, or of an adapter, from another."""

import hashlib
import os
import secrets
from pathlib import Path

WEIGHT_SUFFIXES = (".safetensors", ".bin", ".pt", ".pth", ".gguf")
SAMPLES, SAMPLE_BYTES = 64, 4096


def digest(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def _files(path: Path, suffixes: tuple[str, ...]) -> list[Path]:
    candidates = sorted(path.iterdir()) if path.is_dir() else [path]
    return [each for each in candidates if each.suffix in suffixes and each.is_file()]


def _outline(path: Path) -> object:
    """Images and package stores give all files one time, so some of the bytes count too."""
    with path.open("rb", buffering=0) as file:
        status = os.fstat(file.fileno())
        offsets = (status.st_size * i // SAMPLES for i in range(SAMPLES))
        samples = [os.pread(file.fileno(), SAMPLE_BYTES, offset) for offset in offsets]
    return path.name, status.st_size, status.st_mtime_ns, digest(samples)


def version_of_files(path: Path) -> str | None:
    """Of a model's folder or file, without reading all of it. None if there are no weights."""
    files = _files(path, WEIGHT_SUFFIXES)
    return digest(*map(_outline, files)) if files else None


def _contents(path: Path) -> object:
    with path.open("rb") as file:
        return path.name, hashlib.file_digest(file, "sha256").hexdigest()


class Adapters:
    """Names LoRA adapters by their contents. The ranks read an adapter's files at times of their
    own, so one that has changed since they started gets a name that no other server has."""

    def __init__(self, started: float) -> None:
        self._started_ns = int(started * 1e9)
        self._known: dict[Path, tuple[object, str]] = {}
        self._secret = secrets.token_hex(16)

    def name(self, folder: Path, number: int) -> str | None:
        """`number` is new each time that it is loaded. None if its files cannot be read."""
        try:
            files = _files(folder, (*WEIGHT_SUFFIXES, ".json"))
            found = [look(each) for each in (folder, *files) for look in (os.stat, os.lstat)]
            state = [(each.st_ino, each.st_size, each.st_ctime_ns) for each in found]
            known_state, name = self._known.get(folder, (None, ""))
            if state != known_state:
                name = digest(*map(_contents, files))
                if known_state or max(changed for *_, changed in state) >= self._started_ns:
                    name += self._secret
                self._known[folder] = state, name
        except OSError:
            return None
        if not files:
            return None
        return f"{name} {number}" if name.endswith(self._secret) else name
