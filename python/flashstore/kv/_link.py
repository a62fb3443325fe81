"""A tier for a server, which must start, run and stop whether or not the storage answers."""

import ctypes
import logging
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future, wait
from dataclasses import replace

from flashstore import _errors
from flashstore._store import Store
from flashstore.kv._options import Options
from flashstore.kv._parts import Tier

DEFAULT_TIMEOUT_MS = 2000
# In timeouts: how long a start waits for the tier, and a read whose pages only trickle in.
START_TIMEOUTS, READ_TIMEOUTS = 3, 5

_OUTAGES = (
    _errors.StorageError,
    _errors.DamagedError,
    _errors.ConflictError,
    _errors.OutcomeUnknownError,
)
# One that only reads waits for a writer to create the store, or to refill a wiped folder.
_UNWRITTEN = (_errors.NotFoundError, _errors.RolledBackError)


class Deadline:
    """Of a read from the tier. Each page that arrives puts it off, up to a limit."""

    def __init__(self, pages: int, timeout: float, now: float) -> None:
        self._pending, self._timeout = pages, timeout
        self._due, self._limit = now + timeout, now + READ_TIMEOUTS * timeout

    def has_passed(self, pending: int, now: float) -> bool:
        if pending < self._pending:
            self._pending, self._due = pending, min(now + self._timeout, self._limit)
        return now > self._due


def _skip_exit_handlers() -> None:
    """OpenSSL takes itself apart in C's exit(), which would crash a thread that is still inside it.
    Handlers run last to first, so these flush C's streams and end the process with its status."""
    libc = ctypes.CDLL(None)
    libc.on_exit(libc["_exit"], None)
    libc["__cxa_atexit"](libc.fflush, None, None)


class Link:
    """Opens and closes a tier on a thread of its own, which no caller waits long for."""

    def __init__(
        self,
        options: Options,
        open_store: Callable[[], Store | None],
        timeout: float,
        logger: logging.Logger,
    ) -> None:
        self.tier: Tier | None = None  # until it is open
        self._timeout, self._logger = timeout, logger
        self._passing = _OUTAGES + _UNWRITTEN if options.tier_is_read_only else _OUTAGES
        self._first_try: Future[None] = Future()
        self._closing = threading.Event()
        self._thread = threading.Thread(
            target=self._run, args=(options, open_store), name="flashstore-tier", daemon=True
        )
        # Unlike atexit's, it runs after an engine's own, which may have pages to flush.
        self._exit_hook = weakref.finalize(self, self._close_at_exit)
        self._thread.start()

    def wait_until_open(self) -> None:
        """Raises only for what will not pass, such as a bad setting or a missing key."""
        seconds = START_TIMEOUTS * self._timeout
        if not wait([self._first_try], seconds).done:
            self._warn(f"it has not opened in {seconds:g} s")
        elif error := self._first_try.exception():
            self._closing.set()
            raise error

    def close(self, timeout: float) -> None:
        """Close its requests first. What the storage still has to answer ends in the background."""
        self._closing.set()
        self._thread.join(max(timeout, 0))

    def _close_at_exit(self) -> None:
        self.close(0.1 if self._closing.is_set() else self._timeout)
        if self._thread.is_alive():
            _skip_exit_handlers()

    def _warn(self, cause: str) -> None:
        self._logger.warning("flashstore: going on without the KV tier until it opens: %s", cause)

    def _run(self, options: Options, open_store: Callable[[], Store | None]) -> None:
        told = None
        while not (self.tier or self._closing.is_set()):
            try:
                self._open(options, open_store())
            except Exception as error:
                is_refusal = not self._first_try.done() and not isinstance(error, self._passing)
                if not is_refusal and told is not type(error):
                    self._warn(str(error))
                    told = type(error)
                if is_refusal:
                    self._first_try.set_exception(error)
                elif not self._first_try.done():
                    self._first_try.set_result(None)
                self._closing.wait(self._timeout)
        if told and self.tier:
            self._logger.info("flashstore: the KV tier is open")
        if not self._first_try.done():
            self._first_try.set_result(None)
        self._closing.wait()
        tier, self.tier = self.tier, None
        if tier:
            tier.close()
        self._exit_hook.detach()

    def _open(self, options: Options, store: Store | None) -> None:
        try:
            tier = Tier(replace(options, store=store))
        finally:
            if store:
                store.close()  # the tier holds it
        tier._finalizer.atexit = False  # that would wait for the storage without a limit
        self.tier = tier
