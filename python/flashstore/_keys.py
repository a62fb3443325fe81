"""Giving a store's key to another authority. include/flashstore/key.h states the contracts."""

from functools import partial
from typing import Unpack

from flashstore import _convert
from flashstore._convert import Location, optional_text, struct, text
from flashstore._library import c
from flashstore._options import StoreOptions, options_in_c
from flashstore._snapshot import SnapshotInfo, listed
from flashstore._waiting import interruptibly


def import_key(location: Location, key: str, **options: Unpack[StoreOptions]) -> None:
    """Puts a key from `Store.export_key()` in the authority. The store then opens for reading."""
    where = _convert.location(location, "location")
    interruptibly(partial(c.key_import, where, options_in_c(options), text(key, "the key")))


def take_over(
    location: Location,
    key: str | None = None,
    *,
    force: bool = False,
    only_as_owner: bool = False,
    **options: Unpack[StoreOptions],
) -> list[SnapshotInfo]:
    """Makes the authority the store's owner, with `key` or else the one that it has. Stop the old
    owner's writers first. Returns the snapshots that were recovered beyond the newest catalog."""
    how = struct(
        c.takeover_options,
        key=optional_text(key, "the key"),
        force=force,
        only_as_owner=only_as_owner,
    )
    return listed(c.take_over, _convert.location(location, "location"), options_in_c(options), how)


def move_key(
    location: Location, to: Location, *, force: bool = False, **options: Unpack[StoreOptions]
) -> None:
    """Moves the store's keys to the authority `to`. After a failure, the same call finishes it."""
    move = struct(c.move_options, authority=_convert.location(to, "to"), force=force)
    where = _convert.location(location, "location")
    interruptibly(partial(c.key_move, where, options_in_c(options), move))
