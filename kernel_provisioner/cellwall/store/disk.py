"""Locks, atomic writes and versioned records: what keeps the store whole when a process is killed."""

import errno
import fcntl
import json
import os
import shutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from cellwall.store.home import Home


class NewerFormatError(ValueError):
    """A record was written by a later release."""


class Record(dict[str, Any]):
    """A stored record's fields, with the format that they were written in."""

    def __init__(self, fields: Mapping[str, Any], version: int) -> None:
        super().__init__(fields)
        self.format = version


def try_lock(path: Path, *, shared: bool = False, wait: bool = False) -> int | None:
    """Lock a file or folder, and give the descriptor that holds the lock; None if another holds it.

    The lock ends with the process, so it also tells the living from the dead.
    """
    flags = os.O_RDONLY if path.is_dir() else os.O_RDWR | os.O_CREAT
    fd = os.open(path, flags, 0o600)
    try:
        fcntl.flock(fd, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
    except BlockingIOError:
        os.close(fd)
        return None
    return fd


@contextmanager
def locked(path: Path, *, shared: bool = False) -> Iterator[None]:
    fd = try_lock(path, shared=shared, wait=True)
    assert fd is not None
    try:
        yield
    finally:
        os.close(fd)


@contextmanager
def partial_folder(home: Home) -> Iterator[Path]:
    """A private folder to build in. Rename it, or things in it, into place; what remains is removed.

    It is locked while in use, so that clean-up can recognise one that a killed process left.
    """
    folder = home.partial / os.urandom(8).hex()
    with locked(home.locks / "partial", shared=True):
        folder.mkdir(mode=0o700)
        fd = try_lock(folder, shared=True, wait=True)
    assert fd is not None
    try:
        yield folder
    finally:
        remove_tree(folder)
        os.close(fd)


def remove_abandoned_partials(home: Home) -> None:
    with locked(home.locks / "partial"):
        folders = list(home.partial.iterdir())
    for folder in folders:
        with suppress(FileNotFoundError):
            if is_abandoned(folder):
                remove_tree(folder)


def is_abandoned(folder: Path) -> bool:
    """Whether no live process holds a lock on this folder."""
    fd = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    finally:
        os.close(fd)
    return True


def remove_tree(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)


def set_aside(home: Home, folder: Path) -> Path:
    """Take a stored folder out of every reader's sight, and give the path that `remove_tree` should free.

    This must work on a full disk, so it makes nothing, and removes the folder where it lies if it has to.
    """
    aside = home.partial / os.urandom(8).hex()
    try:
        folder.rename(aside)
    except FileNotFoundError:
        pass
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        # Readers go by a folder's records, so those go first.
        for record in folder.glob("*.json"):
            record.unlink(missing_ok=True)
        remove_tree(folder)
    return aside


def discard(home: Home, folder: Path) -> None:
    remove_tree(set_aside(home, folder))


def read_within(root: Path, path: Path) -> str:
    """A text file of a hostile folder's. It is empty if it is none, is too large, or leads out of `root`."""
    with suppress(OSError, ValueError, RuntimeError):
        real = path.resolve()
        if real.is_relative_to(root.resolve()) and real.is_file() and real.stat().st_size <= 64 << 20:
            return real.read_text("utf-8-sig", errors="replace")
    return ""


def sync_path(path: Path) -> None:
    fd = os.open(path, os.O_RDONLY)
    try:
        os.fsync(fd)
    finally:
        os.close(fd)


def rename_durably(source: Path, target: Path) -> None:
    """The new name outlasts a power cut. The caller has synced what it leads to."""
    source.replace(target)
    sync_path(target.parent)


def write_record(path: Path, version: int, fields: Mapping[str, Any], *, durable: bool = True) -> None:
    """Replace a JSON file in one step. `durable` also makes it outlast a power cut."""
    temporary = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    try:
        with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
            file.write(json.dumps({"format": version, **fields}))
            if durable:
                file.flush()
                os.fsync(file.fileno())
        temporary.replace(path)
        if durable:
            sync_path(path.parent)
    except BaseException:
        temporary.unlink(missing_ok=True)
        raise


def read_record(path: Path, newest: int) -> Record:
    """Read what `write_record` wrote. Raises OSError, NewerFormatError, or ValueError if it is damaged."""
    record = json.loads(path.read_bytes())
    if not isinstance(record, dict) or not isinstance(record.get("format"), int):
        raise ValueError(f"{path.name} has no format version")
    if (found := record.pop("format")) > newest:
        raise NewerFormatError(f"{path.name} has format {found}, and this release reads up to {newest}")
    return Record(record, found)


@contextmanager
def runtimes_locked(home: Home) -> Iterator[None]:
    """Hold this to add, choose or remove a runtime. A new one is pinned by nothing until it is chosen."""
    with locked(home.common.locks / "runtimes"):
        yield


def copy_between(source: int, target: int, start: int = 0, end: int = sys.maxsize) -> None:
    """From one open file to the same places in another."""
    os.lseek(target, start, os.SEEK_SET)
    while start < end and (count := os.sendfile(target, source, start, min(end - start, 1 << 30))):
        start += count
