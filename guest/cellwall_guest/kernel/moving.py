"""Moves a file or a folder to another mount, so that it appears there whole or not at all."""

import errno
import os
import posix
import shutil
import stat
from contextlib import suppress

from cellwall_guest.kernel.holding import reopen
from cellwall_guest.protocol import paths

_Identity = tuple[int, int]


def _failure(code: int) -> OSError:
    return OSError(code, os.strerror(code))


def move(source: str, target: str) -> None:
    """Both paths are absolute, with no link before their last parts. A failure leaves both as they were."""
    os.lstat(source)
    if (os.path.isdir(source) and os.path.ismount(source)) or os.path.basename(source) in (".", ".."):
        raise _failure(errno.EBUSY)
    if target.startswith(source + "/"):
        raise _failure(errno.EINVAL)
    if not os.access(folder := os.path.dirname(source), os.W_OK):
        raise _failure(errno.EROFS if os.statvfs(folder).f_flag & os.ST_RDONLY else errno.EACCES)
    if os.path.lexists(target) and os.path.samestat(os.lstat(source), os.lstat(target)):
        return  # One file, seen through two mounts.
    arriving = os.path.join(os.path.dirname(target), paths.UPLOAD_PREFIX + os.urandom(8).hex())
    copied: dict[_Identity, str] = {}
    try:
        _copy(source, arriving, copied)
        posix.replace(arriving, target)
    except BaseException:
        with suppress(OSError):
            _remove(arriving)
        raise
    _reopen({identity: target + path.removeprefix(arriving) for identity, path in copied.items()})
    _remove(source)


def _copy(source: str, target: str, copied: dict[_Identity, str]) -> None:
    status = os.lstat(source)
    if stat.S_ISDIR(status.st_mode):
        os.mkdir(target)
        for name in os.listdir(source):
            _copy(f"{source}/{name}", f"{target}/{name}", copied)
    elif stat.S_ISLNK(status.st_mode):
        os.symlink(os.readlink(source), target)
        return
    elif stat.S_ISREG(status.st_mode):
        shutil.copyfile(source, target)
        copied[status.st_dev, status.st_ino] = target
    else:
        raise _failure(errno.EXDEV)
    os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))
    os.chmod(target, stat.S_IMODE(status.st_mode))


def _remove(path: str) -> None:
    if stat.S_ISDIR(os.lstat(path).st_mode):
        os.chmod(path, 0o700)
        for name in os.listdir(path):
            _remove(f"{path}/{name}")
        os.rmdir(path)
    else:
        os.unlink(path)


def _reopen(moved: dict[_Identity, str]) -> None:
    """A file may be moved while it is open, even with writes in its buffer. They must reach the copy."""
    for fd in map(int, os.listdir("/proc/self/fd")):
        with suppress(OSError):  # The listing's own descriptor is among them, and is closed by now.
            status = os.fstat(fd)
            if path := moved.get((status.st_dev, status.st_ino)):
                reopen(fd, path)
