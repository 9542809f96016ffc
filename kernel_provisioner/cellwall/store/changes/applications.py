"""The journal of the one writer, and the record of what it has written to the user's files.

An *application* first puts its new files in a staging folder beside their places. It then swaps them in,
with each old file going to that folder. The journal is written before each of those stages, and `done.json`
after them. Whoever finds a journal whose process has gone finishes it if it is done, and else takes it back.
"""

import fcntl
import hashlib
import os
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

from cellwall.store.changes.log import FOLDER, GONE, Author
from cellwall.store.disk import locked, read_record, remove_tree, try_lock, write_record
from cellwall.store.home import Home
from cellwall.store.images import key_of
from cellwall.store.notebooks.artifacts import REPLACED, Artifact, Artifacts
from cellwall.store.stamps import Stamp, is_unedited, pinned_stamp, stamp_of, stored_stamp

FORMAT = 1
STAGING_PREFIX = ".cellwall-"
_WORKING, _PLAN, _DONE = "working", "plan.json", "done.json"


class Swap(NamedTuple):
    """What an application does at one path."""

    path: str
    kind: str
    before: Stamp | None
    after: Stamp | None = None
    staging: str = ""  # The folder that holds `new-N` and `old-N`, where N is its place in the plan.
    is_in_place: bool = False  # The file stays, and gets more lines, a mode or a time.
    kept_as: dict[str, Any] | None = None  # The fields of the artifact that the old file becomes.
    kept: str = ""  # That artifact's digest, or the old link's target.
    lives_on_at: str | None = None  # The path that has the old contents afterwards.

    @property
    def clears_its_place(self) -> bool:
        """Whether the old one must go before the new one can come."""
        return self.before is not None and (
            self.kind == GONE or self.before.is_folder != (self.kind == FOLDER)
        )


def _stored_swap(fields: Any) -> Swap:
    path, kind, before, after, *rest = fields
    return Swap(path, kind, stored_stamp(before), stored_stamp(after), *rest)


class Folders:
    """Opens folders beneath a root, through no link."""

    def __init__(self, root: Path) -> None:
        self._open = {"": os.open(root, os.O_RDONLY | os.O_DIRECTORY)}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.forget()
        os.close(self._open[""])

    def forget(self) -> None:
        for path in self._open.keys() - {""}:
            os.close(self._open.pop(path))

    def at(self, path: str) -> int:
        """It stays open until `forget`."""
        if (fd := self._open.get(path)) is None:
            above, _, name = path.rpartition("/")
            fd = os.open(name, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=self.at(above))
            self._open[path] = fd
        return fd

    def holding(self, path: str) -> tuple[int, str]:
        """A path's folder and its name. What was given out before may be closed by this."""
        if len(self._open) > 64:
            self.forget()
        above, _, name = path.rpartition("/")
        return self.at(above), name


@dataclass
class Application:
    root: str
    batch: str | None  # Those of one batch are reverted together. With none, it is not recorded.
    author: Author | None = None  # Of one of its changes.
    stagings: list[str] = field(default_factory=list)
    swaps: list[Swap] = field(default_factory=list)
    is_revertible: bool = True

    def store(self, path: Path) -> None:
        write_record(path, FORMAT, vars(self), durable=False)

    @classmethod
    def read(cls, path: Path) -> Self:
        fields = read_record(path, FORMAT)
        author = Author(*fields["author"]) if fields["author"] else None
        fields.update(author=author, swaps=list(map(_stored_swap, fields["swaps"])))
        return cls(**fields)


class Journal:
    def __init__(self, home: Home, folder: Path) -> None:
        self._home = home
        self._folder = folder

    def kept(self, number: int) -> Path:
        return self._folder / f"kept-{number}"

    def plan(self, application: Application) -> None:
        application.store(self._folder / _PLAN)

    def done(self, application: Application) -> None:
        application.store(self._folder / _DONE)

    def settle(self) -> Application | None:
        """Finish it or take it back. Gives it if it was done. Raises OSError, and can then be tried again."""
        is_done = (self._folder / _DONE).exists()
        try:
            application = Application.read(self._folder / (_DONE if is_done else _PLAN))
        except FileNotFoundError:
            remove_tree(self._folder)
            return None
        with suppress(FileNotFoundError), Folders(Path(application.root)) as folders:
            if not is_done:
                self._take_back(application, folders)
            for staging in application.stagings:
                with suppress(FileNotFoundError, NotADirectoryError):
                    folder, name = folders.holding(staging)
                    shutil.rmtree(name, dir_fd=folder)
        self._record(application, is_done)
        # In this order, or a kill here would leave a plan to take back, or a journal without its kept files.
        for name in (_PLAN, _DONE):
            (self._folder / name).unlink(missing_ok=True)
        remove_tree(self._folder)
        return application if is_done else None

    def _take_back(self, application: Application, folders: Folders) -> None:
        numbered = list(enumerate(application.swaps))
        for number, _ in numbered:
            self.kept(number).unlink(missing_ok=True)
        for _, swap in numbered:
            if swap.kind == FOLDER:
                with suppress(OSError):  # Its new mode may be one that lets nothing be removed.
                    was_there = swap.before is not None and swap.before.is_folder
                    mode = stat.S_IMODE(swap.before.mode) if swap.before and was_there else 0o700
                    os.chmod(f"/proc/self/fd/{folders.at(swap.path)}", mode)
        for _, swap in reversed(numbered):
            with suppress(FileNotFoundError, NotADirectoryError):
                _remove_new(swap, *folders.holding(swap.path))
        folders.forget()
        for number, swap in numbered:
            if swap.before is not None and not swap.is_in_place:
                self._put_old_back(number, swap, folders)

    def _put_old_back(self, number: int, swap: Swap, folders: Folders) -> None:
        assert swap.before is not None
        old = f"old-{number}"
        with suppress(FileNotFoundError, NotADirectoryError, FileExistsError):
            folder, name = folders.holding(swap.path)
            if swap.before.is_folder:
                os.mkdir(name, dir_fd=folder)
                return os.chmod(name, stat.S_IMODE(swap.before.mode), dir_fd=folder)
            now, aside = stamp_of(name, folder), stamp_of(old, staging := folders.at(swap.staging))
            if now is None or is_unedited(now, swap.after):
                os.rename(old, name, src_dir_fd=staging, dst_dir_fd=folder)
            elif aside and aside.is_file and aside.inode != now.inode:
                # The user has edited the new one since, so that stays, and the old one becomes an artifact.
                shutil.copyfile(f"/proc/self/fd/{staging}/{old}", self.kept(number))
        return None

    def _record(self, application: Application, is_done: bool) -> None:
        store, by_owner = Artifacts(self._home), dict[str, list[Artifact]]()
        with locked(self._home.common.locks / "store", shared=True):
            for number, swap in enumerate(application.swaps):
                if swap.kept_as is not None and (kept := self.kept(number)).exists():
                    with open(kept, "rb") as file:
                        digest = hashlib.file_digest(file, "sha256").hexdigest()
                    with suppress(FileExistsError):
                        os.link(kept, store.objects / digest)
                    found: dict[str, Any] = {
                        "sha256": digest,
                        "size": kept.stat().st_size,
                        "marks": [REPLACED],
                    }
                    by_owner.setdefault(swap.kept_as["owner"], []).append(Artifact(**swap.kept_as | found))
                    swap = swap._replace(kept=digest)
                application.swaps[number] = swap._replace(kept_as=None, staging="")
            for owner, artifacts in by_owner.items():
                store.record(owner, artifacts)
        if is_done and application.batch is not None:
            (shelf := _shelf(self._home, application.root)).mkdir(mode=0o700, exist_ok=True)
            application.store(shelf / f"{self._folder.name}.json")


def _remove_new(swap: Swap, folder: int, name: str) -> None:
    """Unless the user has changed it since. One that replaced a file stays until that is put over it."""
    if (now := stamp_of(name, folder)) is None or swap.kind == GONE:
        return
    if swap.is_in_place and swap.before and swap.after and now.inode == swap.before.inode and now.is_file:
        if swap.before.size <= now.size <= swap.after.size and now != swap.before:
            os.chmod(name, 0o600, dir_fd=folder)
            with open(os.open(name, os.O_WRONLY | os.O_NOFOLLOW, dir_fd=folder), "wb") as file:
                file.truncate(swap.before.size)
                os.chmod(file.fileno(), stat.S_IMODE(swap.before.mode))
                os.utime(file.fileno(), ns=(swap.before.mtime, swap.before.mtime))
    elif swap.before is None or swap.clears_its_place:
        if swap.kind == FOLDER:
            with suppress(OSError):  # The user has put something in it.
                os.rmdir(name, dir_fd=folder)
        elif is_unedited(now, swap.after):
            os.unlink(name, dir_fd=folder)


@contextmanager
def new_journal(home: Home) -> Iterator[Journal]:
    """The caller settles it."""
    folder = home.applications / _WORKING / f"{time.time_ns()}-{os.urandom(4).hex()}"
    with locked(home.locks / "applications", shared=True):
        folder.mkdir(mode=0o700, parents=True)
        lock = try_lock(folder, wait=True)
    assert lock is not None
    try:
        yield Journal(home, folder)
    finally:
        os.close(lock)


def recover(home: Home) -> None:
    """Settle what killed processes have left. One that cannot be settled now waits for the next call."""
    if not any((working := home.path / "applications" / _WORKING).glob("*")):
        return
    with locked(home.locks / "applications"):
        folders = sorted(working.iterdir())
    for folder in folders:
        with suppress(OSError, ValueError, TypeError):
            lock = os.open(folder, os.O_RDONLY)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # Raises if its process lives.
                Journal(home, folder).settle()
            finally:
                os.close(lock)


def _shelf(home: Home, root: str) -> Path:
    return home.applications / key_of(root)


def recorded(home: Home, root: Path) -> Iterator[tuple[Path, Application]]:
    """The applications to a folder, each with its file. The newest comes first."""
    for path in sorted(_shelf(home, str(root)).glob("*.json"), reverse=True):
        with suppress(OSError, ValueError, TypeError):
            yield path, Application.read(path)


def expire(home: Home, cutoff: float) -> None:
    for path in home.applications.glob("*/*.json"):
        with suppress(FileNotFoundError):
            if path.stat().st_mtime < cutoff:
                path.unlink()


class Past:
    """Finds the contents that the user's files had before an application."""

    def __init__(self, home: Home, root: Path) -> None:
        self._objects = Artifacts(home).objects
        self._root = root
        self._unread = recorded(home, root)
        self._earlier: dict[tuple[int, ...], tuple[Swap, Stamp | None]] = {}
        self._writers: dict[tuple[int, ...], str] = {}

    def _read_one(self) -> bool:
        if (found := next(self._unread, None)) is None:
            return False
        after = {swap.path: swap.after for swap in found[1].swaps}
        for swap in found[1].swaps:
            if swap.before and (swap.kept or swap.lives_on_at):
                self._earlier.setdefault(swap.before[:3], (swap, after.get(swap.lives_on_at or "")))
            if swap.after and found[1].author:
                self._writers.setdefault(swap.after[:3], found[1].author.sandbox)
        return True

    def contents(self, path: str, stamp: Stamp) -> str | None:
        """A file with what the user had at `path` when it had that stamp."""
        seen = set()
        while (path, stamp) not in seen:
            seen.add((path, stamp))
            if is_unedited(pinned_stamp(f"{self._root}/{path}"), stamp):
                return f"{self._root}/{path}"
            while stamp[:3] not in self._earlier:
                if not self._read_one():
                    return None
            swap, successor = self._earlier[stamp[:3]]
            if swap.lives_on_at is None or successor is None:
                return (
                    str(self._objects / swap.kept)
                    if swap.kept and (self._objects / swap.kept).exists()
                    else None
                )
            path, stamp = swap.lives_on_at, successor
        return None

    def writer_of(self, stamp: Stamp) -> str | None:
        """The sandbox whose change gave a file of the user's this stamp."""
        while stamp[:3] not in self._writers and self._read_one():
            pass
        return self._writers.get(stamp[:3])
