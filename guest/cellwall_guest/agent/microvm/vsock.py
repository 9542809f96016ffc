"""The guest's listeners. They outlive the unplugging of the vsock device; connections do not."""

import fcntl
import os
import select
import socket
import struct
import time

from cellwall_guest.protocol import microvm as wire

_ADD_ENTROPY, _RESEED = 0x40085203, 0x5207


def listen(port: int) -> socket.socket:
    listener = socket.socket(socket.AF_VSOCK)
    listener.bind((socket.VMADDR_CID_ANY, port))
    listener.listen()
    return listener


def receive(connection: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (more := connection.recv(size - len(data))):
            raise ConnectionResetError
        data += more
    return data


def _is_plugged() -> bool:
    with open("/dev/vsock", "rb", buffering=0) as device:
        answer = fcntl.ioctl(device, socket.IOCTL_VM_SOCKETS_GET_LOCAL_CID, bytes(4))
    return int.from_bytes(answer, "little") != socket.VMADDR_CID_ANY


def _bring_up_to_date(now: int, seed: bytes) -> None:
    time.clock_settime_ns(time.CLOCK_REALTIME, now)
    with open("/dev/urandom", "rb", buffering=0) as source:
        fcntl.ioctl(source, _ADD_ENTROPY, struct.pack("ii", 8 * len(seed), len(seed)) + seed)
        fcntl.ioctl(source, _RESEED)


class StreamPort:
    def __init__(self) -> None:
        self._console = os.dup(0)
        self._listener = listen(wire.STREAM_PORT)
        os.write(self._console, wire.BOOTED)

    def accept(self) -> socket.socket:
        """Wait for the host, and take its clock and a fresh seed."""
        is_asked = False
        while True:
            ready, _, _ = select.select(
                [self._console, self._listener.fileno()], [], [], 0.005 if is_asked else None
            )
            if self._console in ready:
                is_asked |= b"\n" in os.read(self._console, 256)
            # A connection that came while the driver was starting could leave the device dead.
            if is_asked and _is_plugged():
                is_asked = False
                os.write(self._console, wire.READY)
            if self._listener.fileno() in ready:
                connection, _ = self._listener.accept()
                try:
                    _bring_up_to_date(*wire.PREAMBLE.unpack(receive(connection, wire.PREAMBLE.size)))
                    return connection
                except ConnectionError:
                    connection.close()
