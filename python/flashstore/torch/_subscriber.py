"""Keeping weights that are being served up to date with a lineage."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Self

import torch

from flashstore._convert import Location
from flashstore._errors import NotFoundError
from flashstore._store import Store, using
from flashstore.torch._description import Description, Saved, SavedTensor, read_description
from flashstore.torch._history import History
from flashstore.torch._mismatches import form_of, kind_of, raise_mismatches
from flashstore.torch._regions import Regions, Tensors
from flashstore.torch._values import walk


def _require_same_tensors(own: Tensors, saved: Saved) -> None:
    theirs = {each.region: each for each in walk(saved.state) if isinstance(each, SavedTensor)}
    mismatches = [f"{name!r} was not saved" for name in own if name not in theirs]
    for name, tensor in theirs.items():
        if name not in own:
            mismatches.append(f"{name!r} was saved, but the state lacks it")
        elif form_of(own[name]) != form_of(tensor):
            mismatches.append(f"{name!r} is {kind_of(own[name])}, but was saved {kind_of(tensor)}")
    raise_mismatches(saved.name, mismatches)


class Subscriber:
    """Follows a lineage with the tensors of a state, which it writes in place. Their names, dtypes,
    shapes and ties must be those that were saved. It leaves other values alone, and calls no
    load_state_dict(). For one thread at a time."""

    generation: int | None
    """What the tensors hold, or None before the first update. It changes within the pause."""

    def __init__(self, state: object, store: Store | Location, lineage: str) -> None:
        self._state, self.generation = state, None
        with using(store, "read_only") as opened:
            self.lineage = opened.lineage(lineage)
            self._history = History(opened, lineage)
        self._regions = Regions(self.lineage)

    def update(
        self, generation: int | None = None, *, pause: AbstractContextManager[object] | None = None
    ) -> bool:
        """Brings the tensors to a generation, by default the newest. Returns False if they have it
        already, or if no generation is named and the lineage has none yet.

        The tensors may be read meanwhile. Only once all that differs has been fetched and
        authenticated does it enter `pause`, such as the lock that the server takes for a step, and
        write them. A failure of the storage so leaves them as they were."""
        try:
            wanted = generation or self._history.store.latest_generation(self.lineage.name)
        except NotFoundError:
            return False
        if wanted == self.generation:
            return False
        self._history.read(generation, lambda number: self._apply(number, pause or nullcontext()))
        return True

    def _apply(self, number: int, pause: AbstractContextManager[object]) -> None:
        tensors = Description(self._state).tensors
        _require_same_tensors(tensors, read_description(self.lineage, number))
        self._regions.bind(tensors)
        self._regions.fill_copies(tensors)

        @contextmanager
        def writing() -> Iterator[None]:
            with pause:
                self.generation = None
                yield
                self._regions.copy_back(tensors)
                written = [each for each in tensors.values() if not each.is_inference()]
                torch.autograd.graph.increment_version(written)
                self.generation = number

        self.lineage.restore(number, names=tensors, pause=writing())

    def close(self) -> None:
        with self._history:
            self.lineage.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
