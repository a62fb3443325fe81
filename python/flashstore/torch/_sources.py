"""Any snapshot that has tensors, as a saved state that can be read into new ones."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from flashstore._convert import Location
from flashstore._errors import InvalidError, NotFoundError
from flashstore._store import Store, using
from flashstore.torch._description import read_description
from flashstore.torch._folders import SavedFolders
from flashstore.torch._history import History
from flashstore.torch._loading import Device, Loader, Restore
from flashstore.torch._pretrained import Models
from flashstore.torch._regions import Regions

Result = TypeVar("Result")


@dataclass(frozen=True)
class Source:
    name: str
    state: Any  # with a SavedTensor for each tensor
    models: Models
    restore: Restore
    with_values: Callable[[Any], Any] = lambda part: part  # reads those that are stored apart

    def read(self, part: object, device: Device) -> Any:
        """Returns a part of the state, in new tensors."""
        loader = Loader(self.restore)
        made = loader.allocate(self.with_values(part), device)
        loader.run()
        return made


def _open(store: Store, lineage: str, generation: int, handles: ExitStack) -> Source:
    name, own = f"{lineage}@{generation}", handles.enter_context(store.lineage(lineage))
    try:
        saved = read_description(own, generation)
    except (InvalidError, NotFoundError):
        snapshot = handles.enter_context(store.snapshot(lineage, generation, rank=0))
        if snapshot.info.rank_count > 1:
            from flashstore.torch._gathering import Gathered  # torch.distributed is slow to import

            whole = Gathered(store, lineage, generation)
            return Source(name, whole.state, whole.models, whole.restore, whole.with_values)
        folders = SavedFolders(snapshot)
        if not folders.models:
            raise
        return Source(name, folders.state, folders.models, folders.restore)
    restore = partial(Regions(own).restore, generation, overwrite=True)
    return Source(name, saved.state, saved.models, restore)


def read_from(
    store: Store | Location, lineage: str, generation: int | None, read: Callable[[Source], Result]
) -> Result:
    """`read` is called again if the newest snapshot is forgotten under it."""
    with using(store, "read_only") as opened, History(opened, lineage) as history:

        def attempt(number: int) -> Result:
            with ExitStack() as handles:
                return read(_open(opened, lineage, number, handles))

        result, newest = history.read(generation, attempt)
        history.note_load(newest)
        return result
