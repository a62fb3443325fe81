"""Tells one version of a model's weights, or of an adapter, from another."""

import contextlib
import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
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


@lru_cache(maxsize=4096)
def _contents_of_all(files: tuple[Path, ...], _state: object) -> str:
    return digest(*map(_contents, files))


@dataclass(frozen=True)
class Adapter:
    """A LoRA adapter's files, as they were when it was made."""

    folder: Path
    contents: str

    @staticmethod
    def of(folder: Path) -> "Adapter | None":
        """None if its files cannot be read. They are read again only once they have changed."""
        try:
            files = tuple(_files(folder, (*WEIGHT_SUFFIXES, ".json")))
            state = tuple((s.st_ino, s.st_size, s.st_ctime_ns) for s in map(os.stat, files))
            return Adapter(folder, _contents_of_all(files, state)) if files else None
        except OSError:
            return None


class Adapters:
    """What the ranks hold under each adapter's number. They read its files again whenever they have
    evicted it. So once those have changed it is unknown, until they are made to read them."""

    def __init__(self) -> None:
        self._held: dict[int, str | None] = {}

    def held(self, number: int) -> str | None:
        return self._held.get(number)

    def expect(self, number: int, adapter: Adapter | None) -> bool:
        """The ranks may read these files from now on. Whether they are sure to hold them."""
        if adapter and self._held.setdefault(number, adapter.contents) == adapter.contents:
            return True
        if number in self._held:
            self._held[number] = None
        return False

    @contextlib.contextmanager
    def loading(self, number: int, adapter: Adapter | None, replaces: bool) -> Iterator[None]:
        """Around a call that has them read the files: at once if it `replaces`, else if need be."""
        self.expect(number, adapter)
        yield
        if replaces:
            self._held[number] = adapter.contents if adapter else None

    def forget(self, number: int) -> None:
        self._held.pop(number, None)
