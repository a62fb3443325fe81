"""Long calls that answer Ctrl-C.

Python runs signal handlers on the main thread alone, and not while that is in C. So the main thread
hands a long call to another, waits where it can be interrupted, and then cancels the call.
"""

import ctypes
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any, TypeVar

from flashstore._library import LIBRARIES, c

Result = TypeVar("Result")

Progress = Callable[[int, int], object]
"""Told the bytes done and their total, on another thread. An exception cancels the call."""

_go_on_unless_set = c.progress_fn(
    ("go_on_unless_set", ctypes.CDLL(f"{LIBRARIES}/libflashstore-switch.so"))
)

# A signal that the kernel gives to another thread does not wake the main one.
SIGNAL_CHECK_SECONDS = 0.1


class Switch:
    """Cancels one operation, and carries what its callbacks raise back to its caller."""

    def __init__(self, progress: Progress | None = None) -> None:
        self._is_set = ctypes.c_bool()
        self._raised: list[BaseException] = []
        function = _go_on_unless_set if progress is None else c.progress_fn(self.guard(progress))
        # A struct that is given this pointer keeps the flag alive, for a call that was abandoned.
        context = ctypes.cast(ctypes.pointer(self._is_set), ctypes.c_void_p)
        self.fields = {"progress": function, "context": context}

    def cancel(self) -> None:
        self._is_set.value = True

    def guard(self, callback: Callable[..., object]) -> Callable[..., bool]:
        """Makes a callback fit for C, which gives it a context first and cannot take exceptions."""
        is_set, raised = self._is_set, self._raised

        def guarded(_context: int, *arguments: Any) -> bool:
            try:
                if not is_set.value:
                    callback(*arguments)
            except BaseException as error:
                raised.append(error)
                is_set.value = True
            return not is_set.value

        return guarded

    def raise_from_callbacks(self) -> None:
        if self._raised:
            raise self._raised.pop() from None


def _carry_cuda_context() -> Callable[[], object]:
    """The library waits for copies to pinned memory in the calling thread's CUDA context."""
    try:
        driver = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
    except OSError:
        return lambda: None
    context = ctypes.c_void_p()
    driver.cuCtxGetCurrent(ctypes.byref(context))
    return lambda: context and driver.cuCtxSetCurrent(context)


def _join(outcome: Future[Any]) -> None:
    while not outcome.done():
        wait([outcome], SIGNAL_CHECK_SECONDS)


def _hand_over(work: Callable[[], Result], switch: Switch | None) -> Result:
    outcome: Future[Result] = Future()
    enter_context = _carry_cuda_context()

    def run() -> None:
        if not outcome.set_running_or_notify_cancel():
            return
        try:
            enter_context()
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    try:
        try:
            threading.Thread(target=run, name="flashstore", daemon=True).start()
        except RuntimeError:  # Python is exiting, or out of threads
            run()
        _join(outcome)
    except BaseException:
        if not outcome.cancel() and switch:
            switch.cancel()
            _join(outcome)
        raise
    return outcome.result()


def interruptibly(work: Callable[[], Result], switch: Switch | None = None) -> Result:
    """An interruption cancels through `switch`, and is raised once the work has stopped. Without a
    switch, or at a second interruption, the work is left to end by itself."""
    try:
        if threading.current_thread() is threading.main_thread():
            return _hand_over(work, switch)
        return work()
    except Exception:
        if switch:
            switch.raise_from_callbacks()
        raise
