"""Picks parts of a saved state by their paths, in which a slash and a dot mean the same."""

import copy
from collections.abc import Collection, Iterator
from typing import Any

from flashstore._errors import NotFoundError
from flashstore.torch._modules import dotted
from flashstore.torch._values import Path, is_record, items_of, record_like

_NOTHING = object()


def name_within(name: str, key: str) -> str | None:
    """What follows `key` in a dotted name, or None if the name lies elsewhere."""
    if not key or name == key:
        return name.removeprefix(key)
    return name[len(key) + 1 :] if name.startswith(f"{key}.") else None


def leaves_of(state: object, path: Path = ()) -> Iterator[tuple[str, Any]]:
    """Everything but the containers, with its dotted name."""
    items = list(items_of(state))
    if not items:
        yield dotted(path), state
    for key, each in items:
        yield from leaves_of(each, (*path, key))


def select(state: object, keys: Collection[str], snapshot: str) -> Any:
    """Returns the state with only what lies under `keys`. A list keeps its length, with None in
    place of the rest."""
    wanted, found = {dotted([key]): key for key in keys}, set()

    def prune(value: Any, path: Path) -> Any:
        name = dotted(path)
        covering = {key for key in wanted if name_within(name, key) is not None}
        found.update(covering)
        parts = {}
        if any(name_within(key, name) for key in wanted):
            parts = {key: prune(each, (*path, key)) for key, each in items_of(value)}
        kept = {key: each for key, each in parts.items() if each is not _NOTHING}
        if covering or not kept:
            return value if covering else _NOTHING
        if isinstance(value, dict):
            pruned = copy.copy(value)
            pruned.clear()
            pruned.update(kept)
            return pruned
        if is_record(value):
            return record_like(value, kept)
        return [kept.get(key) for key in parts]

    selected = prune(state, ())
    if missing := [repr(typed) for key, typed in wanted.items() if key not in found]:
        raise NotFoundError(f"{snapshot} has nothing under {', '.join(missing)}")
    return {} if selected is _NOTHING else selected
