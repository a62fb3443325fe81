"""How a store is opened."""

from typing import Any, Literal, TypedDict

from flashstore._convert import Location, choose, location, struct
from flashstore._library import c

Mode = Literal["open_or_create", "existing", "read_only", "create_new"]

_MODES = {
    "open_or_create": c.OPEN_OR_CREATE,
    "existing": c.OPEN_EXISTING,
    "read_only": c.OPEN_READ_ONLY,
    "create_new": c.CREATE_NEW,
}


class StoreOptions(TypedDict, total=False):
    """include/flashstore/store.h explains each. None is the default."""

    authority: Location | None
    known_as: Location | None
    page_bytes: int | None
    gpu_buffer_bytes: int | None
    pinned_buffer_bytes: int | None
    host_buffer_bytes: int | None
    staging_bytes: int | None
    threads: int | None
    require_confidential: bool


def options_in_c(options: StoreOptions, mode: Mode = "open_or_create") -> Any:
    if unknown := sorted(options.keys() - StoreOptions.__optional_keys__):
        raise TypeError(f"a store has no option {', '.join(map(repr, unknown))}")
    places = {
        "authority": location(options.get("authority"), "authority"),
        "known_as": location(options.get("known_as"), "known_as"),
    }
    return struct(c.options, mode=choose(_MODES, mode, "mode"), **{**options, **places})
