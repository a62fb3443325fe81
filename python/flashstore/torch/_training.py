"""What the adapters for Hugging Face's Trainer and for Lightning share. In a job of several ranks,
each has the whole state, so the first saves it and all load it."""

import ctypes
from collections.abc import Callable
from typing import Any

import torch.distributed as dist

from flashstore._convert import Location
from flashstore._errors import ConflictError, UnsupportedError
from flashstore._labels import Labels
from flashstore._snapshot import SnapshotInfo
from flashstore._store import Store
from flashstore.torch._async_save import finish_async_save
from flashstore.torch._checkpointer import Checkpointer

_MFD_CLOEXEC = 1


def rank() -> int:
    return dist.get_rank() if dist.is_available() and dist.is_initialized() else 0


def of_each_rank(value: Any) -> list[Any]:
    """Every rank must call this."""
    if not (dist.is_available() and dist.is_initialized()):
        return [value]
    values = [None] * dist.get_world_size()
    dist.all_gather_object(values, value)
    return values


def file_in_memory() -> int:
    """Some builds of Python, such as conda's, lack os.memfd_create()."""
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(b"flashstore", _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), "cannot make a file in memory")
    return descriptor


def wrap(owner: object, name: str, wrapper: Callable[..., Any]) -> None:
    """Replaces one object's method by `wrapper`, which gets the method as its first argument."""
    method = getattr(owner, name, None)
    if method is None:
        raise UnsupportedError(
            f"this version's {type(owner).__name__} has no {name}(), which flashstore needs: use "
            "a version that docs/trainers.md names"
        )
    setattr(owner, name, lambda *arguments, **options: wrapper(method, *arguments, **options))


class TrainerLineage:
    """It opens the store when it is first needed, and again after close()."""

    def __init__(self, store: Store | Location, name: str, compress: bool) -> None:
        self.name, self._given, self._compress = name, store, compress
        self._state: dict[str, Any] = {}
        self._opened: Checkpointer | None = None
        self._releases: list[Callable[[SnapshotInfo], bool]] = []
        self._keep_last: int | None = None

    @property
    def _checkpointer(self) -> Checkpointer:
        if self._opened is None:
            self._opened = Checkpointer(
                self._state, self._given, self.name, compress=self._compress
            )
        return self._opened

    @property
    def store(self) -> Store:
        return self._checkpointer._history.store

    def snapshots(self) -> list[SnapshotInfo]:
        """Lists them, with the one that is being saved."""
        history = self._checkpointer._history
        finish_async_save(history)
        return self.store.snapshots(self.name) if history.has_snapshot() else []

    def require_agreement(self, generation: int | None) -> None:
        """Every rank must call this, with the generation that it is about to resume from."""
        choices = of_each_rank((self._checkpointer._history.key[0], generation))
        if len({chosen for _, chosen in choices}) > 1 or len({store for store, _ in choices}) > 1:
            raise ConflictError(
                f"the ranks found the stores and generations {choices} for {self.name!r}: give "
                "them one store and one authority, and stop any other job that saves there"
            )

    def load_into(self, state: dict[str, Any], generation: int, strict: bool = True) -> None:
        self._state.update(state)
        try:
            self._checkpointer.load(generation, strict=strict)
        finally:
            self._state.clear()

    def save(
        self, state: dict[str, Any], labels: Labels, pinned: bool, keep_last: int | None
    ) -> None:
        """Returns once the state is captured."""
        self._unpin_released()
        self._keep_last = keep_last
        self._checkpointer.lineage.retain(keep_last=keep_last)
        self._state.update(state)
        try:
            self._checkpointer.save_async(labels=labels, pinned=pinned)
        finally:
            self._state.clear()

    def release(self, is_released: Callable[[SnapshotInfo], bool]) -> None:
        """Has snapshots unpinned, but only once the save that replaces them is durable."""
        self._releases.append(is_released)

    def _unpin_released(self) -> bool:
        releases, self._releases = self._releases, []
        finish_async_save(self._checkpointer._history)
        for each in self.store.snapshots(self.name) if releases else []:
            if each.is_pinned and any(is_released(each) for is_released in releases):
                self.store.unpin(self.name, each.generation)
        return bool(releases)

    def close(self) -> None:
        """Waits for the last save, raises its error, and frees the buffers."""
        if self._opened:
            try:
                with self._opened:
                    if self._unpin_released() and self._keep_last:
                        self.store.retain(self.name, keep_last=self._keep_last)
            finally:
                self._opened = None
