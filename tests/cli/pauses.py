"""Holding the program still at a known point, so that no test depends on timing."""

import contextlib
import fcntl
import os
import pty
import signal
import termios

import pytest
from program import start, wait_until


@contextlib.contextmanager
def paused_opening(path, *arguments):
    """Starts the program. A lease holds it in its open() of `path` until the block ends."""
    previous = signal.signal(signal.SIGIO, signal.SIG_IGN)
    descriptor = os.open(path, os.O_RDONLY)
    try:
        try:
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        except OSError as error:
            pytest.skip(f"this file system grants no leases: {error}")
        process = start(*arguments)
        wait_until(lambda: fcntl.fcntl(descriptor, fcntl.F_GETLEASE) != fcntl.F_WRLCK, process)
        yield process
    finally:
        os.close(descriptor)
        signal.signal(signal.SIGIO, previous)


class Terminal:
    """A pseudo-terminal. While it is stopped, a program waits when it draws its progress bar."""

    def __init__(self):
        self.screen, self.device = pty.openpty()

    def stop(self):
        termios.tcflow(self.device, termios.TCOOFF)

    def read_to_end(self):
        """Lets output flow, and returns all of it once the programs on the terminal have ended."""
        termios.tcflow(self.device, termios.TCOON)
        os.close(self.device)
        output = b""
        with contextlib.suppress(OSError):
            while chunk := os.read(self.screen, 65536):
                output += chunk
        os.close(self.screen)
        return output.decode()
