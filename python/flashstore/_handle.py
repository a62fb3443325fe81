"""Owning the library's handles, so that no order of calls from Python frees one that is in use."""

import ctypes
import threading
import weakref
from collections.abc import Callable
from typing import Any, Self

from flashstore._errors import InvalidError


class Handle:
    """Closed when asked, or after the last call that was under way by then."""

    def __init__(self, what: str, close: Callable[[Any], None], exclusive: bool = False) -> None:
        self.pointer = ctypes.c_void_p()
        self.kept: dict[object, object] = {}  # what the library uses until it is closed
        self._held: set[Handle] = set()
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
            self._free_if_unused()

    def call(self, function: Callable[..., Any], *arguments: object) -> Any:
        with self as pointer:
            return function(pointer, *arguments)

    def fill(self, opener: Callable[..., None], *arguments: object) -> None:
        """Calls a function whose last parameter gets the new handle."""
        with self as pointer:
            opener(*arguments, pointer)

    def beside(self, function: Callable[..., Any], *arguments: object) -> Any:
        """Calls a function before this handle is freed or afterwards, but never meanwhile."""
        with self._lock:
            self._calls += 1
        try:
            return function(*arguments)
        finally:
            self.__exit__()

    def hold(self, other: "Handle") -> ctypes.c_void_p:
        """Keeps another handle from being freed before this one, and returns its pointer."""
        with self._lock, self, other as pointer:
            if other not in self._held:
                other.__enter__()
                self._held.add(other)
            return pointer

    def close(self) -> None:
        with self._lock:
            self.is_closed = True
            self._free_if_unused()

    def _free_if_unused(self) -> None:
        if self._calls or not self.is_closed:
            return
        freed, self.pointer = self.pointer, ctypes.c_void_p()
        if freed:
            self._close(freed)
        self.kept.clear()
        while self._held:
            self._held.pop().__exit__()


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
