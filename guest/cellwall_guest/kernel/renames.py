"""Lets `os.rename` and `os.replace` cross the sandbox's mounts, as if it had one disk.

Programs write a file in /tmp and then move it into place, which works wherever /tmp and the notebook share
a disk. Every Python in the sandbox imports this as it starts, so the moving itself is in `moving`.
"""

import errno
import os

TYPE_CHECKING = False  # Importing `typing` would slow every start.
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


class _Rename:
    """Not a function: like the built-in that it replaces, it must not become a method inside a class."""

    def __init__(self, stock: "Callable[..., None]") -> None:
        self.__wrapped__ = stock
        self.__name__ = self.__qualname__ = stock.__name__
        self.__doc__, self.__module__ = stock.__doc__, "os"

    def __reduce__(self) -> str:
        return self.__name__

    def __call__(
        self, src: "Any", dst: "Any", *, src_dir_fd: int | None = None, dst_dir_fd: int | None = None
    ) -> None:
        __tracebackhide__ = True
        try:
            return self.__wrapped__(src, dst, src_dir_fd=src_dir_fd, dst_dir_fd=dst_dir_fd)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
        from cellwall_guest.kernel.moving import move

        try:
            move(_whole(src, src_dir_fd), _whole(dst, dst_dir_fd))
        except OSError as error:
            raise OSError(error.errno, error.strerror, os.fspath(src), None, os.fspath(dst)) from None


def _whole(path: "Any", folder: int | None) -> str:
    start = "" if folder is None else f"/proc/self/fd/{folder}"
    above, name = os.path.split(os.path.join(start, os.fsdecode(path)).rstrip("/"))
    return os.path.join(os.path.realpath(above), name)


def install() -> None:
    for name in ("rename", "replace"):
        if not isinstance(stock := getattr(os, name), _Rename):
            setattr(os, name, crossing := _Rename(stock))
            if stock in os.supports_dir_fd:
                os.supports_dir_fd.add(crossing)
