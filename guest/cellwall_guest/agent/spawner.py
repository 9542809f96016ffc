"""Starts shell commands, from a process that has the rights of the kernel's user but none of the user's code.

A fork of the agent costs several times as much as a command, so the agent forks this one once. A cell can
kill it. Its commands then pass to the agent and go on, and the next command gets another spawner.
"""

import errno
import json
import os
import resource
import select
import signal
import socket
import subprocess
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NoReturn

from cellwall_guest import linux
from cellwall_guest.agent import terminals
from cellwall_guest.agent.system import Identity, Program
from cellwall_guest.agent.user_process import leave_agent
from cellwall_guest.protocol import calls, outside, paths
from cellwall_guest.protocol.commands import StartCommand
from cellwall_guest.protocol.shapes import plain

# Linux takes 128 KiB in one argument. A longer text comes through a descriptor.
_LONGEST_ARGUMENT = 100_000
_FROM_DESCRIPTOR = (
    'IFS= read -r -d "" -u {0} BASH_EXECUTION_STRING; exec {0}<&-; eval "$BASH_EXECUTION_STRING"'
)
_FOR_ANY_SHELL = ". /proc/self/fd/{0}"
_MOST_OF_VARIABLES = 4 << 20
STARTED, FAILED, ENDED = b"started", b"failed", b"ended"


def _in_memory(data: bytes) -> int:
    os.pwrite(fd := linux.memfd_create("command"), data, 0)
    return fd


def _variables(program: Program, openings: list[outside.Opening]) -> dict[str, str]:
    """Those that the interpreter has left for commands, over those that it was started with."""
    variables = dict(program.variables)
    if not program.hears_cells:
        return variables
    with (
        suppress(OSError, ValueError, TypeError),
        open(os.open(paths.VARIABLES, os.O_NONBLOCK), "rb", 0) as file,
    ):
        variables |= json.loads(
            os.read(file.fileno(), min(os.fstat(file.fileno()).st_size, _MOST_OF_VARIABLES))
        )
    is_off = variables.get(outside.HUB_SWITCH) == outside.HUB_IS_OFF
    if is_off and outside.ports_open_to(outside.hub_host(variables), openings):
        del variables[outside.HUB_SWITCH]
    return variables


def _spawn(
    identity: Identity, given: int, out: int, err: int, order: int, script: int
) -> "subprocess.Popen[bytes]":
    told: dict[str, Any] = json.loads(os.pread(order, os.fstat(order).st_size, 0))
    resource.setrlimit(resource.RLIMIT_NPROC, (told["processes"],) * 2)
    resource.setrlimit(resource.RLIMIT_NOFILE, (told["open_files"],) * 2)
    is_long = (size := os.fstat(script).st_size) > _LONGEST_ARGUMENT
    user = (program := identity.program(told["user"])).user
    reading = _FROM_DESCRIPTOR if program.shell[-1].endswith("bash") else _FOR_ANY_SHELL
    terminal = {"TERM": "xterm-256color"} if told["terminal"] else {}
    return subprocess.Popen(
        [*program.shell, "-c", reading.format(script) if is_long else os.pread(script, size, 0)],
        stdin=given,
        stdout=out,
        stderr=err,
        cwd=os.path.join(paths.START, told["cwd"]),
        env=_variables(program, told["openings"]) | terminal | told["env"],
        pass_fds=[script] if is_long else [],
        start_new_session=True,
        preexec_fn=terminals.take_control if terminal else None,
        user=user.uid if user else None,
        group=user.gid if user else None,
        extra_groups=user.groups if user else None,
    )


def _work(agent: socket.socket, identity: Identity, enter: Callable[[], None]) -> NoReturn:
    try:
        leave_agent([agent.fileno()], enter)
        while os.open(os.devnull, os.O_RDWR) < 2:
            pass  # So that no descriptor of a command's has the number of a standard one.
        woken, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        children, poll = {}, select.poll()
        for fd in (woken, agent.fileno()):
            poll.register(fd, select.POLLIN)
        while ready := dict(poll.poll()):
            if agent.fileno() in ready:
                if not (fds := socket.recv_fds(agent, 1, 5)[1]):
                    break
                try:
                    child = _spawn(identity, *fds)
                    children[child.pid] = child
                    agent.send(b"%s %d 0" % (STARTED, child.pid))
                except LookupError:
                    agent.send(b"%s 0 %d" % (FAILED, calls.NO_SUCH_USER))
                except (OSError, ValueError, TypeError, subprocess.SubprocessError) as error:
                    agent.send(b"%s 0 %d" % (FAILED, getattr(error, "errno", None) or errno.EINVAL))
                for fd in fds:
                    os.close(fd)
            if woken in ready:
                os.read(woken, 4096)
                # Told before it is reaped, so that a kill in between leaves it for the agent.
                while children and (end := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)):
                    code = end.si_status if end.si_code == os.CLD_EXITED else -end.si_status
                    agent.send(b"%s %d %d" % (ENDED, end.si_pid, code))
                    children.pop(end.si_pid).wait()
    finally:
        os._exit(0)


class Spawner:
    def __init__(self, identity: Identity) -> None:
        self._identity = identity
        self.connection, self.theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self.connection.setblocking(False)

    def start(self) -> None:
        if not os.fork():
            _work(self.theirs, self._identity, self._identity.enter)

    def start_from_child(self) -> None:
        """In a child of the agent's that has entered the view. The spawner becomes the agent's child too."""
        if not (between := os.fork()):
            if not os.fork():
                _work(self.theirs, self._identity, lambda: None)
            os._exit(0)
        os.waitpid(between, 0)

    def ask(self, call: StartCommand, pipes: list[int], openings: list[outside.Opening]) -> None:
        """`pipes` become the standard descriptors. The answers come in order. Raises OSError."""
        order = plain(call) | {"data": None, "openings": openings}
        files = [_in_memory(json.dumps(order).encode()), _in_memory(call.data)]
        try:
            socket.send_fds(self.connection, [b"."], [*pipes, *files])
        finally:
            for fd in files:
                os.close(fd)

    def news(self) -> Iterator[tuple[bytes, int, int]]:
        """What happened, to which process, and an errno or an exit code. Raises EOFError once it has gone."""
        try:
            while True:
                what, pid, number = self.connection.recv(100).split()
                yield what, int(pid), int(number)
        except BlockingIOError:
            return
        except (OSError, ValueError):
            raise EOFError from None
