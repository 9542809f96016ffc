"""Puts the kernel's own channel in the place of ZeroMQ, for the main shell and for all output.

ipykernel hands a cell between threads about twenty times, and each hand-off is dear in a sandbox. Here the
main thread reads a request itself, and a thread that has output writes it itself. Control, input and
subshell requests keep ipykernel's sockets and threads. This relies on ipykernel's inner workings, so it is
done only for the releases that the tests run on.

An interrupt is a signal that the agent sends, so the host has later requests wait until the agent has
answered. They could otherwise overtake it on this faster channel, and be stopped by it.
"""

import asyncio
import json
import os
import select
import sys
from contextvars import copy_context
from importlib.metadata import version
from typing import Any

from tornado.ioloop import IOLoop

from cellwall_guest.kernel import internals
from cellwall_guest.kernel.channel import Channel
from cellwall_guest.protocol import kernel_channel
from cellwall_guest.protocol.board import Board
from cellwall_guest.protocol.frames import BUSY_WAS_SAID, NO_FILE_CHANGED, Lane
from cellwall_guest.protocol.ports import DELIMITER, IDENTITY

TESTED = {"7.4"}


def is_possible(kernel: Any) -> bool:
    return (
        version("ipykernel").rsplit(".", 1)[0] in TESTED
        and internals.offers(kernel, "shell_main", "shell_channel_thread", "shell_channel_thread_main")
        and internals.offers(kernel, "_publish_status", "get_parent")
        and internals.offers(kernel.shell_channel_thread.manager, "get_subshell_to_shell_channel_socket")
        and internals.offers(kernel.iopub_thread, "send_multipart", "io_loop")
        and internals.offers(sys.stdout, "_flush", "_flush_buffers", "_flush_pending")
        and internals.offers(sys.stdout, "_buffers", "_rotate_buffers", "_buffer_lock")
    )


class _Frame(bytes):
    """As much of a ZeroMQ frame as ipykernel uses."""

    @property
    def bytes(self) -> "_Frame":
        return self


def _parts(frames: list[Any]) -> list[bytes]:
    """Without the addresses and the signature. A buffer may be a view of any shape."""
    start = frames.index(DELIMITER) + 2
    return frames[start : start + 4] + [memoryview(each).tobytes() for each in frames[start + 4 :]]


class _Replies:
    """Stands in for the main shell's socket."""

    def __init__(self, socket: Any, channel: Channel, board: Board, file_events: int | None) -> None:
        self._socket = socket
        self._channel = channel
        self._board = board
        self._file_events = file_events
        self._poll = select.poll()
        if file_events is not None:
            self._poll.register(file_events, select.POLLIN)

    def send_multipart(self, frames: list[Any], **options: Any) -> None:
        if frames[0] != IDENTITY:
            # The debugger sends the main shell a request of its own.
            self._socket.send_multipart(frames, **options)
            return
        parts = _parts(frames)
        if b'"execute_reply"' in parts[0]:
            # In this order: the agent marks the board before it takes the events.
            has_changed = self._file_events is None or self._poll.poll(0) or self._board.files_changed
            parts[2] = b"{}" if has_changed else NO_FILE_CHANGED
        self._channel.pass_on_children()
        # The idle status follows at once.
        self._channel.send(Lane.SHELL, parts, hold=True)


class Direct:
    def __init__(self, kernel: Any, channel: Channel, board: Board, file_events: int | None) -> None:
        self._kernel = kernel
        self._channel = channel
        self._reader = kernel_channel.Reader(sys.maxsize)
        # One for all requests, so that a context variable outlasts its cell.
        self._context = copy_context()
        self._tasks: set[asyncio.Task[None]] = set()
        # ipykernel will run this one. Since Python 3.14, asyncio alone would not make it.
        main_loop: Any = IOLoop.current()
        self._loop: asyncio.AbstractEventLoop = main_loop.asyncio_loop

        manager = kernel.shell_channel_thread.manager
        of_subshell = manager.get_subshell_to_shell_channel_socket
        replies = _Replies(of_subshell(None), channel, board, file_events)
        manager.get_subshell_to_shell_channel_socket = lambda id_: of_subshell(id_) if id_ else replies
        kernel.iopub_thread.send_multipart = self._publish
        self._stock_status, kernel._publish_status = kernel._publish_status, self._publish_status
        # This check costs a system call for each message, and can fail only in a forked child.
        kernel.session.check_pid = False
        os.register_at_fork(after_in_child=lambda: setattr(kernel.session, "check_pid", True))
        # A GUI's loop would wait on the shell's ZeroMQ socket for ever, and there is no window to serve.
        kernel.enter_eventloop = lambda: None
        output_loop = kernel.iopub_thread.io_loop.asyncio_loop
        output_loop.call_soon_threadsafe(
            output_loop.add_reader, channel.from_children, channel.pass_on_children
        )
        self._loop.add_reader(channel.fd, self._read)
        board.announce_channel()

    def _publish(self, frames: list[Any], **options: Any) -> None:
        parts = _parts(frames)
        # A cell's `execute_input` follows its busy status at once.
        hold = parts[3] == b'{"execution_state": "busy"}' and b'"execute_request"' in parts[1]
        self._channel.send(Lane.IOPUB, parts, hold=hold)

    def _publish_status(self, status: str, channel: str, parent: dict[str, Any] | None = None) -> None:
        request = parent or self._kernel.get_parent(channel)
        if status != "busy" or BUSY_WAS_SAID not in request.get("header", ()):
            self._stock_status(status, channel, parent)

    def _read(self) -> None:
        if not (data := os.read(self._channel.fd, 1 << 17)):
            self._loop.remove_reader(self._channel.fd)
        for packet in self._reader.take(data):
            frames = [_Frame(each) for each in (IDENTITY, DELIMITER, b"", *packet.parts)]
            if self._is_for_a_subshell(packet.parts):
                router = self._kernel.shell_channel_thread
                router.io_loop.add_callback(self._kernel.shell_channel_thread_main, frames)
                continue
            task = self._loop.create_task(self._kernel.shell_main(None, frames), context=self._context)
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)

    def _is_for_a_subshell(self, parts: list[bytes]) -> bool:
        """ipykernel gives a comm's answer to the subshell that last spoke through that comm."""
        if b'"comm_msg"' not in parts[0] and b'"comm_close"' not in parts[0]:
            return False
        comm = self._kernel.comm_manager.comms.get(str(json.loads(parts[3]).get("comm_id")))
        return bool(getattr(comm, "_reply_subshell_id", None)) or any(
            list(getattr(comm, "_reply_subshell_ids", {}).values())
        )
