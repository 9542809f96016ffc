"""The agent carries the kernel's channels over the stream and serves the host."""

import json
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import zmq

from cellwall_guest.agent import inputs, view
from cellwall_guest.agent.bridge import Bridge
from cellwall_guest.agent.layer import Layer
from cellwall_guest.agent.platform import Platform
from cellwall_guest.agent.processes import cpu_time
from cellwall_guest.protocol.frames import NO_FILE_CHANGED, Hello, Lane, Packet, Stream

_STREAM_IN, _STREAM_OUT = 0, 1
# Past this much unsent output the rest waits in ZeroMQ's queue, where muting can still drop it.
_MAX_BACKLOG = 1 << 20
_TURN = 200


class Agent:
    def __init__(self, platform: Platform, preload: list[str]) -> None:
        self._platform = platform
        self._children_ended, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.signal(signal.SIGCHLD, lambda number, frame: None)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        self._view = view.View()
        self._bridge = Bridge(preload, platform.become_user)
        platform.hide_agent()
        self._layer = layer = Layer(platform.writes)
        self._stream = Stream(dict.fromkeys(Lane, sys.maxsize), platform.window)
        self._unwritten = b""
        self._paused = True
        self._exit_status: int | None = None
        self._calls: dict[str, Callable[..., Any]] = {
            "furnish": self._furnish,
            "configure": self._configure,
            "ping": layer.file_count,
            "interrupt": self._bridge.interrupt,
            "mute": self._mute,
            "pause": self._pause,
            "changes": layer.changes,
            "forget": layer.forget,
            "read": layer.read,
            "put": layer.put,
            "held": lambda names: inputs.held(names, self._view.mount_points()),
            "reveal": self._reveal,
            "stand_in": partial(inputs.stand_in, layer),
        }

    def run(self) -> None:
        """Serve until the host closes the stream."""
        os.set_blocking(_STREAM_OUT, False)
        poller = zmq.Poller()
        poller.register(_STREAM_IN, zmq.POLLIN)
        poller.register(self._children_ended, zmq.POLLIN)
        while True:
            self._write()
            poller.register(_STREAM_OUT, zmq.POLLOUT if self._unwritten else 0)
            for lane, socket in self._bridge.sockets.items():
                poller.register(socket, zmq.POLLIN if self._may_forward(lane) else 0)
            ready = dict(poller.poll())
            if _STREAM_IN in ready and not self._read():
                return
            for lane, socket in self._bridge.sockets.items():
                if socket in ready:
                    self._forward(lane)
            if self._children_ended in ready:
                self._reap()
            if self._exit_status is not None and not self._paused:
                self._forward(Lane.IOPUB)
                self._write()
                self._stream.send(Lane.AGENT, [json.dumps({"exited": self._exit_status}).encode()])
                self._exit_status = None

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

    def _write(self) -> None:
        with suppress(BlockingIOError):
            while data := self._unwritten or self._stream.outgoing():
                self._unwritten = data
                self._unwritten = data[os.write(_STREAM_OUT, data) :]

    def _read(self) -> bool:
        try:
            data = os.read(_STREAM_IN, 1 << 17)
        except BlockingIOError:
            return True
        except OSError:
            return False
        for event in self._stream.receive(data):
            if isinstance(event, Hello):
                self._stream.greet()
                self._paused = False
                self._platform.resume()
            elif isinstance(event, Packet) and event.lane in self._bridge.sockets:
                self._bridge.send(event.lane, event.parts)
            elif isinstance(event, Packet):
                self._serve(event)
        return bool(data)

    def _serve(self, packet: Packet) -> None:
        call = json.loads(packet.parts[0])
        arguments = call["arguments"]
        if len(packet.parts) > 1:
            arguments["data"] = packet.parts[1]
        answer: dict[str, Any] = {"id": call["id"]}
        data = []
        try:
            result = self._calls[call["name"]](**arguments)
        except OSError as error:
            answer["error"] = error.strerror or str(error)
        else:
            if isinstance(result, bytes):
                data.append(result)
            else:
                answer["result"] = result
        if call["name"] == "ping":
            answer["cpu"] = cpu_time()
        if call["id"] is not None:
            self._stream.send(packet.lane, [json.dumps(answer).encode(), *data])

    def _furnish(self, disk: int, installable: bool) -> None:
        self._platform.mount_disk(disk)
        self._view.furnish(installable)
        self._layer.begin()

    def _reveal(self, added: list[str], removed: list[str], yielded: list[str]) -> None:
        self._platform.forget_names()
        inputs.reveal(self._layer, added, removed, yielded)
        self._platform.forget_names()

    def _configure(self, message_limit: int, mounts: dict[str, str]) -> None:
        self._bridge.limit = message_limit
        self._view.set_mounts(mounts)

    def _mute(self, request: str) -> None:
        self._bridge.muted = request.encode()

    def _pause(self) -> None:
        self._paused = True
        self._platform.pause()
        self._stream.leave()

    def _reap(self) -> None:
        os.read(self._children_ended, 4096)
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == self._bridge.process.pid:
                    self._exit_status = os.waitstatus_to_exitcode(ended[1])


def serve(platform: Platform, preload: list[str]) -> None:
    agent = Agent(platform, preload)
    with suppress(EOFError):
        while True:
            platform.connect()
            agent.run()
    os._exit(0)
