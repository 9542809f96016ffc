"""The folders of live supervisors, and the removal of what dead ones left.

A supervisor holds a lock on its folder for as long as it lives. Run as a program, this module cleans
up after the supervisor whose folder it is given.
"""

import fcntl
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.store.cgroups import release_ledger
from cellwall.store.changes.applications import recover
from cellwall.store.checkpoints.checkpoints import Checkpoints
from cellwall.store.disk import (
    NewerFormatError,
    is_abandoned,
    locked,
    read_record,
    remove_abandoned_partials,
    remove_tree,
    try_lock,
    write_record,
)
from cellwall.store.home import Home

FORMAT = 1
CGROUP_LEDGER = "cgroups"
CONTROL_SOCKET = "control.sock"
_RECORD = "sandbox.json"


@dataclass
class RunRecord:
    """What other processes need to know of a supervisor, even when it cannot answer."""

    pid: int
    id: str | None = None
    notebook: str | None = None
    owner: str | None = None
    backend: str | None = None
    pins: list[str] = field(default_factory=list)  # Digests of images and runtimes.


class RunFolder:
    def __init__(self, home: Home) -> None:
        self.path = home.running / os.urandom(8).hex()
        with locked(home.locks / "run", shared=True):
            self.path.mkdir(mode=0o700)
            # Another process may hold it for a moment, to see whether it is free.
            self._lock = try_lock(self.path, wait=True)
        self._home = home
        self.record = RunRecord(os.getpid())
        self.save()

    def save(self) -> None:
        # Not synced, to keep a start quick. Nothing that a power cut must spare depends on it.
        write_record(self.path / _RECORD, FORMAT, asdict(self.record), durable=False)

    def pin(self, *digests: str) -> None:
        if missing := set(digests) - set(self.record.pins):
            self.record.pins += missing
            self.save()

    def close(self) -> None:
        _clear(self._home, self.path)
        if self._lock is not None:
            os.close(self._lock)


def scan_runs(home: Home) -> tuple[dict[Path, RunRecord], list[Path]]:
    """The live supervisors' records, and the folders of live ones whose record cannot be read."""
    runs, unreadable = {}, []
    for folder in home.running.iterdir():
        try:
            if not is_abandoned(folder):
                runs[folder] = RunRecord(**read_record(folder / _RECORD, FORMAT))
        except FileNotFoundError:
            continue  # It is starting or ending, and pins nothing.
        except (OSError, ValueError, TypeError):
            unreadable.append(folder)
    return runs, unreadable


def live_runs(home: Home) -> dict[Path, RunRecord]:
    return scan_runs(home)[0]


@contextmanager
def socket_path(folder: Path) -> Iterator[str]:
    """A name for the folder's control socket that fits a socket address, however long its path is."""
    fd = os.open(folder, os.O_PATH)
    try:
        yield f"/proc/self/fd/{fd}/{CONTROL_SOCKET}"
    finally:
        os.close(fd)


def _clear(home: Home, folder: Path) -> None:
    try:
        owner = read_record(folder / _RECORD, FORMAT).get("owner")
        has_saved = owner is not None
    except NewerFormatError:
        return  # That release knows what else it must undo.
    except (OSError, ValueError):
        owner, has_saved = None, True
    release_ledger(folder / CGROUP_LEDGER)
    # If this fails, whoever lists the checkpoints next does it.
    with suppress(OSError, SandboxError):
        checkpoints = Checkpoints(home)
        saved = [each for each in checkpoints.scan(owner)[0] if each.run == folder.name] if has_saved else []
        checkpoints.settle_run(saved)
        if owner is not None:
            checkpoints.free_pages(owner)  # Those of a save that was cut short.
    remove_tree(folder)


def reap(home: Home, folder: Path) -> None:
    """Clean up after a supervisor that has ended or is ending. Its sleeping state becomes last-session."""
    with suppress(FileNotFoundError):
        fd = os.open(folder, os.O_RDONLY)
        try:
            fcntl.flock(fd, fcntl.LOCK_EX)
            _clear(home, folder)
        finally:
            os.close(fd)
    remove_abandoned_partials(home)
    recover(home)


def reap_abandoned(home: Home) -> None:
    recover(home)
    with locked(home.locks / "run"):
        folders = list(home.running.iterdir())
    for folder in folders:
        with suppress(FileNotFoundError):
            if is_abandoned(folder):
                reap(home, folder)


def take_slot(home: Home, most: int) -> int:
    """One of `max_sandboxes` places, held until the descriptor is closed or the process ends."""
    for number in range(most):
        if (fd := try_lock(home.locks / f"awake-{number}")) is not None:
            return fd
    raise SandboxError(
        ErrorCode.TOO_MANY_SANDBOXES,
        f"All {most} sandboxes that max_sandboxes allows are awake. Shut one down or %hibernate it, and "
        "try again; `cellwall ls` lists them.",
    )


if __name__ == "__main__":
    reap(Home(Path(sys.argv[1]).parents[1]), Path(sys.argv[1]))
