"""Pseudo-terminals for commands."""

import fcntl
import os
import signal
import struct
import termios
from contextlib import suppress

from cellwall_guest.agent.processes import living

END_OF_INPUT = b"\x04"


def _size(size: tuple[int, int]) -> bytes:
    return struct.pack("HHHH", *size, 0, 0)


def open_terminal(size: tuple[int, int]) -> tuple[int, int]:
    """The agent's end, and the command's."""
    ours, theirs = os.openpty()
    fcntl.ioctl(ours, termios.TIOCSWINSZ, _size(size))
    with suppress(OSError):
        os.fchmod(theirs, 0o666)  # Whoever the command's user is, it may open its terminal by name.
    return ours, theirs


def take_control() -> None:
    """In the command's process, so that Ctrl-C and job control work."""
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)


def resize(ours: int, session: int, size: tuple[int, int]) -> None:
    fcntl.ioctl(ours, termios.TIOCSWINSZ, _size(size))
    # The runsc of 2024 tells no program of it.
    for pid, kin in living().items():
        with suppress(ProcessLookupError):
            if kin.session == session:
                os.kill(pid, signal.SIGWINCH)
