"""Carries HTTP/1.1 between a guest and a server. Each message is parsed, and written anew."""

import asyncio
import html
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from typing import TypeVar

import h11

from cellwall.model.destinations import parse_destination
from cellwall.services.gate.masking import Mask
from cellwall.services.gate.streams import READ, Stream, relay

NEEDS_HTTP_2 = "the client needs HTTP/2, as gRPC does, and the gate speaks only HTTP/1.1 to a secret's host"
_LONGEST_HEAD = 1 << 20
_LINGER = 2

Headers = list[tuple[bytes, bytes]]
_Head = TypeVar("_Head", h11.Response, h11.InformationalResponse)


class NotPassed(Exception):
    """The message is half a sentence, and holds nothing that the server sent."""


@dataclass
class Passing:
    """One request as it is sent on, and what becomes of its body and its reply."""

    method: bytes
    target: bytes
    headers: Headers
    mask: Mask
    masks_from: int = 0  # A reply of a lower status stays as it is.

    def sent(self, data: bytes) -> bytes:
        return data

    def headers_of(self, head: h11.Response | h11.InformationalResponse) -> Headers:
        return [(self.mask.whole(name), self.mask.whole(value)) for name, value in head.headers.raw_items()]

    def masked(self, head: _Head) -> _Head:
        reason = self.mask.whole(head.reason)
        return type(head)(status_code=head.status_code, headers=self.headers_of(head), reason=reason)

    def reply(self, response: h11.Response) -> h11.Response:
        if response.status_code < self.masks_from:
            self.mask = Mask([])
        return self.masked(response)

    def received(self, data: bytes, is_last: bool) -> bytes:
        return self.mask.rest() if is_last else self.mask.piece(data)


class Side:
    def __init__(self, role: type[h11.CLIENT] | type[h11.SERVER], stream: Stream) -> None:
        self.http, self.stream = h11.Connection(role, _LONGEST_HEAD), stream
        self.reader, self.writer = stream.reader, stream.writer

    async def next(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await self.reader.read(READ))
        return event

    async def send(self, event: h11.Event) -> None:
        self.writer.write(self.http.send(event) or b"")
        await self.writer.drain()

    async def refuse(self, status: int, why: str, is_xml: bool = False) -> None:
        text = f"Cellwall's gate did not pass this request on: {why}."
        if is_xml:  # As S3's clients read it.
            text = f"<Error><Code>AccessDenied</Code><Message>{html.escape(text, False)}</Message></Error>"
        body, kind = f"{text}\n".encode(), "application/xml" if is_xml else "text/plain"
        headers = [("Content-Type", kind), ("Content-Length", str(len(body))), ("Connection", "close")]
        with suppress(h11.ProtocolError, OSError):
            await self.send(
                h11.Response(status_code=status, headers=headers, reason=HTTPStatus(status).phrase)
            )
            await self.send(h11.Data(body))
            await self.send(h11.EndOfMessage())
            # A client that is still sending would see a reset, and not the reason.
            async with asyncio.timeout(_LINGER):
                while self.http.their_state is h11.SEND_BODY and await self.reader.read(READ):
                    pass


def check_request(request: h11.Request, host: str, port: int) -> None:
    """Many sites may share an address, and the server would pick one by what the request names."""
    if request.method == b"PRI":
        raise NotPassed(NEEDS_HTTP_2)
    named = [value.decode("latin-1") for name, value in request.headers if name == b"host"]
    with suppress(ValueError, IndexError):
        if (
            parse_destination(named[0], may_be_pattern=False) in ((host, port), (host, 0))
            and "/" not in named[0]
        ):
            if request.method.upper() in (b"CONNECT", b"TRACE", b"TRACK"):
                raise NotPassed(f"the method {request.method.decode()} could show a credential")
            if request.target.startswith(b"/"):
                return
    raise NotPassed("the request names another host than the one that was connected to")


class Exchange:
    def __init__(
        self, guest: Side, server: Stream, pass_on: Callable[[h11.Request], Awaitable[Passing]]
    ) -> None:
        self._guest, self._server = guest, Side(h11.CLIENT, server)
        self._pass_on = pass_on
        self._is_xml = False

    async def run(self, tell: Callable[[str], None], first: h11.Request | None = None) -> None:
        """`tell` is given half a sentence on what did not pass. `first` has been read already."""
        try:
            return await self._run(first)
        except NotPassed as error:
            status, why = 403, str(error)
        except (h11.ProtocolError, OSError) as error:
            # Its text could quote a header.
            if self._guest.http.their_state is not h11.ERROR:
                if getattr(error, "error_status_hint", 0) == 431:
                    tell(f"the reply has more than {_LONGEST_HEAD >> 20} MiB of headers")
                return self._guest.writer.transport.abort()
            status, why = 400, "it was not HTTP/1.1, or the connection broke"
        tell(why)
        return await self._guest.refuse(status, why, self._is_xml)

    async def _run(self, first: h11.Request | None) -> None:
        guest, server = self._guest, self._server
        while isinstance(request := first or await self._next_request(), h11.Request):
            first, self._is_xml = None, b"x-amz-date" in dict(request.headers)
            passing = await self._pass_on(request)
            headers = passing.headers
            if b"transfer-encoding" in dict(request.headers):
                headers = [each for each in headers if each[0].lower() != b"content-length"]
            await server.send(h11.Request(method=passing.method, target=passing.target, headers=headers))
            # Side by side, since a server may answer before it has read the whole request.
            sending = asyncio.create_task(self._send_body(passing))
            try:
                await self._pass_reply(passing)
            finally:
                sending.cancel()
                if isinstance(
                    failure := (await asyncio.gather(sending, return_exceptions=True))[0], NotPassed
                ):
                    raise failure
            if guest.http.our_state is h11.SWITCHED_PROTOCOL:
                # A frame has no end mark, so holding back its last bytes would stall it.
                server.writer.write(guest.http.trailing_data[0])
                guest.writer.write(passing.mask.whole(server.http.trailing_data[0]))
                return await relay(guest.stream, server.stream, passing.mask.whole)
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

    async def _send_body(self, passing: Passing) -> None:
        try:
            while isinstance(event := await self._guest.next(), h11.Data):
                if data := passing.sent(bytes(event.data)):
                    await self._server.send(h11.Data(data))
            await self._server.send(h11.EndOfMessage())
            # A client that hangs up wants no more of the reply.
            if isinstance(await self._guest.next(), h11.ConnectionClosed):
                self._server.writer.transport.abort()
        except (h11.ProtocolError, OSError):
            self._server.writer.transport.abort()
        except NotPassed:
            self._server.writer.transport.abort()
            raise

    async def _pass_reply(self, passing: Passing) -> None:
        while True:
            match event := await self._server.next():
                case h11.Response():
                    await self._guest.send(passing.reply(event))
                case h11.InformationalResponse():
                    await self._guest.send(passing.masked(event))
                case h11.Data():
                    await self._send_data(passing.received(bytes(event.data), False))
                case h11.EndOfMessage():
                    await self._send_data(passing.received(b"", True))
                    return await self._guest.send(h11.EndOfMessage())
                case _:
                    return None

    async def _send_data(self, data: bytes) -> None:
        if data:
            await self._guest.send(h11.Data(data))
