"""The only code that writes a guest's file where the user keeps files."""

import hashlib
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from io import BufferedReader
from pathlib import Path
from typing import BinaryIO, Protocol


class Artifacts(Protocol):
    def copy(self, sha256: str, target: BinaryIO) -> None:
        """Write the contents, and raise afterwards unless they had that digest."""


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


def _open_regular(folder: int, name: str) -> BufferedReader:
    if not stat.S_ISREG(os.lstat(name, dir_fd=folder).st_mode):
        raise TakenError("a link or a folder has that name")
    return open(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb")


def _digest_at(folder: int, name: str) -> str | None:
    with suppress(FileNotFoundError), _open_regular(folder, name) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
    return None


def export_artifact(
    store: Artifacts, sha256: str, root: Path, path: str, may_replace: Callable[[str], bool]
) -> bool:
    """Put an artifact at `path` below `root` in one step, after checking its digest.

    `may_replace` is asked about the digest of a file that is already there. Gives False if a file
    that may not be replaced has these very bytes. Raises TakenError, OSError or SandboxError.
    """
    with _folder_of(root, path) as (folder, name), _draft(store, sha256, folder) as draft:
        if _take_free_name(folder, draft, name):
            return True
        present = _digest_at(folder, name)
        if present == sha256:
            return may_replace(present)
        if present is not None and not may_replace(present):
            raise TakenError("a file of yours has that name")
        os.rename(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
        return True


def replace_keeping(
    store: Artifacts, sha256: str, root: Path, path: str, keep: Callable[[BinaryIO], None]
) -> None:
    """Put an artifact at `path` in one step. A different file that is there is first given to `keep`.

    `keep` may refuse with TakenError. So does this, if the file is edited while it is being kept.
    """
    with _folder_of(root, path) as (folder, name):
        if _digest_at(folder, name) == sha256:
            return
        with _draft(store, sha256, folder, durable=True) as draft:
            if _take_free_name(folder, draft, name):
                return
            with suppress(FileNotFoundError), _open_regular(folder, name) as old:
                before = os.fstat(old.fileno())
                keep(old)
                # Never a program: the guest chose the contents.
                os.chmod(draft, before.st_mode & 0o666, dir_fd=folder)
                if _version(os.lstat(name, dir_fd=folder)) != _version(before):
                    raise TakenError("it was edited on the host meanwhile")
            os.rename(draft, name, src_dir_fd=folder, dst_dir_fd=folder)


def _version(status: os.stat_result) -> tuple[int, int, int]:
    return status.st_ino, status.st_size, status.st_mtime_ns


@contextmanager
def _draft(store: Artifacts, sha256: str, folder: int, *, durable: bool = False) -> Iterator[str]:
    name = f".cellwall-{os.urandom(4).hex()}"
    try:
        with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=folder), "wb") as file:
            store.copy(sha256, file)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        yield name
    finally:
        with suppress(FileNotFoundError):
            os.unlink(name, dir_fd=folder)


def _take_free_name(folder: int, draft: str, name: str) -> bool:
    """False if the name is taken, or this file system has no hard links."""
    with suppress(OSError):
        os.link(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
        return True
    return False
