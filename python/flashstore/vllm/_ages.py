"""Which of vLLM's blocks were computed by weights that have since changed.

vLLM keeps such blocks until its prefix cache is reset, and computes more from them. None of those
is what the old weights or the new ones would give, so none may be offloaded.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass


@dataclass
class Origin:
    """What a request's KV was computed with."""

    sources: tuple[Hashable, ...]  # the weights and adapters that compute it
    # The number of changes that had happened when its oldest block was begun, or -1 if the KV may
    # never be offloaded.
    changes: int


class Ages:
    def __init__(self) -> None:
        self._names: dict[Hashable, str | None] = {}
        self.clear()

    def clear(self) -> None:
        """Notes that no block holds any KV."""
        # While this is false, every block is current, and fill() need not be called.
        self.is_tracking = False
        self._is_empty, self._changes = True, 0
        self._changed_at: dict[Hashable, int] = {}
        self._filled_at: dict[int, int] = {}

    def note(self, source: Hashable, name: str | None) -> None:
        """Records a source's name. A new name means that the source has changed."""
        if self._names.setdefault(source, name) != name and not self._is_empty:
            self._changes += 1
            self._changed_at[source], self.is_tracking = self._changes, True
        self._names[source] = name

    def begin(self, sources: tuple[Hashable, ...], is_sound: bool = True) -> Origin:
        self._is_empty, origin = False, Origin(sources, self._changes)
        if not is_sound:
            self.distrust(origin)
        return origin

    def distrust(self, origin: Origin) -> None:
        """Keeps the request's blocks, and all that is computed from them, from being offloaded."""
        origin.changes, self.is_tracking = -1, True

    def reuse(self, origin: Origin, blocks: Iterable[int]) -> None:
        origin.changes = min([origin.changes, *(self._filled_at.get(each, 0) for each in blocks)])

    def fill(self, origin: Origin, blocks: Iterable[int]) -> None:
        self._filled_at.update(dict.fromkeys(blocks, origin.changes))

    def is_current(self, origin: Origin) -> bool:
        return not self.is_tracking or all(
            origin.changes >= self._changed_at.get(each, 0) for each in origin.sources
        )
