"""Loads the C library.

`c.save` is flashstore_save(), `c.options` is flashstore_options, and `c.KV_DONE` is
FLASHSTORE_KV_DONE. A call raises if its status is a failure, and most release the GIL.
"""

import ctypes
import importlib
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from flashstore._errors import BY_STATUS, Error

LIBRARIES = Path(__file__).parent / "lib"

# An engine's scheduler makes these short calls, which do no I/O, in every step. To get the GIL back
# from a busy thread would take it 5 ms each time.
_KEEP_THE_GIL = (
    *("flashstore_kv_directory_" + each for each in ("lookup", "reserve", "commit", "release")),
    *(f"flashstore_kv_{part}_stat" for part in ("directory", "pool", "tier")),
    *("flashstore_kv_tier_lookup", "flashstore_kv_request_poll"),
)


def failure(status: int) -> Error:
    """The exception for the status of this thread's last call."""
    kind = BY_STATUS.get(c.status_name(status).decode(), Error)
    return kind(c.error_message().decode(errors="backslashreplace"))


def _raise_on_failure(status: int, *_: object) -> None:
    if status != c.OK:
        raise failure(status)


def _load() -> Any:
    try:
        declarations = importlib.import_module("flashstore._declarations")
        library: Any = ctypes.CDLL(f"{LIBRARIES}/{declarations.SONAME}")
    except (ImportError, OSError) as error:
        raise ImportError(
            f"flashstore cannot load its C library ({error}): install the package with pip, or "
            "build with CMake and put build/python on PYTHONPATH"
        ) from error
    names, with_the_gil = dict(vars(declarations)), ctypes.PyDLL(library._name)
    for name, (is_checked, result, *parameters) in declarations.FUNCTIONS.items():
        function = names[name] = (with_the_gil if name in _KEEP_THE_GIL else library)[name]
        function.restype, function.argtypes = result, parameters
        if is_checked:
            function.errcheck = _raise_on_failure
    prefix = "flashstore_"
    ours = (name for name in names if name.lower().startswith(prefix))
    return SimpleNamespace(**{name[len(prefix) :]: names[name] for name in ours})


c = _load()
