"""How busy the machine is at this moment."""

import os
from contextlib import suppress


def tasks_per_core() -> float:
    """Of the threads that run or wait to, besides the caller. 0 where Linux does not say."""
    with suppress(OSError, ValueError, IndexError), open("/proc/loadavg", "rb", buffering=0) as file:
        return max(0, int(file.read(256).split()[3].partition(b"/")[0]) - 1) / (os.cpu_count() or 1)
    return 0
