"""Tells one version of a model's weights, or of an adapter, from another."""

import contextlib
import hashlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from flashstore.kv._weight_files import WEIGHT_SUFFIXES, files_at, outline


def digest(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()


def _summary(path: Path) -> object:
    """Container images and package stores give all files the same time, so the summary also samples
    the bytes."""
    name, size, samples = outline(path)
    return name, size, path.stat().st_mtime_ns, samples


def version_of_files(path: Path) -> str | None:
    """Returns a version of a model's folder or file, without reading all of it. Returns None if it
    has no weights."""
    files = files_at(path)
    return digest(*map(_summary, files)) if files else None


def _contents(path: Path) -> object:
    with path.open("rb") as file:
        return path.name, hashlib.file_digest(file, "sha256").hexdigest()


@lru_cache(maxsize=4096)
def _contents_of_all(files: tuple[Path, ...], _state: object) -> str:
    return digest(*map(_contents, files))


@dataclass(frozen=True)
class Adapter:
    """A LoRA adapter's files, as they were when this object was made."""

    folder: Path
    contents: str

    @staticmethod
    def of(folder: Path) -> "Adapter | None":
        """Returns None if the files cannot be read. They are read again only once they have
        changed."""
        try:
            files = tuple(files_at(folder, (*WEIGHT_SUFFIXES, ".json")))
            state = tuple((s.st_ino, s.st_size, s.st_ctime_ns) for s in map(os.stat, files))
            return Adapter(folder, _contents_of_all(files, state)) if files else None
        except OSError:
            return None


class Adapters:
    """Tracks what the ranks hold under each adapter's number. A rank reads an adapter's files again
    whenever it has evicted the adapter. So once the files have changed, what the ranks hold is
    unknown until they are made to read them."""

    def __init__(self) -> None:
        self._held: dict[int, str | None] = {}

    def held(self, number: int) -> str | None:
        return self._held.get(number)

    def expect(self, number: int, adapter: Adapter | None) -> bool:
        """Notes that the ranks may read these files from now on. Returns whether they are sure to
        hold exactly those contents."""
        if adapter and self._held.setdefault(number, adapter.contents) == adapter.contents:
            return True
        if number in self._held:
            self._held[number] = None
        return False

    @contextlib.contextmanager
    def loading(self, number: int, adapter: Adapter | None, replaces: bool) -> Iterator[None]:
        """Wraps a call that makes the ranks read the files: at once if it `replaces` the adapter,
        and otherwise only if they lack it."""
        self.expect(number, adapter)
        yield
        if replaces:
            self._held[number] = adapter.contents if adapter else None

    def forget(self, number: int) -> None:
        self._held.pop(number, None)
