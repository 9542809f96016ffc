"""Asks for a path that Python's file functions do not find, where the host cannot see that look-up itself.

That is outside the project, and in it if files are carried. Outside, libraries look in many places of their
own accord, so only what the notebook's or the project's code names counts.
"""

import builtins
import io
import os
import posix
import sys

from cellwall_guest.kernel.ask_line import ask
from cellwall_guest.protocol import paths

TYPE_CHECKING = False  # Importing `typing` would slow every start.
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_SYSTEMS = ("/usr/", "/etc/", "/proc/", "/sys/", "/dev/", "/lib", "/bin/", "/sbin/", "/run/cellwall/")
# They open only what they are told to.
_READERS = {
    *("os", "posixpath", "genericpath", "pathlib", "glob", "shutil", "codecs", "gzip", "bz2", "lzma"),
    *("zipfile", "tarfile", "fileinput", "configparser", "xml", "wave", "contextlib", "concurrent"),
    "IPython",
    *("pandas", "numpy", "scipy", "polars", "pyarrow", "fsspec", "xarray", "h5py", "zarr", "geopandas"),
    *("PIL", "imageio", "skimage", "torch", "torchvision", "joblib", "openpyxl", "soundfile", "librosa"),
}
_stock_open = io.open
layout: "dict[str, Any]" = {}  # The project's path, the notebook's folder, and whether the host serves them.
before_look: "Callable[[object], None] | None" = None  # Told each path that is about to be looked at.


def _layout() -> "dict[str, Any]":
    if not layout:
        import json

        with _stock_open(paths.ASKING) as file:
            layout.update(json.load(file))
    return layout


def _whole(path: object) -> str | None:
    if not isinstance(path, (str, bytes, os.PathLike)):
        return None
    whole = os.path.join(posix.getcwd(), name) if not (name := os.fsdecode(path)).startswith("/") else name
    if f"{whole}/".startswith(f"{paths.WORKSPACE}/"):
        whole = _layout()["folder"] + whole.removeprefix(paths.WORKSPACE)
    return os.path.normpath(whole)


def _ask(what: str, whole: str) -> bool:
    folder = posix.getcwd()
    if (is_given := bool(ask(what, whole))) and not _layout()["is_served"]:
        posix.chdir(folder)  # Showing the project may have put another mount in its place.
    return is_given


def _is_given(path: object) -> bool:
    if (whole := _whole(path)) is None or whole.startswith(_SYSTEMS):
        return False
    if f"{whole}/".startswith(f"{_layout()['project']}/"):
        return not layout["is_served"] and _ask("path", whole)
    from cellwall_guest.kernel.callers import is_own_code

    may_be_the_hosts = not paths.HAS_IMAGE and "/." not in whole
    return may_be_the_hosts and is_own_code(sys._getframe(), _READERS) and _ask("path", whole)


def _before_listing(path: object) -> None:
    """A folder on the way to the notebook's is there, and may yet lack most of what it holds."""
    if not _layout()["is_served"] and (whole := _whole(path)) and layout["folder"].startswith(f"{whole}/"):
        _ask("listing", whole)


class _Asking:
    """Not a function: like the built-in that it replaces, it must not become a method inside a class."""

    def __init__(self, stock: "Callable[..., Any]", module: str) -> None:
        self.__wrapped__ = stock
        self.__name__ = self.__qualname__ = stock.__name__
        self.__doc__, self.__module__ = stock.__doc__, module
        self._lists = stock.__name__ in ("listdir", "scandir")

    def __reduce__(self) -> str:
        return self.__name__

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __call__(self, *given: "Any", **named: "Any") -> "Any":
        __tracebackhide__ = True
        if self._lists:
            _quietly(_before_listing, given[0] if given else named.get("path", "."))
        elif before_look is not None and given:
            before_look(given[0])
        for may_ask in (named.get("dir_fd") is None, False):
            try:
                return self.__wrapped__(*given, **named)
            except BaseException as error:
                if not (
                    may_ask and isinstance(error, FileNotFoundError) and _quietly(_is_given, error.filename)
                ):
                    # The traceback is as the built-in leaves it.
                    error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next
                    raise
        return None


def _quietly(work: "Callable[[object], bool | None]", path: object) -> bool:
    """The working directory may be gone, and the interpreter may be ending."""
    try:
        return bool(work(path))
    except (OSError, ValueError, ImportError):
        return False


def install() -> None:
    if isinstance(io.open, _Asking):
        return
    for name in ("stat", "lstat", "listdir", "scandir", "chdir"):
        setattr(os, name, asking := _Asking(stock := getattr(os, name), "os"))
        for able in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            if stock in able:
                able.add(asking)
    holders: dict[Any, str] = {io: "open", builtins: "open"}
    holders[sys.modules.get("IPython.core.interactiveshell")] = "io_open"
    opening = _Asking(io.open, "io")
    for holder, name in holders.items():
        if getattr(holder, name, None) is opening.__wrapped__:
            setattr(holder, name, opening)
