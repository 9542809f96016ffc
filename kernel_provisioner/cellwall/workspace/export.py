"""The only code that writes a guest's file where the user keeps files."""

import hashlib
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cellwall.store.artifacts import Artifacts


class TakenError(Exception):
    """Something of the user's is in the way. The message says what."""


@contextmanager
def _folder_of(root: Path, path: str) -> Iterator[tuple[int, str]]:
    """Make and open the folders on the way to `path`, following no link below `root`."""
    *folders, name = path.split("/")
    fd = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for folder in folders:
            with suppress(FileExistsError):
                os.mkdir(folder, dir_fd=fd)
            try:
                below = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=fd)
            except NotADirectoryError:
                raise TakenError(f"{folder!r} is a link or a file") from None
            os.close(fd)
            fd = below
        yield fd, name
    finally:
        os.close(fd)


def _digest_at(folder: int, name: str) -> str | None:
    try:
        status = os.lstat(name, dir_fd=folder)
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(status.st_mode):
        raise TakenError("a link or a folder has that name")
    with open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def export_artifact(
    store: Artifacts, sha256: str, root: Path, path: str, may_replace: Callable[[str], bool]
) -> bool:
    """Put an artifact at `path` below `root` in one step, after checking its digest.

    `may_replace` is asked about the digest of a file that is already there. Gives False if a file
    that may not be replaced has these very bytes. Raises TakenError, OSError or SandboxError.
    """
    with _folder_of(root, path) as (folder, name):
        temporary = f".cellwall-{os.urandom(4).hex()}"
        try:
            with open(
                os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=folder), "wb"
            ) as file:
                store.copy(sha256, file)
            with suppress(OSError):  # The name is taken, or this file system has no hard links.
                os.link(temporary, name, src_dir_fd=folder, dst_dir_fd=folder)
                return True
            present = _digest_at(folder, name)
            if present == sha256:
                return may_replace(present)
            if present is not None and not may_replace(present):
                raise TakenError("a file of yours has that name")
            os.rename(temporary, name, src_dir_fd=folder, dst_dir_fd=folder)
            return True
        finally:
            with suppress(FileNotFoundError):
                os.unlink(temporary, dir_fd=folder)
