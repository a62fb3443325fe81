"""Follows a lineage that others write to as well: whether this writer may save, and which
generation to load.

The library refuses a save from a lineage handle that another has overtaken. A job that calls save()
has a new handle each time, so the process remembers how far it has seen each lineage.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from flashstore._errors import (
    ConflictError,
    DamagedError,
    Error,
    NotFoundError,
    OutcomeUnknownError,
)
from flashstore._handle import Handle, Owner
from flashstore._store import Store

MAX_ATTEMPTS = 100

Result = TypeVar("Result")


@dataclass
class Seen:
    newest: int = 0  # the newest generation when this process last saved or loaded, or 0
    by_long_lived_writer: int = 0  # the last generation that a Checkpointer or a Writer saved
    found_none: bool = False  # it has tried to load the newest of an empty lineage


SeenLineages = dict[tuple[str, str], Seen]  # by a store's id and a lineage's name

_seen: SeenLineages = {}

# A child that saves for its parent cannot tell it so, and the next child would seem overtaken.
os.register_at_fork(after_in_child=_seen.clear)


def hand_off(lineage: str) -> SeenLineages:
    """Removes and returns what this process has seen of a lineage, for another process that will
    save in its place."""
    return {key: _seen.pop(key) for key in list(_seen) if key[1] == lineage}


def take_over(lineages: SeenLineages) -> None:
    for key, given in lineages.items():
        seen = _seen.setdefault(key, Seen())
        seen.newest = max(seen.newest, given.newest)


class _HeldStore(Store):
    """A handle that stays usable after the store is closed, as the store's lineages do."""

    def __init__(self, store: Store) -> None:
        Owner.__init__(self, Handle("the store", lambda _: None))
        self._handle.pointer = self._handle.hold(store._handle)


class History(Owner):
    """One writer's or reader's view of a lineage."""

    def __init__(self, store: Store, lineage: str) -> None:
        self.store, self._lineage = _HeldStore(store), lineage
        super().__init__(self.store._handle)
        self.key = store.stat().id, lineage
        self.own_newest = 0  # the newest generation when this object last saved or loaded
        self.last_saved: int | None = None

    @property
    def seen(self) -> Seen:
        return _seen.setdefault(self.key, Seen())

    def require_up_to_date(self) -> None:
        seen = self.seen
        if 0 < self.own_newest < seen.by_long_lived_writer:
            other, last = seen.by_long_lived_writer, self.own_newest
        elif seen.newest or seen.found_none:
            other, last = self._newest_or_0(), seen.newest
        else:
            return
        if other > last:
            raise ConflictError(
                f"another writer has saved {self._lineage}@{other} since this one saved or loaded "
                f"at generation {last}: stop, or load that to go on from it"
            )

    def _newest_or_0(self) -> int:
        try:
            return self.store.latest_generation(self._lineage)
        except NotFoundError:
            return 0

    def _newest(self) -> int:
        try:
            return self.store.latest_generation(self._lineage)
        except NotFoundError:
            self.seen.found_none = True
            raise

    def has_snapshot(self) -> bool:
        """If there is none, a save is refused once another writer has made one."""
        try:
            return bool(self._newest())
        except NotFoundError:
            return False

    def commit(self, commit: Callable[[], int], is_long_lived: bool = True) -> int:
        try:
            generation = commit()
        except (OutcomeUnknownError, KeyboardInterrupt, SystemExit):
            # The commit may have succeeded, so the next generation may be this process's own.
            self.seen.newest += bool(self.seen.newest or self.seen.found_none)
            raise
        self.last_saved = self.own_newest = self.seen.newest = generation
        if is_long_lived:
            self.seen.by_long_lived_writer = generation
        return generation

    def note_load(self, newest: int) -> None:
        self.own_newest = self.seen.newest = max(self.seen.newest, newest)

    def generations(self) -> list[int]:
        return [each.generation for each in self.store.snapshots(self._lineage)]

    def is_forgotten(self, generation: int, error: Exception) -> bool:
        """Whether the generation could not be read because it has been forgotten."""
        could_be = isinstance(error, ConflictError | DamagedError | NotFoundError)
        return could_be and generation not in self.generations()

    def forgotten(self, generation: int) -> ConflictError:
        return ConflictError(
            f"{self._lineage}@{generation} was forgotten while it was being loaded: load again, or "
            "give its writer a larger keep_last"
        )

    def read(self, generation: int | None, attempt: Callable[[int], Result]) -> tuple[Result, int]:
        """Reads a generation, by default the newest. If the newest is forgotten meanwhile, it
        starts again with the one that is newest then. Returns the result and the newest
        generation's number."""
        for _ in range(MAX_ATTEMPTS if generation is None else 1):
            listed = [self._newest()] if generation is None else self.generations()
            chosen = listed[0] if generation is None else generation
            try:
                return attempt(chosen), max([chosen, *listed])
            except Error as error:
                if chosen not in listed or not self.is_forgotten(chosen, error):
                    raise
        raise self.forgotten(chosen)
