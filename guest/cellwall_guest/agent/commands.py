"""Runs shell commands and keeps their output, so that they depend neither on the interpreter nor on a host.

All of a command's state is in here, and so in every snapshot.
"""

import base64
import errno
import os
import select
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from cellwall_guest.agent import terminals
from cellwall_guest.agent.processes import kill_session
from cellwall_guest.agent.spawner import ENDED, Spawner
from cellwall_guest.agent.system import Identity
from cellwall_guest.protocol import calls, commands, paths
from cellwall_guest.protocol.commands import Ends, Listed, Progress, ReadCommand, StartCommand
from cellwall_guest.protocol.outside import Opening

_READ = 1 << 17
_MOST_UNREAD = commands.KEPT // 2 - _READ
_MOST_ENDED, _MOST_TAKEN = 64, 2
_MOST_READERS = 256
_MOST_PIPES = 1000
_STDIN = 2  # Among a command's pipes, after stdout and stderr.


@dataclass(eq=False)
class _Command:
    tag: str
    text: str
    cwd: str
    pipes: dict[int, int]
    deadline: float | None
    read_to: list[int] | None  # How far its owner has got, while output waits for the owner.
    pid: int = 0
    output: tuple[Ends, Ends] = field(default_factory=lambda: (Ends(), Ends()))
    unread: bytearray = field(default_factory=bytearray)
    readers: dict[str, ReadCommand] = field(default_factory=dict)
    input_has_ended: bool = False
    exit_code: int | None = None
    left_at_exit: list[int] = field(default_factory=lambda: [1 << 20] * 2)  # No pipe holds more.
    timed_out: bool = False
    is_taken: bool = False  # Its owner has the result.
    has_terminal: bool = False

    def add_input(self, data: bytes, close: bool) -> None:
        self.unread += data
        if close and self.has_terminal and not self.input_has_ended:
            # The first only ends a line that has begun.
            self.unread += terminals.END_OF_INPUT * (1 if data[-1:] in b"\r\n" else 2)
        self.input_has_ended |= close

    def has_room(self, stream: int) -> bool:
        if self.read_to is None or not self.left_at_exit[stream]:
            return True
        return self.output[stream].total - self.read_to[stream] < _MOST_UNREAD

    @property
    def is_over(self) -> bool:
        return self.exit_code is not None and not any(self.left_at_exit)


def _pipe_for_output() -> tuple[int, int]:
    """An image's users must be able to open /dev/stdout, and only a named pipe can have a mode for that."""
    if not paths.HAS_IMAGE:
        return os.pipe()
    os.mkfifo(path := f"{paths.PRIVATE}/pipe")
    try:
        os.chmod(path, 0o666)
        return os.open(path, os.O_RDONLY | os.O_NONBLOCK), os.open(path, os.O_WRONLY)
    finally:
        os.unlink(path)


def _read(fd: int) -> bytes:
    """A terminal ends with an error."""
    try:
        return os.read(fd, _READ)
    except OSError as error:
        if error.errno != errno.EIO:
            raise
    return b""


class Commands:
    """Call `move` when `fileno` is readable or `patience` has run out, and send on `answers`."""

    def __init__(self, identity: Identity, openings: Callable[[], list[Opening]]) -> None:
        self.answers: list[list[bytes]] = []
        self._identity = identity
        self._openings = openings
        self._spawner: Spawner | None = None
        self._starting: deque[tuple[str, _Command]] = deque()  # With the calls that wait for them.
        self._poll = select.epoll()
        self._watched: dict[int, tuple[_Command, int]] = {}
        self._known: dict[int, _Command] = {}

    @contextmanager
    def _new_spawner(self) -> Iterator[Spawner]:
        self._spawner = Spawner(self._identity)
        self._poll.register(self._spawner.connection, select.EPOLLIN)
        with self._spawner.theirs:
            yield self._spawner

    @contextmanager
    def beside_kernel(self, has_kernel: bool) -> Iterator[Callable[[], None]]:
        """Gives what makes a child of the agent the kernel's process.

        An image's root has power only in its own user namespace, and gVisor lets no process join one. So
        there the spawner branches off from that child.
        """
        if not paths.HAS_IMAGE:
            yield self._identity.enter
            return
        with self._new_spawner() as spawner:

            def become_user() -> None:
                self._identity.enter()
                spawner.start_from_child()
                self._identity.settle()

            yield become_user
            if not has_kernel:
                spawner.start()

    def fileno(self) -> int:
        return self._poll.fileno()

    def patience(self) -> float | None:
        """Seconds until a command must be killed."""
        deadlines = [each.deadline for each in self._known.values() if each.deadline]
        return max(0.0, min(deadlines) - time.monotonic()) if deadlines else None

    def serve(self, number: str, call: calls.Call[Any]) -> None:
        """Raises OSError."""
        result: object = None
        match call:
            case StartCommand():
                return self._start(number, call)
            case ReadCommand():
                (command := self._find(call.pid, call.tag)).readers[number] = call
                if call.is_owner:
                    command.read_to = None if call.only_at_end else call.offsets
                return self._advance(command)
            case commands.FeedCommand():
                self._feed(self._find(call.pid, call.tag), call.data, call.close)
            case commands.ResizeTerminal():
                if not ((command := self._find(call.pid, call.tag)).has_terminal and 0 in command.pipes):
                    raise OSError(errno.ENOTTY, "It has no terminal")
                terminals.resize(command.pipes[0], call.pid, call.size)
            case commands.KillCommand():
                result = self._find(call.pid, call.tag).exit_code is None
                kill_session(call.pid)
            case commands.ListCommands():
                known = self._known.values()
                result = [Listed(each.pid, each.tag, each.text, each.cwd, each.exit_code) for each in known]
        return self.answers.append(calls.pack_result(number, result)) if number else None

    def _find(self, pid: int, tag: str) -> _Command:
        if (command := self._known.get(pid)) is None or tag not in ("", command.tag):
            raise OSError(errno.ESRCH, "No such command")
        return command

    def _start(self, number: str, call: StartCommand) -> None:
        running = len(self._starting) + sum(each.exit_code is None for each in self._known.values())
        if running >= commands.MOST_RUNNING or len(self._watched) > _MOST_PIPES:
            raise OSError(errno.EAGAIN, "Too many commands are running")
        self._hear_spawner()
        if self._spawner is None:
            with self._new_spawner() as spawner:
                spawner.start()
        assert self._spawner is not None
        if call.terminal:
            near, far = terminals.open_terminal(call.terminal)
            ours, theirs = {0: near, _STDIN: os.dup(near)}, [far, os.dup(far), os.dup(far)]
        else:
            out, err, given = _pipe_for_output(), _pipe_for_output(), os.pipe()
            ours, theirs = {0: out[0], 1: err[0], _STDIN: given[1]}, [given[0], out[1], err[1]]
        try:
            self._spawner.ask(call, theirs, self._openings())
        except OSError:
            theirs += ours.values()
            raise
        finally:
            for fd in theirs:
                os.close(fd)
        for fd in ours.values():
            os.set_blocking(fd, False)
        command = _Command(
            call.tag,
            call.data[:1000].decode(errors="replace"),
            call.cwd[:1000],
            ours,
            deadline=call.seconds and time.monotonic() + call.seconds,
            read_to=[0, 0] if call.has_owner else None,
            has_terminal=bool(call.terminal),
        )
        command.add_input(b"", close=not call.has_input)
        self._starting.append((number, command))

    def _hear_spawner(self) -> None:
        if self._spawner is None:
            return
        try:
            for what, pid, number in self._spawner.news():
                if what == ENDED:
                    self._end(pid, number)
                elif self._starting:
                    self._begin(pid, failure=number)
        except EOFError:
            self._poll.unregister(self._spawner.connection)
            self._spawner.connection.close()
            self._spawner = None
            while self._starting:
                self._begin(0, failure=errno.EINTR)

    def _begin(self, pid: int, failure: int) -> None:
        number, command = self._starting.popleft()
        if failure or pid < 2:
            for role in list(command.pipes):
                self._close(command, role)
            return self.answers.append(calls.pack_error(number, OSError(failure, os.strerror(failure))))
        self._known.pop(pid, None)
        command.pid, self._known[pid] = pid, command
        self._advance(command)
        return self.answers.append(calls.pack_result(number, pid))

    def _feed(self, command: _Command, data: bytes, close: bool) -> None:
        if data and (command.input_has_ended or _STDIN not in command.pipes):
            raise OSError(errno.EPIPE, "Its input is closed")
        if len(command.unread) + len(data) > commands.MOST_INPUT:
            raise OSError(errno.ENOBUFS, "Too much of its input is unread")
        command.add_input(data, close)
        self._advance(command)

    def move(self) -> None:
        ready = [self._watched.get(fd) for fd, _ in self._poll.poll(0)]
        for command in {each[0] for each in ready if each}:
            self._advance(command)
        if None in ready:
            self._hear_spawner()
        for command in self._known.values():
            if command.deadline and command.deadline <= time.monotonic():
                command.deadline, command.timed_out = None, True
                kill_session(command.pid)

    def note_end_of(self, pid: int, status: int) -> None:
        """Of a child of the agent's, as a command is once its spawner has gone."""
        self._hear_spawner()
        self._end(pid, os.waitstatus_to_exitcode(status))

    def _end(self, pid: int, exit_code: int) -> None:
        if (command := self._known.get(pid)) is not None and command.exit_code is None:
            command.exit_code, command.deadline = exit_code, None
            self._advance(command)
            ended = [each for each in self._known.values() if each.is_over]
            taken = [each for each in ended if each.is_taken]
            for each in taken[:-_MOST_TAKEN] + [each for each in ended if not each.is_taken][:-_MOST_ENDED]:
                each.output = Ends(), Ends()
                del self._known[each.pid]

    def begin_again(self) -> None:
        """After a greeting, which may come from another host. A reader that is still there asks again."""
        for command in self._known.values():
            command.read_to = None
            self._advance(command, answers_all=True)

    def _advance(self, command: _Command, answers_all: bool = False) -> None:
        self._write_input(command)
        for stream in (0, 1):
            self._read_output(command, stream)
        wanted = (command.has_room(0), command.has_room(1), bool(command.unread))
        for role, fd in command.pipes.items():
            self._watch(command, role, fd, wanted[role])
        for number, reader in list(command.readers.items()):
            has_news = reader.offsets != [each.total for each in command.output] and not reader.only_at_end
            if has_news or command.is_over or answers_all or len(command.readers) > _MOST_READERS:
                self._answer(command, number, command.readers.pop(number))

    def _watch(self, command: _Command, role: int, fd: int, is_wanted: bool) -> None:
        if is_wanted and fd not in self._watched:
            self._poll.register(fd, select.EPOLLOUT if role == _STDIN else select.EPOLLIN)
            self._watched[fd] = command, role
        elif not is_wanted and fd in self._watched:
            del self._watched[fd]
            self._poll.unregister(fd)

    def _close(self, command: _Command, role: int) -> None:
        self._watch(command, role, fd := command.pipes.pop(role), is_wanted=False)
        os.close(fd)

    def _write_input(self, command: _Command) -> None:
        if (fd := command.pipes.get(_STDIN)) is None:
            return
        is_broken = command.exit_code is not None
        try:
            if command.unread:
                del command.unread[: os.write(fd, command.unread[:_READ])]
        except BlockingIOError:
            pass
        except OSError:
            is_broken = True
        if is_broken or (command.input_has_ended and not command.unread):
            command.unread = bytearray()
            self._close(command, _STDIN)

    def _read_output(self, command: _Command, stream: int) -> None:
        """A child that outlives its command may hold the pipe. What it writes later is read and dropped."""
        while (fd := command.pipes.get(stream)) is not None and command.has_room(stream):
            data = b""
            with suppress(BlockingIOError):
                if not (data := _read(fd)):
                    self._close(command, stream)
            if not (left := command.left_at_exit[stream]):
                return
            command.output[stream].add(data)
            if command.exit_code is None:
                return
            command.left_at_exit[stream] = max(0, left - len(data)) if data else 0
        if stream not in command.pipes:
            command.left_at_exit[stream] = 0

    def _answer(self, command: _Command, number: str, reader: ReadCommand) -> None:
        pieces = list(map(Ends.after, command.output, reader.offsets))
        reached = [start + len(data) for start, data in pieces]
        is_last = command.is_over and reached == [each.total for each in command.output]
        if is_last and reader.is_owner:
            command.is_taken = True
        encoded = [(start, base64.b64encode(data).decode()) for start, data in pieces]
        progress = Progress(encoded, command.exit_code if is_last else None, command.timed_out)
        self.answers.append(calls.pack_result(number, progress))
