"""Child processes under asyncio, known by descriptor so that a reused id is never signalled."""

import asyncio
import os
import signal
import subprocess
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from weakref import WeakSet

from cellwall_guest import linux

_PF_EXITING = 4
_spawned: "WeakSet[subprocess.Popen[bytes]]" = WeakSet()


async def readable(fd: int) -> None:
    loop = asyncio.get_running_loop()
    event = asyncio.Event()
    loop.add_reader(fd, event.set)
    try:
        await event.wait()
    finally:
        loop.remove_reader(fd)


async def ended(pid: int) -> None:
    """Wait for any process to end."""
    with suppress(ProcessLookupError):
        fd = linux.pidfd_open(pid)
        try:
            await readable(fd)
        finally:
            os.close(fd)


def spawn(command: Sequence[str], **options: Any) -> "subprocess.Popen[bytes]":
    """Every child is started here, so that `adopt_orphans` can tell it from an orphan."""
    process = subprocess.Popen(command, **options)
    _spawned.add(process)
    return process


def adopt_orphans() -> None:
    """Reap what a dead sandbox leaves, which would otherwise go to an init that may never do so."""
    linux.prctl(linux.PR_SET_CHILD_SUBREAPER, 1)
    # A Ray actor's loop has another thread, which takes no signals; `end_family` reaps there.
    if threading.current_thread() is threading.main_thread():
        asyncio.get_running_loop().add_signal_handler(signal.SIGCHLD, _reap_orphans)


def _reap_orphans() -> None:
    for pid in set(children_of(os.getpid())) - {each.pid for each in _spawned if each.returncode is None}:
        with suppress(ChildProcessError):
            os.waitpid(pid, os.WNOHANG)


async def output_of(
    command: Sequence[str], *, cwd: Path = Path("/"), given: bytes = b"", stderr: int | None = None
) -> tuple[int, bytes]:
    """Run a trusted program to its end. Cancelling ends it."""
    process = spawn(command, cwd=cwd, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=stderr)
    try:
        output, _ = await asyncio.to_thread(process.communicate, given)
    finally:
        process.kill()
    return process.returncode, output


def children_of(pid: int) -> list[int]:
    found: list[int] = []
    with suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with suppress(OSError):
                found += map(int, Path(f"/proc/{pid}/task/{thread}/children").read_text().split())
    return found


def is_exiting(pid: int) -> bool:
    """True from before Linux closes its files, and once it has gone."""
    try:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
            return bool(int(file.read(1024).rpartition(b")")[2].split()[6]) & _PF_EXITING)
    except (FileNotFoundError, ProcessLookupError):
        return True


async def end_family(process: "subprocess.Popen[bytes]") -> None:
    """Kill a child and its children, and wait until they are gone."""
    # While it is stopped it neither starts nor reaps a child, so the ids that are read stay its own.
    process.send_signal(signal.SIGSTOP)
    children = []
    for pid in children_of(process.pid) if process.returncode is None else ():
        with suppress(ProcessLookupError):
            children.append(linux.pidfd_open(pid))
    process.kill()
    if process.returncode is None:
        await ended(process.pid)
    process.wait()
    for fd in children:
        with suppress(ProcessLookupError):
            linux.pidfd_send_signal(fd, signal.SIGKILL)
    for fd in children:
        await readable(fd)
        os.close(fd)
    _reap_orphans()
