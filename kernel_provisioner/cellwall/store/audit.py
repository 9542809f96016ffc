"""The audit log on disk: JSON Lines that all of a user's supervisors append to, and rotate."""

import fcntl
import json
import os
import socket
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from cellwall.store.disk import locked
from cellwall.store.home import Home

FORMAT = 1
# The quota is split in this many files, so that rotation drops only a small part of the history.
_PARTS = 16
_LONGEST_MESSAGE = 7000
_AUTHPRIV_INFO = 10 * 8 + 6


def _current_path(home: Home) -> Path:
    return home.logs / "audit.jsonl"


def _lock_path(home: Home) -> Path:
    return home.locks / "audit"


def _rotated(home: Home) -> list[Path]:
    """Oldest first. They are numbered, since a clock can go back."""
    return sorted(home.logs.glob("audit-" + "[0-9]" * 8 + ".jsonl"))


def _rotate(home: Home, quota: int) -> None:
    older = _rotated(home)
    number = int(older[-1].stem.removeprefix("audit-")) + 1 if older else 1
    newest = _current_path(home).rename(home.logs / f"audit-{number:08}.jsonl")
    used = newest.stat().st_size + quota // _PARTS
    for path in reversed(older):
        if (used := used + path.stat().st_size) > quota:
            path.unlink()


def _send(syslog: str, line: bytes) -> None:
    """A long record goes in numbered parts, since syslog would cut it. Raises OSError."""
    parts = [line[start : start + _LONGEST_MESSAGE] for start in range(0, len(line), _LONGEST_MESSAGE)]
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sock:
        sock.settimeout(1)
        try:
            sock.connect(syslog)
            for number, part in enumerate(parts, 1):
                label = b"%d/%d " % (number, len(parts)) if len(parts) > 1 else b""
                sock.send(b"<%d>cellwall[%d]: %s%s" % (_AUTHPRIV_INFO, os.getpid(), label, part))
        except OSError as error:
            raise OSError(error.errno, f"syslog at {syslog}: {error.strerror or error}") from None


class _HeldFile:
    """A file that stays open for as long as its path still leads to it."""

    def __init__(self, home: Home, locate: Callable[[Home], Path], flags: int) -> None:
        self._home = home
        self._locate = locate  # Also makes the file's folder, if that has been removed.
        self._path = ""
        self._flags = flags | os.O_CREAT
        self._fd: int | None = None
        self._identity = (0, 0)

    def current(self) -> tuple[int, int]:
        """A descriptor for the file that is at the path now, and that file's size."""
        if self._fd is not None:
            try:
                found = os.stat(self._path)
                # No other file can have this inode's number while it is open here.
                if (found.st_dev, found.st_ino) == self._identity:
                    return self._fd, found.st_size
            except FileNotFoundError:
                pass
            self.close()
        self._path = str(self._locate(self._home))
        self._fd = os.open(self._path, self._flags, 0o600)
        found = os.fstat(self._fd)
        self._identity = (found.st_dev, found.st_ino)
        return self._fd, found.st_size

    def close(self) -> None:
        fd, self._fd = self._fd, None
        if fd is not None:
            os.close(fd)


class AuditLog:
    """One process's way of appending to the log.

    Every cell writes two records, so the log and its lock file stay open between them. The lock itself
    is held only while a record is written. Any process may rotate the log under that lock, so each
    record first checks that the open file is still the current one.
    """

    def __init__(self, home: Home, quota: int, syslog: str | None = None) -> None:
        """`syslog` is a socket that is sent each record too."""
        self._syslog = syslog
        self._home = home
        self._quota = quota
        self._lock = _HeldFile(home, _lock_path, os.O_RDWR)
        self._file = _HeldFile(home, _current_path, os.O_RDWR | os.O_APPEND)

    def append(self, fields: Mapping[str, Any]) -> None:
        """Raises OSError, and then leaves no partial record."""
        now = time.time()
        stamp = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(now)) + f".{int(now % 1 * 1000):03}Z"
        line = json.dumps({"format": FORMAT, "time": stamp, **fields}).encode()
        try:
            self._append(line + b"\n")
        finally:  # A user who spoils their own file must not silence the other.
            if self._syslog:
                _send(self._syslog, line)

    def _append(self, line: bytes) -> None:
        lock, _ = self._lock.current()
        fcntl.flock(lock, fcntl.LOCK_EX)
        try:
            fd, size = self._file.current()
            # A power cut or a killed writer can leave half a line, which must not spoil this one.
            rest = b"\n" + line if size and os.pread(fd, 1, size - 1) != b"\n" else line
            try:
                while rest:
                    rest = rest[os.write(fd, rest) :]
            except OSError:
                os.ftruncate(fd, size)
                raise
            if size + len(line) >= self._quota // _PARTS:
                self._file.close()
                _rotate(self._home, self._quota)
        finally:
            fcntl.flock(lock, fcntl.LOCK_UN)

    def close(self) -> None:
        """Let go of the files. The next record opens them again."""
        self._file.close()
        self._lock.close()


def records(home: Home, on_unreadable: Callable[[str], None]) -> Iterator[dict[str, Any]]:
    """Oldest first. `on_unreadable` is told of each line that is passed over."""
    with ExitStack() as stack:
        # Opened together, so that a rotation meanwhile neither hides nor repeats a file.
        with locked(_lock_path(home), shared=True):
            paths = [path for path in (*_rotated(home), _current_path(home)) if path.exists()]
            files = [(stack.enter_context(open(path, "rb")), path.stat().st_size) for path in paths]
        for file, left in files:
            for number, line in enumerate(file, 1):
                if left <= 0:
                    break
                left -= len(line)
                try:
                    yield _parse(line)
                except ValueError as error:
                    on_unreadable(f"line {number} of {file.name} {error}")


def _parse(line: bytes) -> dict[str, Any]:
    try:
        record = json.loads(line)
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict) or not isinstance(record.get("format"), int):
        raise ValueError("is damaged")
    if record["format"] > FORMAT:
        raise ValueError(f"has format {record['format']}, and this release reads up to {FORMAT}")
    if not all(isinstance(record.get(name), str) for name in ("time", "event", "user", "sandbox")):
        raise ValueError("is damaged")
    return record
