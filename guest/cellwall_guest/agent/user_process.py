"""Turns a child of the agent into a process of the kernel's user."""

import os
import signal
from collections.abc import Callable, Collection
from contextlib import suppress


def leave_agent(keep: Collection[int], enter: Callable[[], None]) -> None:
    # First, so that the user never has a process that holds the agent's descriptors.
    signal.set_wakeup_fd(-1)
    for fd in map(int, os.listdir("/proc/self/fd")):
        with suppress(OSError):
            if fd not in keep:
                os.close(fd)
    os.setsid()
    enter()
