"""What a kernel holds on the host, so that a test can see that all of it goes."""

from contextlib import suppress
from pathlib import Path

import psutil

from support.kernels import wait_until


def is_alive(process):
    with suppress(psutil.Error):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def cgroups_of(process):
    try:
        names = {line.rpartition("/")[2] for line in Path(f"/proc/{process.pid}/cgroup").read_text().split()}
    except (FileNotFoundError, ProcessLookupError):  # A helper that has just ended.
        names = set()
    return {
        path
        for name in names
        if name.startswith("cellwall")
        for path in Path("/sys/fs/cgroup").glob(f"**/{name}")
    }


class Traces:
    def __init__(self, supervisor_pid, run_folder):
        supervisor = psutil.Process(supervisor_pid)
        self.processes = [supervisor, *supervisor.children(recursive=True)]
        self.cgroups = {path for each in supervisor.children() for path in cgroups_of(each)}
        self.folder = run_folder
        assert len(self.left()) > 4, "a running kernel must show up here"

    def left(self):
        mounts = [line for line in Path("/proc/mounts").read_text().splitlines() if str(self.folder) in line]
        return [
            *filter(is_alive, self.processes),
            *filter(Path.exists, [self.folder, *self.cgroups]),
            *mounts,
        ]

    def wait_until_gone(self):
        wait_until(lambda: not self.left())


def children(pid, fact, *, recursive=False):
    """A fact, such as `name`, by child. It leaves out one that has ended too far to tell it."""
    found = {}
    for process in psutil.Process(pid).children(recursive=recursive):
        with suppress(psutil.NoSuchProcess):
            found[process] = getattr(process, fact)()
    return found


def children_named(pid, name, *, recursive=False):
    return [each for each, its in children(pid, "name", recursive=recursive).items() if its == name]


def children_running(pid, word):
    """Those with that word in their command. With no `pid`, they are this process's."""
    return [each for each, command in children(pid, "cmdline").items() if word in command]


def sentries(pid=None):
    """gVisor's kernels beneath a process, by default this one."""
    commands = children(pid, "cmdline", recursive=True)
    return {each for each, command in commands.items() if command[:1] == ["runsc-sandbox"]}
