"""In a run that is recorded for reuse, keeps Python's own looks at a folder from counting as inputs.

Without this, every new file would end the reuse, since imports list the working folder; and so would a cell's
own output, since gVisor looks for a name before it writes it. See `protocol.intents`.
"""

import importlib
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib.machinery import FileFinder
from types import FrameType
from typing import Any

from cellwall_guest.kernel import missing_paths
from cellwall_guest.kernel.callers import INSTALLED
from cellwall_guest.kernel.preload.first_import import first_imports
from cellwall_guest.protocol import intents, paths

# These look for a name only so as to write it. With `exist_ok=False` they do depend on its absence.
_WRITERS = {
    ("os", "makedirs"),
    ("pathlib", "mkdir"),
    ("shutil", "copy"),
    ("shutil", "copy2"),
    ("shutil", "copyfile"),
    ("shutil", "move"),
    ("PIL", "save"),
    ("pandas", "_get_path_or_handle"),
}
_GO_BETWEENS = ("cellwall_guest", "genericpath", "pathlib", "shutil")


def _look_for(folder: str, name: str) -> bool:
    return os.access(os.path.join(folder, name), os.F_OK, follow_symlinks=False)


def _say_making(path: object, *, with_parents: bool = False) -> None:
    if isinstance(path, str | bytes | os.PathLike):
        with suppress(ValueError, TypeError):
            folder, name = os.path.split(os.fsdecode(path).rstrip("/"))
            if with_parents and name and folder:
                _say_making(folder, with_parents=True)
            _look_for(folder, intents.to_make(name))


def _before_look(path: object) -> None:
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        package, function = str(frame.f_globals.get("__name__")).partition(".")[0], frame.f_code.co_name
        if (package, function) in _WRITERS:
            makes_folder = function in ("makedirs", "mkdir")
            if not makes_folder or frame.f_locals.get("exist_ok"):
                _say_making(path, with_parents=makes_folder)
            return
        frame = frame.f_back if package in _GO_BETWEENS else None


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open":
        if arguments[2] & os.O_TRUNC and not arguments[2] & os.O_EXCL:
            _say_making(arguments[0])
    elif event == "os.rename":
        _say_making(arguments[1])
    elif event == "os.mkdir":
        _before_look(arguments[0])
    elif event == "os.listdir" and _is_seeking_packages(sys._getframe(1)):
        _look_for(os.fsdecode(arguments[0] or "."), intents.SEEK_PACKAGES)


def _is_seeking_packages(frame: FrameType | None) -> bool:
    while frame is not None and frame.f_globals is vars(missing_paths):
        frame = frame.f_back
    module = frame.f_globals.get("__name__") if frame and frame.f_code.co_name == "children" else None
    return module in ("importlib.metadata", "importlib_metadata")


class _Names:
    """Stands for a folder's listing, and looks for each name that it is asked about."""

    def __init__(self, folder: str) -> None:
        self._folder = folder

    def __contains__(self, name: str) -> bool:
        try:
            return "/" not in name and _look_for(self._folder, name)
        except ValueError:
            return False


def _looking(stock: Callable[[Any], None]) -> Callable[[Any], None]:
    def fill_cache(finder: Any) -> None:
        if finder.path.startswith((*INSTALLED, paths.PROGRAM, paths.PACKAGES)):
            stock(finder)
        else:
            finder._path_cache = _Names(finder.path)

    return fill_cache


def install() -> None:
    if missing_paths.before_look is _before_look:
        return
    missing_paths.before_look = _before_look
    first_imports.may_list = False
    finder: Any = FileFinder
    if hasattr(finder, "_fill_cache"):
        finder._fill_cache = _looking(finder._fill_cache)
        importlib.invalidate_caches()
    sys.addaudithook(_hear)
