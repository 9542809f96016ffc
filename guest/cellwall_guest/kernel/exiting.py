"""Ends the interpreter as soon as nothing of the notebook's is left to flush.

After the `atexit` hooks, Python empties its modules, the last imported first. The template's come last, and
take most of the time. A marker between them and the notebook's ends the process there, unless an object that
the notebook made still has a finaliser to run.
"""

import ctypes
import gc
import sys
from types import CoroutineType, ModuleType

# ipykernel's own, which it makes as it serves requests.
_OF_THE_KERNEL = ("zmq.", "asyncio.", "_asyncio")


class _Marker:
    def __init__(self) -> None:
        self.is_armed = False
        # The C library's, which flushes its streams and runs the handlers of libraries such as HDF5.
        self._exit = ctypes.CDLL(None).exit

    def __del__(self) -> None:
        if self.is_armed:
            gc.collect()
            if not any(map(_has_work_left, set(map(type, gc.get_objects())))):
                self._exit(0)


def _has_work_left(kind: type) -> bool:
    is_ours = kind in (_Marker, CoroutineType) or str(kind.__module__).startswith(_OF_THE_KERNEL)
    return hasattr(kind, "__del__") and not is_ours


_holder = ModuleType(f"{__name__}.marker")
vars(_holder)["marker"] = _Marker()


def mark_the_loaded() -> None:
    """Modules that are imported from now on are the notebook's."""
    sys.modules.pop(_holder.__name__, None)
    sys.modules[_holder.__name__] = _holder


def arm() -> None:
    """The kernel has stopped in good order, so its exit status is known."""
    _holder.marker.is_armed = True
