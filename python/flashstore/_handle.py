"""Owning the library's handles, so that no order of calls from Python frees one that is in use."""

import ctypes
import threading
import weakref
from collections.abc import Callable
from typing import Any, Self

from flashstore.errors import InvalidError


class Handle:
    """Closed when asked, or after the last call that was under way by then."""

    def __init__(self, what: str, close: Callable[[Any], None], exclusive: bool = False) -> None:
        self.pointer = ctypes.c_void_p()
        self.kept: dict[object, object] = {}  # what the library uses until it is closed
        self._what, self._close, self._exclusive = what, close, exclusive
        self._lock = threading.RLock()  # a finalizer can run at any point, on any thread
        self._calls = 0
        self.is_closed = False

    def __enter__(self) -> ctypes.c_void_p:
        with self._lock:
            if self.is_closed:
                raise InvalidError(f"{self._what} is closed")
            if self._exclusive and self._calls:
                raise InvalidError(f"{self._what} is in use by another call: one at a time")
            self._calls += 1
        return self.pointer

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._calls -= 1
            is_last = self.is_closed and not self._calls
        if is_last:
            self._free()

    def call(self, function: Callable[..., Any], *arguments: object) -> Any:
        with self as pointer:
            return function(pointer, *arguments)

    def fill(self, opener: Callable[..., None], *arguments: object) -> None:
        """Calls a function whose last parameter gets the new handle."""
        with self as pointer:
            opener(*arguments, pointer)

    def close(self) -> None:
        with self._lock:
            is_last = not self.is_closed and not self._calls
            self.is_closed = True
        if is_last:
            self._free()

    def _free(self) -> None:
        if self.pointer:
            self._close(self.pointer)
        self.kept.clear()


class Owner:
    """An object with a handle. It is closed by close(), a `with` block, collection or exit."""

    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._finalizer = weakref.finalize(self, handle.close)

    def close(self) -> None:
        self._finalizer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> str:
        raise TypeError(f"a {type(self).__name__} cannot be copied or pickled: open another")
