"""Saves and loads PyTorch's state, with no pickle.

A state is a tensor, a module, an optimizer, anything else with state_dict() and load_state_dict(),
or dicts, lists and tuples of those and of plain values. `store` is a Store or its location.
"""

from typing import Any

from flashstore import _public
from flashstore._convert import Location
from flashstore._store import Store, using
from flashstore.torch._checkpointer import Checkpointer, LiveCheckpoint
from flashstore.torch._description import read_description
from flashstore.torch._loading import Device, Loader
from flashstore.torch._regions import Regions

__all__ = ["Checkpointer", "LiveCheckpoint", "load", "load_into", "save"]


def save(
    state: object, store: Store | Location, lineage: str, *, keep_last: int | None = None
) -> int:
    """Saves the lineage's next generation, and returns its number once it is durable. With
    `keep_last`, older ones are forgotten in the same commit."""
    with Checkpointer(state, store, lineage, keep_last=keep_last) as checkpointer:
        return checkpointer.save()


def load(
    store: Store | Location,
    lineage: str,
    generation: int | None = None,
    *,
    device: Device = "cpu",
) -> Any:
    """Returns a saved state, by default the newest, in new tensors on `device`, or with None on
    those that they were saved from. Modules and optimizers come back as their state dicts."""
    with using(store, "read_only") as opened, opened.lineage(lineage) as source:
        saved = read_description(source, generation)
        loader = Loader(saved.generation)
        state = loader.allocate(saved.state, device)
        loader.run(Regions(source), overwrite=True)
        return state


def load_into(
    state: object,
    store: Store | Location,
    lineage: str,
    generation: int | None = None,
    *,
    strict: bool = True,
) -> int:
    """Loads into the state's own tensors, and returns the generation. See Checkpointer.load()."""
    with using(store, "read_only") as opened, Checkpointer(state, opened, lineage) as checkpointer:
        return checkpointer.load(generation, strict=strict)


_public.publish(__name__)
