"""ipykernel's ZeroMQ sockets, for all that does not take the kernel's own channel."""

from collections.abc import Iterator

import zmq

from cellwall_guest.agent.view import inside
from cellwall_guest.protocol.board import Board
from cellwall_guest.protocol.frames import Lane
from cellwall_guest.protocol.ports import ADDRESS, DELIMITER, IDENTITY, PORTS


class Bridge:
    """Messages cross the stream as header, parent, metadata, content and buffers: unsigned, unaddressed."""

    def __init__(self, board: Board, has_kernel: bool) -> None:
        self._board = board
        context = zmq.Context()
        self.sockets: dict[Lane, zmq.Socket[bytes]] = {}
        for lane, port in PORTS.items() if has_kernel else ():
            socket = context.socket(zmq.SUB if lane is Lane.IOPUB else zmq.DEALER)
            socket.rcvhwm = socket.sndhwm = 0
            socket.reconnect_ivl = 20
            if lane is Lane.IOPUB:
                socket.subscribe(b"")
            else:
                socket.routing_id = IDENTITY
            socket.connect(f"ipc://{inside(ADDRESS)}-{port}")
            self.sockets[lane] = socket

    def send(self, lane: Lane, parts: list[bytes]) -> None:
        self.sockets[lane].send_multipart([DELIMITER, b"", *parts])

    def receive(self, lane: Lane) -> Iterator[list[bytes]]:
        """One message from the kernel, as the messages that carry it to the host. Raises `zmq.Again`."""
        frames = self.sockets[lane].recv_multipart(zmq.NOBLOCK)
        parts = frames[frames.index(DELIMITER) + 2 :] if DELIMITER in frames else []
        if len(parts) >= 4:
            yield from self._board.fit(lane, parts)
