"""The agent's loop: it reads the stream, serves the host's calls and carries the kernel's messages."""

import json
import os
import signal
import sys
from collections.abc import Container
from contextlib import suppress

import zmq

from cellwall_guest import linux
from cellwall_guest.agent import no_kernel
from cellwall_guest.agent.bridge import Bridge
from cellwall_guest.agent.commands import Commands
from cellwall_guest.agent.file_worker import FileWorker
from cellwall_guest.agent.gateway import Gateway, Report
from cellwall_guest.agent.handlers import handlers, outside_handlers
from cellwall_guest.agent.kernel_process import KernelProcess
from cellwall_guest.agent.layer import Layer
from cellwall_guest.agent.platform import Platform
from cellwall_guest.agent.system import System
from cellwall_guest.agent.tunnel import Tunnel
from cellwall_guest.protocol import calls, commands, kernel_channel, outside, paths
from cellwall_guest.protocol.board import Board
from cellwall_guest.protocol.frames import NO_FILE_CHANGED, Event, Hello, Lane, Packet, Stream
from cellwall_guest.protocol.ports import PORTS
from cellwall_guest.protocol.shapes import plain
from cellwall_guest.protocol.substreams import Closed, Data, Ended, Opened

# Past this much unsent output the rest waits in ZeroMQ's queue, where muting can still drop it.
_MAX_BACKLOG = 1 << 20
_TURN = 200
_FILE_CALLS = {each.name for each in calls.FILE_CALLS}
_COMMAND_CALLS = {each.name: each for each in commands.CALLS}


class Agent:
    def __init__(self, platform: Platform, system: System) -> None:
        self._platform = platform
        self._why_none = system.why_none
        self._children_ended, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.signal(signal.SIGCHLD, lambda number, frame: None)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        view, packages, identity = system.view, system.packages, system.identity
        self._stream = Stream(dict.fromkeys(Lane, sys.maxsize), platform.window, is_host=False)
        self._board = Board(board := Board.create(f"{paths.PRIVATE}/board"))
        self._board.set_limit(1 << 20)
        self._tunnel = Tunnel(self._stream.substreams)
        self._gateway = Gateway(view, self._stream.substreams, self._report_refusal)
        channel = platform.kernel_channel or self._tunnel.kernels_end.fileno()
        events = [] if platform.writes.events is None else [platform.writes.events]
        self._commands = Commands(identity, lambda: self._gateway.openings)
        with self._commands.beside_kernel(system.interpreter is not None) as become_user:
            self._kernel = KernelProcess(system.interpreter, become_user, [channel, board, *events])
        self._bridge = Bridge(self._board, system.interpreter is not None)
        platform.hide_agent()
        self._layer = Layer(platform.writes, self._board, *system.scratch)
        self._files = FileWorker(identity)
        self._handlers = handlers(platform, view, self._layer, self._board, self._kernel) | system.handlers
        self._handlers |= {calls.Pause: self._pause, calls.AbandonFileCalls: self._abandon_file_calls}
        self._handlers |= outside_handlers(self._gateway, packages, self._board)
        self._calls = {each.name: each for each in self._handlers}
        self._unwritten = b""
        self._paused = True
        self._exit_status: int | None = None

    def run(self) -> None:
        """Serve until the host closes the stream."""
        os.set_blocking(self._platform.stream_out, False)
        while True:
            self._write()
            patience = None if self._paused else self._commands.patience()
            ready = dict(
                self._poller().poll(None if patience is None else int(min(patience, 3600) * 1000) + 1)
            )
            if ready.get(self._platform.stream_in, 0) & ~zmq.POLLOUT and not self._read():
                return
            for lane, socket in self._bridge.sockets.items():
                if socket in ready:
                    self._forward(lane)
            if self._tunnel.fileno() in ready:
                self._move_tunnel()
            if not self._paused:
                self._move_gateway(ready)
            if self._files.connection and self._files.connection.fileno() in ready:
                for answer in self._files.answers():
                    self._stream.send(Lane.FILES, answer)
            if self._children_ended in ready:
                self._reap()
            if not self._paused:
                self._move_commands(self._commands.fileno() in ready or patience is not None)
            if self._exit_status is not None and not self._paused:
                self._report_exit(self._exit_status)

    def _poller(self) -> zmq.Poller:
        wanted = {self._children_ended: zmq.POLLIN, self._platform.stream_out: 0}
        wanted[self._platform.stream_in] = zmq.POLLIN
        if self._unwritten:
            wanted[self._platform.stream_out] |= zmq.POLLOUT
        may_read = not self._paused and self._tunnel.room > 0
        wanted[self._tunnel.fileno()] = zmq.POLLIN if may_read else 0
        if self._tunnel.has_input:
            wanted[self._tunnel.fileno()] |= zmq.POLLOUT
        if self._files.connection is not None and not self._paused:
            wanted[self._files.connection.fileno()] = zmq.POLLIN | (
                zmq.POLLOUT if self._files.has_unsent else 0
            )
        if not self._paused:
            gateway = self._gateway
            wanted[self._commands.fileno()] = zmq.POLLIN
            wanted[gateway.resolver.fileno()] = wanted[gateway.splices.fileno()] = zmq.POLLIN
            wanted[gateway.doors] = zmq.POLLIN if gateway.has_room else 0
        poller = zmq.Poller()
        for fd, events in wanted.items():
            poller.register(fd, events)
        for lane, socket in self._bridge.sockets.items():
            poller.register(socket, zmq.POLLIN if self._may_forward(lane) else 0)
        return poller

    def _may_forward(self, lane: Lane) -> bool:
        return not self._paused and (lane is not Lane.IOPUB or self._stream.backlog < _MAX_BACKLOG)

    def _forward(self, lane: Lane) -> None:
        with suppress(zmq.Again):
            for _ in range(_TURN):
                if not self._may_forward(lane):
                    return
                for parts in self._bridge.receive(lane):
                    if lane is Lane.SHELL and b'"execute_reply"' in parts[0]:
                        parts[2] = NO_FILE_CHANGED if self._layer.is_unchanged() else b"{}"
                    self._stream.send(lane, parts)

    def _move_tunnel(self) -> None:
        if self._tunnel.has_input:
            self._tunnel.to_kernel()
        if not self._paused:
            self._tunnel.to_host()

    def _move_gateway(self, ready: Container[object]) -> None:
        gateway = self._gateway
        gateway.splices.settle()
        if gateway.splices.fileno() in ready:
            gateway.splices.move()
        if gateway.doors in ready:
            gateway.accept()
        if gateway.resolver.fileno() in ready:
            gateway.resolve()

    def _move_commands(self, is_due: bool) -> None:
        if is_due:
            self._commands.move()
        while self._commands.answers:
            self._stream.send(Lane.FILES, self._commands.answers.pop(0))

    def _report_refusal(self, report: Report) -> None:
        """Written at once, so that it reaches the host before the cell's reply does."""
        self._stream.send(Lane.AGENT, calls.pack_call(None, report))
        self._write()

    def _write(self) -> None:
        with suppress(BlockingIOError):
            while data := self._unwritten or self._stream.outgoing():
                self._unwritten = data
                self._unwritten = data[os.write(self._platform.stream_out, data) :]

    def _read(self) -> bool:
        try:
            data = os.read(self._platform.stream_in, 1 << 19)
        except BlockingIOError:
            return True
        except OSError:
            return False
        for event in self._stream.receive(data):
            self._take(event)
        return bool(data)

    def _take(self, event: Event) -> None:
        match event:
            case Hello():
                self._resume()
            case Packet(lane, parts) if lane in self._bridge.sockets:
                self._bridge.send(lane, parts)
            case Packet(lane, parts) if lane in PORTS:
                for answer in no_kernel.answers(lane, parts, self._why_none):
                    self._stream.send(*answer)
            case Packet():
                self._serve(event)
            case Opened(number, kernel_channel.PURPOSE):
                self._tunnel.attach(number)
            case Opened(number, purpose) if purpose.startswith(outside.PORT):
                self._gateway.reach(number, purpose.removeprefix(outside.PORT))
            case Opened(number):
                self._stream.substreams.close(number)
            case Data(self._tunnel.number, data):
                self._tunnel.to_kernel(data)
            case Data() | Ended() | Closed():
                self._gateway.splices.take(event)

    def _serve(self, packet: Packet) -> None:
        message = json.loads(packet.parts[0])
        if "name" not in message:
            return  # The host's answer to a call that needed none.
        number = message["id"]
        try:
            if message["name"] in _FILE_CALLS:
                return self._files.submit(number, packet.parts)
            if command_call := _COMMAND_CALLS.get(message["name"]):
                return self._commands.serve(
                    number, calls.unpack_call(command_call, message, packet.parts[1:])
                )
            if (kind := self._calls.get(message["name"])) is None:
                answer = calls.pack_unsupported(number)
            else:
                call = calls.unpack_call(kind, message, packet.parts[1:])
                answer = calls.pack_result(number, self._handlers[kind](**plain(call)))
        except (OSError, ValueError) as error:
            answer = calls.pack_error(number, error)
        self._layer.settle()
        if number is not None:
            self._stream.send(packet.lane, answer)

    def _abandon_file_calls(self) -> None:
        for answer in self._files.abandon():
            self._stream.send(Lane.FILES, answer)

    def _pause(self) -> None:
        self._paused = True
        if self._platform.kernel_channel:
            # That socket is the host's, so the host must know just what had passed when it takes a snapshot.
            self._kernel.stop()
        self._platform.pause()
        self._stream.leave()

    def _resume(self) -> None:
        has_channel = [calls.KERNEL_CHANNEL] if self._board.has_channel else []
        self._stream.greet([*self._calls, *_FILE_CALLS, *_COMMAND_CALLS, calls.USERS, *has_channel])
        if self._tunnel.number not in self._stream.substreams:
            self._tunnel.attach(None)
        if self._stream.has_new_peer:
            self._gateway.drop_stale()
        self._commands.begin_again()
        self._paused = False
        self._platform.resume()
        self._kernel.go_on()

    def _reap(self) -> None:
        os.read(self._children_ended, 4096)
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                self._files.note_end_of(ended[0])
                self._commands.note_end_of(*ended)
                if ended[0] == self._kernel.pid:
                    self._exit_status = os.waitstatus_to_exitcode(ended[1])

    def _report_exit(self, status: int) -> None:
        """After the kernel's last words."""
        self._forward(Lane.IOPUB)
        self._tunnel.to_host()
        self._write()
        self._stream.send(Lane.AGENT, calls.pack_call(None, calls.KernelExited(status)))
        self._exit_status = None


def serve(platform: Platform, system: System) -> None:
    agent = Agent(platform, system)
    linux.keep_buffers()
    with suppress(EOFError):
        while True:
            platform.connect()
            agent.run()
    os._exit(0)
