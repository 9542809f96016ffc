"""The audit log on disk: JSON Lines that all of a user's supervisors append to, and rotate."""

import json
import os
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from cellwall.store.disk import locked
from cellwall.store.home import Home

FORMAT = 1
_CURRENT = "audit.jsonl"
# The quota is split in this many files, so that rotation drops only a small part of the history.
_PARTS = 16


def _rotated(home: Home) -> list[Path]:
    """Oldest first. They are numbered, since a clock can go back."""
    return sorted(home.logs.glob("audit-" + "[0-9]" * 8 + ".jsonl"))


def _rotate(home: Home, quota: int) -> None:
    older = _rotated(home)
    number = int(older[-1].stem.removeprefix("audit-")) + 1 if older else 1
    newest = (home.logs / _CURRENT).rename(home.logs / f"audit-{number:08}.jsonl")
    used = newest.stat().st_size + quota // _PARTS
    for path in reversed(older):
        if (used := used + path.stat().st_size) > quota:
            path.unlink()


def append(home: Home, fields: Mapping[str, Any], quota: int) -> None:
    """Raises OSError, and then leaves no part of the record."""
    now = time.time()
    stamp = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(now)) + f".{int(now % 1 * 1000):03}Z"
    line = json.dumps({"format": FORMAT, "time": stamp, **fields}).encode() + b"\n"
    with locked(home.locks / "audit"):
        fd = os.open(home.logs / _CURRENT, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
        try:
            size = os.fstat(fd).st_size
            # A power cut can leave half a line, which must not spoil this one.
            rest = b"\n" + line if size and os.pread(fd, 1, size - 1) != b"\n" else line
            try:
                while rest:
                    rest = rest[os.write(fd, rest) :]
            except OSError:
                os.ftruncate(fd, size)
                raise
        finally:
            os.close(fd)
        if size + len(line) >= quota // _PARTS:
            _rotate(home, quota)


def records(home: Home, on_unreadable: Callable[[str], None]) -> Iterator[dict[str, Any]]:
    """Oldest first. `on_unreadable` is told of each line that is passed over."""
    with ExitStack() as stack:
        # Opened together, so that a rotation meanwhile neither hides nor repeats a file.
        with locked(home.locks / "audit", shared=True):
            paths = [path for path in (*_rotated(home), home.logs / _CURRENT) if path.exists()]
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
