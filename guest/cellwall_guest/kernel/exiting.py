"""Ends the interpreter as soon as nothing of the notebook's is left to flush.

After the `atexit` hooks, Python empties its modules, the last imported first. The template's come last, and
take most of the time. A marker between them and the notebook's ends the process there, unless an object that
the notebook made still has a finaliser to run.

Compiled libraries have exit handlers too, with which HDF5, say, finishes its files. They are passed over if
the notebook has loaded no library and has left no file open.
"""

import ctypes
import gc
import io
import os
import sys
from contextlib import suppress
from types import CoroutineType, ModuleType

from cellwall_guest.protocol import paths

_MARKS = [f"{paths.HELD_PLACE}/{name}".encode() for name in paths.HELD_MARKS]
# ipykernel's own, which it makes as it serves requests.
_OF_THE_KERNEL = ("zmq.", "asyncio.", "_asyncio")


class _Marker:
    def __init__(self) -> None:
        self.is_armed = False
        self.files: set[bytes] = set()
        libc = ctypes.CDLL(None)
        self._flush, self._exit = libc.fflush, libc.exit

    def __del__(self) -> None:
        if self.is_armed:
            gc.collect()
            if not any(map(_has_work_left, set(map(type, gc.get_objects())))):
                self._flush(None)
                (os._exit if _files_in_use() <= self.files else self._exit)(0)


def _has_work_left(kind: type) -> bool:
    is_ours = kind in (_Marker, CoroutineType) or str(kind.__module__).startswith(_OF_THE_KERNEL)
    return hasattr(kind, "__del__") and not is_ours


def _files_in_use() -> set[bytes]:
    """The paths of those that are mapped or open."""
    # The builtin `open` is gone by the time that the marker asks.
    with io.FileIO("/proc/self/maps") as maps:
        places = {line.split(maxsplit=5)[-1] for line in maps.readall().splitlines()}
    for number in os.listdir(b"/proc/self/fd"):
        with suppress(FileNotFoundError):  # The listing's own.
            places.add(os.readlink(b"/proc/self/fd/" + number))
    return {each for each in places if each.startswith(b"/") and each not in _MARKS}


_holder = ModuleType(f"{__name__}.marker")
vars(_holder)["marker"] = _Marker()


def mark_the_loaded() -> None:
    """Modules that are imported from now on are the notebook's."""
    sys.modules.pop(_holder.__name__, None)
    sys.modules[_holder.__name__] = _holder
    _holder.marker.files = _files_in_use()


def arm() -> None:
    """The kernel has stopped in good order, so its exit status is known."""
    _holder.marker.is_armed = True
