"""Connected sockets as streams, with or without TLS."""

import asyncio
import socket
import ssl
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass

READ = 1 << 20
TLS_HANDSHAKE = b"\x16"  # A client's first byte.


@dataclass(frozen=True)
class Stream:
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    @property
    def tls(self) -> ssl.SSLObject:
        session: ssl.SSLObject = self.writer.get_extra_info("ssl_object")
        return session


@asynccontextmanager
async def accepted(sock: socket.socket, context: ssl.SSLContext | None = None) -> AsyncIterator[Stream]:
    """As a server. It works on a copy of the socket. Raises OSError."""
    loop, reader = asyncio.get_running_loop(), asyncio.StreamReader(READ)
    protocol = asyncio.StreamReaderProtocol(reader)
    transport, _ = await loop.connect_accepted_socket(lambda: protocol, sock.dup(), ssl=context)
    with closing(writer := asyncio.StreamWriter(transport, protocol, reader, loop)):
        yield Stream(reader, writer)


@asynccontextmanager
async def opened(
    sock: socket.socket, context: ssl.SSLContext | None = None, host: str = ""
) -> AsyncIterator[Stream]:
    """The same, as the client of this host."""
    reader, writer = await asyncio.open_connection(
        sock=sock.dup(), ssl=context, server_hostname=host if context else None, limit=READ
    )
    with closing(writer):
        yield Stream(reader, writer)


async def relay(guest: Stream, server: Stream, change: Callable[[bytes], bytes] = bytes) -> None:
    """Passes bytes both ways. `change` is for those of the server."""

    async def copy(source: Stream, target: Stream, change: Callable[[bytes], bytes]) -> None:
        with suppress(OSError):
            while data := await source.reader.read(READ):
                target.writer.write(change(data))
                await target.writer.drain()
            if target.writer.can_write_eof():
                return target.writer.write_eof()
        return target.writer.close()

    await asyncio.gather(copy(guest, server, bytes), copy(server, guest, change))
