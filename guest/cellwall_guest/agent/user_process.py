"""Turns a child of the agent into a process of the kernel's user."""

import json
import os
import resource
import signal
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import NoReturn

from cellwall_guest import linux
from cellwall_guest.protocol import outside, paths
from cellwall_guest.protocol.commands import StartCommand

# Linux takes 128 KiB in one argument. A longer text comes through a descriptor.
_LONGEST_ARGUMENT = 100_000
_FROM_DESCRIPTOR = (
    'IFS= read -r -d "" -u {0} BASH_EXECUTION_STRING; exec {0}<&-; eval "$BASH_EXECUTION_STRING"'
)
_MOST_OF_VARIABLES = 4 << 20


def leave_agent(keep: Collection[int], become_user: Callable[[], None]) -> None:
    # First, so that the user never has a process that holds the agent's descriptors.
    signal.set_wakeup_fd(-1)
    for fd in map(int, os.listdir("/proc/self/fd")):
        with suppress(OSError):
            if fd not in keep:
                os.close(fd)
    os.setsid()
    become_user()
    linux.drop_capabilities()


def _variables(is_open: Callable[[str], bool]) -> dict[str, str]:
    """The interpreter's as of its last cell, over those that it was started with."""
    variables = dict(os.environ)
    with suppress(OSError, ValueError, TypeError):
        variables |= json.loads(os.read(os.open(paths.VARIABLES, os.O_NONBLOCK), _MOST_OF_VARIABLES))
    if variables.get(outside.HUB_SWITCH) == outside.HUB_IS_OFF and is_open(outside.hub_host(variables)):
        del variables[outside.HUB_SWITCH]
    return variables


def become_command(
    call: StartCommand,
    pipes: Sequence[int],
    status: int,
    is_open: Callable[[str], bool],
    become_user: Callable[[], None],
) -> NoReturn:
    """`pipes` become the standard descriptors. A failure's errno is written to `status`."""
    try:
        for number, pipe in enumerate(pipes):
            os.dup2(pipe, number)
        leave_agent((0, 1, 2, status), become_user)
        for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_NPROC, (call.processes,) * 2)
        resource.setrlimit(resource.RLIMIT_NOFILE, (call.open_files,) * 2)
        os.chdir(os.path.join(paths.WORKSPACE, call.cwd))
        text = call.data
        if len(text) > _LONGEST_ARGUMENT:
            os.pwrite(script := linux.memfd_create("command"), text, 0)
            text = _FROM_DESCRIPTOR.format(script).encode()
        os.execve("/bin/bash", [b"/bin/bash", b"-c", text], _variables(is_open) | call.env)
    except Exception as error:
        os.write(status, b"%d" % (getattr(error, "errno", None) or 22))
    finally:
        os._exit(127)
