"""The only code that writes where the user keeps files: for grants, saves, exports and reverts alike.

What it is given happens whole or not at all, also if the process is killed. It follows no link, and
replaces a file only if that is still the one that the caller expects. `store/changes/` has its journal.

Files are not forced to the disk, so after a power cut they are as safe as any program's recent writes.
"""

import errno
import os
import shutil
import stat
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

from cellwall.store.changes.applications import (
    STAGING_PREFIX,
    Application,
    Folders,
    Journal,
    Swap,
    new_journal,
)
from cellwall.store.changes.log import FILE, FOLDER, GONE, LINK
from cellwall.store.disk import copy_between
from cellwall.store.home import Home
from cellwall.store.stamps import Stamp, is_unedited, stamp_from, stamp_of

EDITED = "it was edited on the host meanwhile"
TAKEN = "a file of yours has that name"


class TakenError(Exception):
    """Something is in the way at `path`, or with no path, of everything. The message says what."""

    def __init__(self, why: str, path: str = "") -> None:
        super().__init__(why)
        self.path = path


@dataclass
class Put:
    """What one path is to become."""

    path: str
    kind: str
    expected: Stamp | None
    contents: str | Callable[[BinaryIO], None] = (
        ""  # A file to copy, a function that writes one, or a target.
    )
    mode: int | None = None
    mtime: int | None = None
    may_link: bool = False  # Whether the file in `contents` may itself become the user's.
    is_in_place: bool = False  # `contents` begins with all of the user's file, so only the rest is added.
    kept_as: dict[str, Any] | None = None  # See `Swap`, also for the next.
    lives_on_at: str | None = None


def write(home: Home, application: Application, puts: Iterable[Put]) -> list[Swap]:
    """`application` has no swaps yet. Raises TakenError or OSError, with the user's files as they were."""
    with new_journal(home) as journal:
        try:
            with Folders(Path(application.root)) as folders:
                _Writing(journal, application, folders, puts).run_or_name_the_obstacle()
        except BaseException:
            with suppress(OSError):  # The journal then stays, for the next try.
                journal.settle()
            raise
        with suppress(OSError):
            application = journal.settle() or application
    return application.swaps


class _Writing:
    def __init__(
        self, journal: Journal, application: Application, folders: Folders, puts: Iterable[Put]
    ) -> None:
        self._journal = journal
        self._application = application
        self._folders = folders
        self._name = STAGING_PREFIX + os.urandom(4).hex()
        self._puts = {put.path: put for put in puts}
        self._stagings: dict[str, str] = {}  # By the folder that a path lies in.
        self._by_device: dict[int, str] = {}
        self._at = ""  # The path that is being worked on.

    def run_or_name_the_obstacle(self) -> None:
        try:
            self._run()
        except OSError as error:
            raise TakenError(error.strerror or str(error), self._at) from error

    def _run(self) -> None:
        application = self._application
        for path in list(self._puts):
            if self._puts[path].kind != GONE:
                self._at = path
                self._add_folders_above(path)
        puts = sorted(self._puts.values(), key=lambda put: put.path.split("/"))
        stagings = [self._staging_for(put.path.rpartition("/")[0]) for put in puts]
        application.stagings = sorted(set(stagings))
        self._at = ""
        self._journal.plan(application)
        for staging in application.stagings:
            self._at = puts[stagings.index(staging)].path
            folder, name = self._folders.holding(staging)
            os.mkdir(name, 0o700, dir_fd=folder)
        swaps = application.swaps = [self._stage(n, put, stagings[n]) for n, put in enumerate(puts)]
        self._at = ""
        self._journal.plan(application)
        for number in reversed(range(len(swaps))):
            if swaps[number].clears_its_place:
                self._clear(number, swaps[number])
        self._folders.forget()
        for number, put in enumerate(puts):
            self._place(number, put, swaps[number])
        for number, put in reversed(list(enumerate(puts))):
            self._finish(number, put)
        self._at = ""
        self._journal.done(application)

    def _add_folders_above(self, path: str) -> None:
        while (path := path.rpartition("/")[0]) and path not in self._puts and path not in self._stagings:
            try:
                self._folders.holding(f"{path}/any")
                self._staging_for(path)
            except FileNotFoundError:
                self._puts[path] = Put(path, FOLDER, None)
            except NotADirectoryError:
                if not self._is_replaced_above(path):
                    raise TakenError(f"{self._first_non_folder(path)!r} is a link or a file", path) from None
                self._puts[path] = Put(path, FOLDER, None)

    def _is_replaced_above(self, path: str) -> bool:
        while path := path.rpartition("/")[0]:
            if (put := self._puts.get(path)) and put.expected and not put.expected.is_folder:
                return True
        return False

    def _first_non_folder(self, path: str) -> str:
        while stamp := stamp_of(f"{self._application.root}/{path.rpartition('/')[0]}"):
            if stamp.is_folder or "/" not in path:
                break
            path = path.rpartition("/")[0]
        return path.rpartition("/")[2]

    def _staging_for(self, folder: str) -> str:
        """One for each file system, in a folder that is there before and after."""
        if folder not in self._stagings:
            put = self._puts.get(folder)
            if put is not None and not (put.kind == FOLDER and put.expected and put.expected.is_folder):
                self._stagings[folder] = self._staging_for(folder.rpartition("/")[0])
            else:
                device = os.fstat(self._folders.holding(f"{folder}/any".lstrip("/"))[0]).st_dev
                self._stagings[folder] = self._by_device.setdefault(device, os.path.join(folder, self._name))
        return self._stagings[folder]

    def _stage(self, number: int, put: Put, staging: str) -> Swap:
        self._at = put.path
        folder, name, after = self._folders.holding(f"{staging}/any")[0], f"new-{number}", None
        if put.is_in_place:
            assert put.expected is not None and isinstance(put.contents, str)
            after = put.expected._replace(size=os.stat(put.contents).st_size)
        elif put.kind == LINK:
            os.symlink(str(put.contents), name, dir_fd=folder)
        elif put.kind == FILE and not (put.may_link and _link(put, folder, name)):
            with open(
                os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=folder), "wb", 0
            ) as new:
                if callable(put.contents):
                    with open(new.fileno(), "wb", closefd=False) as buffered:
                        put.contents(buffered)
                else:
                    with open(put.contents, "rb", buffering=0) as source:
                        copy_between(source.fileno(), new.fileno())
                _set_mode_and_time(put, new.fileno())
        if put.kind in (FILE, LINK) and not put.is_in_place:
            after = stamp_of(name, folder)
        return Swap(
            put.path,
            put.kind,
            put.expected,
            after,
            staging,
            put.is_in_place,
            put.kept_as,
            "",
            put.lives_on_at,
        )

    def _clear(self, number: int, swap: Swap) -> None:
        self._at = swap.path
        folder, name = self._folders.holding(swap.path)
        if not is_unedited(stamp_of(name, folder), swap.before):
            raise TakenError(EDITED, swap.path)
        if swap.before and swap.before.is_folder:
            return os.rmdir(name, dir_fd=folder)
        os.rename(name, f"old-{number}", src_dir_fd=folder, dst_dir_fd=self._folders.at(swap.staging))
        return self._keep(number, swap)

    def _place(self, number: int, put: Put, swap: Swap) -> None:
        if put.kind == GONE:
            return None
        self._at = put.path
        folder, name = self._folders.holding(put.path)
        staging, new, old = self._folders.at(swap.staging), f"new-{number}", f"old-{number}"
        try:
            if put.kind == FOLDER:
                is_there = swap.before is not None and not swap.clears_its_place
                return None if is_there else os.mkdir(name, dir_fd=folder)
            if put.is_in_place:
                return self._change_in_place(number, put, folder, name)
            if swap.before is None or swap.clears_its_place:
                return _move_to_free_name(staging, new, folder, name)
        except FileExistsError:
            raise TakenError(TAKEN, put.path) from None
        if not is_unedited(stamp_of(name, folder), swap.before):
            raise TakenError(EDITED, put.path)
        try:  # So that the name is never missing.
            os.link(name, old, src_dir_fd=folder, dst_dir_fd=staging, follow_symlinks=False)
        except OSError:
            os.rename(name, old, src_dir_fd=folder, dst_dir_fd=staging)
        os.rename(new, name, src_dir_fd=staging, dst_dir_fd=folder)
        return self._keep(number, swap)

    def _keep(self, number: int, swap: Swap) -> None:
        """The old file is in the staging folder, where nobody edits it any more."""
        staging, old = self._folders.at(swap.staging), f"old-{number}"
        if not is_unedited(stamp_from(status := os.lstat(old, dir_fd=staging)), swap.before):
            raise TakenError(EDITED, swap.path)
        if stat.S_ISLNK(status.st_mode):
            self._application.swaps[number] = swap._replace(
                kept=os.readlink(old, dir_fd=staging), kept_as=None
            )
        elif swap.kept_as is not None:
            with suppress(OSError):
                if status.st_nlink == 1 and status.st_mode & stat.S_IRUSR:
                    return os.link(old, self._journal.kept(number), src_dir_fd=staging)
            shutil.copyfile(f"/proc/self/fd/{staging}/{old}", self._journal.kept(number))
        return None

    def _change_in_place(self, number: int, put: Put, folder: int, name: str) -> None:
        """So that a program which follows a log keeps its place, and a new mode costs no copy."""
        assert put.expected is not None and isinstance(put.contents, str)
        with open(put.contents, "rb", buffering=0) as source:
            has_grown = os.fstat(source.fileno()).st_size > put.expected.size
            flags = (os.O_RDWR if has_grown else os.O_RDONLY) | os.O_NOFOLLOW | os.O_NONBLOCK
            with open(os.open(name, flags, dir_fd=folder), "rb", buffering=0) as file:
                if not is_unedited(stamp_from(os.fstat(file.fileno())), put.expected):
                    raise TakenError(EDITED, put.path)
                if put.kept_as is not None:
                    shutil.copyfile(f"/proc/self/fd/{file.fileno()}", self._journal.kept(number))
                if has_grown:
                    copy_between(source.fileno(), file.fileno(), start=put.expected.size)
                _set_mode_and_time(put, file.fileno())

    def _finish(self, number: int, put: Put) -> None:
        """A folder's mode and time come last, since filling it needs the one and changes the other."""
        if put.kind == FOLDER or put.is_in_place:
            folder, name = self._folders.holding(put.path)
            if put.kind == FOLDER:
                _set_mode_and_time(put, f"/proc/self/fd/{self._folders.at(put.path)}")
            swaps = self._application.swaps
            swaps[number] = swaps[number]._replace(after=stamp_of(name, folder))


def _link(put: Put, folder: int, name: str) -> bool:
    try:
        os.link(str(put.contents), name, dst_dir_fd=folder)
    except OSError:
        return False
    _set_mode_and_time(put, f"/proc/self/fd/{folder}/{name}")
    return True


def _set_mode_and_time(put: Put, file: int | str) -> None:
    status = os.stat(file)
    if put.mode is not None and put.mode != status.st_mode & 0o777:
        os.chmod(file, put.mode | status.st_mode & (stat.S_ISGID if put.kind == FOLDER else 0))
    if put.mtime is not None and put.mtime != status.st_mtime_ns:
        os.utime(file, ns=(put.mtime, put.mtime))


def _move_to_free_name(staging: int, new: str, folder: int, name: str) -> None:
    try:
        os.link(new, name, src_dir_fd=staging, dst_dir_fd=folder, follow_symlinks=False)
    except OSError as error:
        if error.errno == errno.EEXIST or stamp_of(name, folder) is not None:
            raise FileExistsError from None
        os.rename(new, name, src_dir_fd=staging, dst_dir_fd=folder)  # This file system has no hard links.
