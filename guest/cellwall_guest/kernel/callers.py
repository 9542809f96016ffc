"""Tells the notebook's and the project's own code from that of libraries."""

import sys
import threading
import traceback
from collections.abc import Container
from types import FrameType
from typing import Any

from cellwall_guest.protocol import paths

INSTALLED = tuple(f"{each}/lib" for each in (sys.prefix, sys.base_prefix))
_NOT_OWN = (*INSTALLED, paths.PROGRAM, paths.PACKAGES, "<frozen ")


def is_own_code(frame: FrameType | None, go_betweens: Container[str]) -> bool:
    """Whether the call at `frame` is its own, or made for it by these packages and no others."""
    while frame is not None:
        package, file = str(frame.f_globals.get("__name__")).partition(".")[0], frame.f_code.co_filename
        if not file.startswith(_NOT_OWN) and "-packages/" not in file:
            return not file.startswith("<") or package == "__main__"
        if package not in go_betweens and package != "cellwall_guest":
            return False
        frame = frame.f_back
    return False


def line_of_cell(shell: Any) -> int | None:
    """The one that the main thread has reached."""
    frames = traceback.walk_stack(sys._current_frames()[threading.main_thread().ident or 0])
    own = [number for frame, number in frames if frame.f_globals is shell.user_global_ns]
    return own[-1] if own else None
