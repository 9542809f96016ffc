"""The host's end of the kernel's own channel, which `cellwall_guest.protocol.kernel_channel` describes.

A snapshot can fall in the middle of a message, in either direction. The bytes that were then on the host's
side are kept with it, so that a restored kernel neither loses nor repeats any.
"""

import asyncio
import base64
import socket
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from cellwall.store.checkpoints.manifests import unreadable
from cellwall.store.disk import read_record, write_record
from cellwall_guest.protocol import kernel_channel
from cellwall_guest.protocol.frames import Lane, Packet

_FORMAT = 1
_RECORD = "channel.json"  # In a snapshot's folder, if anything was on its way.
_READ = 1 << 17
# A stopped kernel has written at most a socket's buffer. One that writes on must not hold up the supervisor.
_MOST_READS = 64

InFlight = tuple[bytes, bytes]  # From the guest, and to it.


class Carrier(Protocol):
    def write(self, data: memoryview) -> int:
        """Gives how much was taken. After a short write it calls `KernelChannel.flush` when there is room."""

    def catch_up(self) -> None:
        """Deliver what the guest has written so far."""

    def take_back(self) -> bytes:
        """What was written and is not yet inside the sandbox."""

    def close(self) -> None: ...


class KernelChannel:
    def __init__(self, limit: int, deliver: Callable[[Packet], None], saved: InFlight) -> None:
        self.carrier: Carrier | None = None
        self._deliver = deliver
        from_guest, to_guest = saved
        self._reader = kernel_channel.Reader(limit, from_guest)
        self._unsent = bytearray(to_guest)
        self._at_pause: InFlight | None = None
        self._is_held = True

    @property
    def has_held_messages(self) -> bool:
        return self._at_pause is not None and len(self._unsent) > len(self._at_pause[1])

    def receive(self, data: bytes) -> None:
        """Raises `PeerError`."""
        for packet in self._reader.take(data):
            self._deliver(packet)

    def send(self, parts: list[bytes]) -> None:
        self._unsent += kernel_channel.pack(Lane.SHELL, parts)
        self.flush()

    def flush(self) -> None:
        if self._unsent and self.carrier is not None and not self._is_held:
            with memoryview(self._unsent) as data:
                taken = self.carrier.write(data)
            del self._unsent[:taken]

    def hold(self) -> int:
        """Gives how much is unsent. What is sent from now on is for after the snapshot."""
        self._is_held = True
        return len(self._unsent)

    def note_pause(self, unsent: int) -> None:
        """The kernel no longer reads or writes. `unsent` is what `hold` gave."""
        if self.carrier is not None:
            self.carrier.catch_up()
            self._unsent[:0] = (unread := self.carrier.take_back())
            self._at_pause = bytes(self._reader.unfinished), bytes(self._unsent[: len(unread) + unsent])

    def keep_with(self, snapshot: Path) -> None:
        if self._at_pause is not None and any(self._at_pause):
            from_guest, to_guest = (base64.b64encode(each).decode() for each in self._at_pause)
            write_record(snapshot / _RECORD, _FORMAT, {"from": from_guest, "to": to_guest}, durable=False)

    def release(self) -> None:
        self._is_held, self._at_pause = False, None
        self.flush()


def in_flight(snapshot: Path | None) -> InFlight:
    if snapshot is None or not (snapshot / _RECORD).exists():
        return b"", b""
    try:
        record = read_record(snapshot / _RECORD, _FORMAT)
        return base64.b64decode(record["from"]), base64.b64decode(record["to"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise unreadable(f"The snapshot's {_RECORD}", error) from None


class SocketCarrier:
    """A socket pair, of which the kernel has `theirs`. A descriptor that it sends is dropped unopened."""

    def __init__(
        self,
        ends: tuple[socket.socket, socket.socket],
        on_data: Callable[[bytes], None],
        on_room: Callable[[], None],
    ) -> None:
        self._ours, self._theirs = ends
        self._on_data = on_data
        self._on_room = on_room
        self._loop = asyncio.get_running_loop()
        self._is_open = True
        self._loop.add_reader(self._ours, self._read)

    def _read(self) -> bool:
        try:
            data = self._ours.recv(_READ, socket.MSG_DONTWAIT)
        except BlockingIOError:
            return False
        except ConnectionError:
            data = b""
        self._on_data(data)
        return bool(data)

    def catch_up(self) -> None:
        for _ in range(_MOST_READS):
            if not (self._is_open and self._read()):
                return

    def write(self, data: memoryview) -> int:
        taken = 0
        if self._is_open:
            try:
                with suppress(BlockingIOError):
                    taken = self._ours.send(data, socket.MSG_DONTWAIT)
            except ConnectionError:
                self._loop.call_soon(self._on_data, b"")
                return len(data)
            if taken < len(data):
                self._loop.add_writer(self._ours, self._writable)
        return taken

    def _writable(self) -> None:
        self._loop.remove_writer(self._ours)
        self._on_room()

    def take_back(self) -> bytes:
        unread = bytearray()
        with suppress(BlockingIOError):
            while self._is_open and (data := self._theirs.recv(_READ, socket.MSG_DONTWAIT)):
                unread += data
        return bytes(unread)

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            self._loop.remove_reader(self._ours)
            self._loop.remove_writer(self._ours)
