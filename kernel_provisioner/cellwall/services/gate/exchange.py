"""Carries HTTP/1.1 between a guest and a secret's host. Each message is parsed, and written anew."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

import h11

from cellwall.model.destinations import parse_destination
from cellwall.services.gate.swapping import Swapper

_READ = 1 << 16


class NotPassed(Exception):
    """The message is half a sentence, and holds nothing that the server sent."""


class Side:
    def __init__(
        self,
        role: type[h11.CLIENT] | type[h11.SERVER],
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
    ) -> None:
        self.http, self.reader, self.writer = h11.Connection(role), reader, writer

    async def next(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await self.reader.read(_READ))
        return event

    async def send(self, event: h11.Event) -> None:
        self.writer.write(self.http.send(event) or b"")
        await self.writer.drain()

    async def refuse(self, status: int, why: str) -> None:
        body = f"Cellwall's gate did not pass this request on: {why}.\n".encode()
        headers = [
            ("Content-Type", "text/plain"),
            ("Content-Length", str(len(body))),
            ("Connection", "close"),
        ]
        with suppress(h11.ProtocolError, OSError):
            for event in (
                h11.Response(status_code=status, headers=headers),
                h11.Data(body),
                h11.EndOfMessage(),
            ):
                await self.send(event)


def check_request(request: h11.Request, host: str, port: int) -> None:
    """Many sites may share an address, and the server would pick one by what the request names."""
    named = [value.decode("latin-1") for name, value in request.headers if name == b"host"]
    with suppress(ValueError, IndexError):
        if (
            parse_destination(named[0], may_be_pattern=False) in ((host, port), (host, 0))
            and "/" not in named[0]
        ):
            if request.method.upper() in (b"CONNECT", b"TRACE", b"TRACK"):
                raise NotPassed(f"the method {request.method.decode()} is not allowed for a secret's host")
            if request.target.startswith(b"/"):
                return
    raise NotPassed("the request names another host than the one that was connected to")


class Exchange:
    def __init__(self, guest: Side, server: Side, swapper: Swapper, on_request: Callable[[], None]) -> None:
        self._guest, self._server = guest, server
        self._swapper = swapper
        self._on_request = on_request

    async def run(self, host: str, port: int) -> None:
        """Raises NotPassed, h11.ProtocolError, OverflowError or OSError."""
        guest, server = self._guest, self._server
        while isinstance(request := await self._next_request(), h11.Request):
            check_request(request, host, port)
            headers = self._swapper.request_headers(request.headers.raw_items())
            if b"transfer-encoding" in dict(request.headers):
                headers = [each for each in headers if each[0].lower() != b"content-length"]
            self._on_request()
            await server.send(h11.Request(method=request.method, target=request.target, headers=headers))
            # Side by side, since a server may answer before it has read the whole request.
            sending = asyncio.create_task(self._send_body())
            try:
                await self._pass_reply()
            finally:
                sending.cancel()
            if guest.http.our_state is h11.SWITCHED_PROTOCOL:
                return await self._pass_bytes()
            if {*guest.http.states.values(), *server.http.states.values()} != {h11.DONE}:
                return None
            guest.http.start_next_cycle()
            server.http.start_next_cycle()
        return None

    async def _next_request(self) -> object:
        """None if the server hangs up first. The client then sees that, as it would have without the gate."""
        waits = [asyncio.create_task(each) for each in (self._guest.next(), self._server.reader.read(1))]
        try:
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
            return None if waits[1].done() else waits[0].result()
        finally:
            for each in waits:
                each.cancel()
            await asyncio.gather(*waits, return_exceptions=True)

    async def _send_body(self) -> None:
        try:
            while isinstance(event := await self._guest.next(), h11.Data):
                await self._server.send(h11.Data(event.data))
            await self._server.send(h11.EndOfMessage())
            # A client that hangs up wants no more of the reply.
            if isinstance(await self._guest.next(), h11.ConnectionClosed):
                self._server.writer.transport.abort()
        except (h11.ProtocolError, OSError):
            self._server.writer.transport.abort()

    async def _pass_reply(self) -> None:
        guest, swapper = self._guest, self._swapper
        while True:
            match event := await self._server.next():
                case h11.Response() | h11.InformationalResponse():
                    headers = [
                        (swapper.masked(name), swapper.masked(value))
                        for name, value in event.headers.raw_items()
                    ]
                    reason = swapper.masked(event.reason)
                    await guest.send(
                        type(event)(status_code=event.status_code, headers=headers, reason=reason)
                    )
                case h11.Data():
                    await self._send_data(swapper.masked_piece(bytes(event.data)))
                case h11.EndOfMessage():
                    await self._send_data(swapper.rest())
                    return await guest.send(h11.EndOfMessage())
                case _:
                    return None

    async def _send_data(self, data: bytes) -> None:
        if data:
            await self._guest.send(h11.Data(data))

    async def _pass_bytes(self) -> None:
        """After an upgrade, as to a WebSocket. Nothing is swapped, and what comes back is still masked."""

        async def copy(source: Side, target: Side, change: Callable[[bytes], bytes]) -> None:
            data = source.http.trailing_data[0]
            with suppress(OSError):
                while data or (data := await source.reader.read(_READ)):
                    target.writer.write(change(data))
                    await target.writer.drain()
                    data = b""
            target.writer.close()

        # A frame has no end mark, so holding back its last bytes would stall it.
        await asyncio.gather(
            copy(self._guest, self._server, bytes), copy(self._server, self._guest, self._swapper.masked)
        )
