"""Saves and loads PyTorch's state, with no pickle.

A state is a tensor, a module, an optimizer, anything else with state_dict() and load_state_dict(),
or dicts, lists and tuples of those and of plain values. `store` is a Store or its location.
"""

from collections.abc import Iterable
from typing import Any

from flashstore import _public
from flashstore._convert import Location
from flashstore._labels import Labels
from flashstore._store import Store, using
from flashstore.torch._async_save import AsyncSave
from flashstore.torch._checkpointer import Checkpointer, LiveCheckpoint
from flashstore.torch._from_pretrained import from_pretrained
from flashstore.torch._generators import RandomGenerators
from flashstore.torch._loading import Device
from flashstore.torch._selection import select
from flashstore.torch._sources import Source, read_from
from flashstore.torch._steps import wait_for_reads
from flashstore.torch._subscriber import Subscriber

__all__ = [
    "AsyncSave",
    "Checkpointer",
    "LiveCheckpoint",
    "RandomGenerators",
    "Subscriber",
    "from_pretrained",
    "load",
    "load_into",
    "resume",
    "save",
    "wait_for_reads",
]


def save(
    state: object,
    store: Store | Location,
    lineage: str,
    *,
    keep_last: int | None = None,
    compress: bool = False,
    deltas: bool = False,
    labels: Labels | None = None,
    pinned: bool = False,
) -> int:
    """Saves the lineage's next generation, and returns its number once it is durable. With
    `keep_last`, older ones are forgotten in the same commit. `compress` and `deltas` are those of
    Lineage.encode(); for deltas this reads the last generation from the store. `labels` and
    `pinned` are those of Lineage.label().

    It raises ConflictError if another process has saved since this one last saved or loaded."""
    with Checkpointer(state, store, lineage, keep_last=keep_last) as checkpointer:
        checkpointer.lineage.encode(compress=compress, deltas=deltas, bases_from_store=True)
        return checkpointer._save(None, labels, pinned, is_long_lived=False)


def load(
    store: Store | Location,
    lineage: str,
    generation: int | None = None,
    *,
    device: Device = "cpu",
    keys: Iterable[str] | None = None,
) -> Any:
    """Returns a saved state, by default the newest, in new tensors on `device`, or with None on
    those that they were saved from. Modules and optimizers come back as their state dicts. It also
    reads a distributed snapshot, and the safetensors files that the command line saved.

    With `keys`, such as ["model/layers.0", "step"], it fetches only what lies under those paths."""
    paths = None if keys is None else [keys] if isinstance(keys, str) else list(keys)

    def read(source: Source) -> Any:
        part = source.state if paths is None else select(source.state, paths, source.name)
        return source.read(part, device)

    return read_from(store, lineage, generation, read)


def load_into(
    state: object,
    store: Store | Location,
    lineage: str,
    generation: int | None = None,
    *,
    strict: bool = True,
) -> int:
    """Loads into the state's own objects, and returns the generation. See Checkpointer.load()."""
    with using(store, "read_only") as opened, Checkpointer(state, opened, lineage) as checkpointer:
        return checkpointer.load(generation, strict=strict)


def resume(
    state: object, store: Store | Location, lineage: str, *, strict: bool = True
) -> int | None:
    """As load_into(), but returns None if there is no snapshot yet. It creates the store if there
    is none, as a save would."""
    with Checkpointer(state, store, lineage) as checkpointer:
        return checkpointer.resume(strict=strict)


_public.publish(__name__)
