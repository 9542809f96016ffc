"""Logs in to PostgreSQL for the guest, with SCRAM over verified TLS, and then only passes bytes."""

import asyncio
import socket
import ssl
import struct
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack

from scramp import ScramClient, ScramException

from cellwall.backends.children import readable
from cellwall.model.secrets import Secret
from cellwall.services.gate.exchange import NotPassed
from cellwall.services.gate.streams import TLS_HANDSHAKE, Stream, accepted, opened, relay

_WANTS_TLS, _WANTS_GSS = (struct.pack("!II", 8, code) for code in (80877103, 80877104))
_CANCEL, _VERSION_3 = struct.pack("!I", 80877102), b"\0\3"
_LOGGED_IN, _SASL, _SASL_GOES_ON, _SASL_ENDS = 0, 10, 11, 12
_LONGEST_MESSAGE = 10_000  # PostgreSQL's own, for the first.
_PATIENCE = 60


def _message(kind: bytes, body: bytes) -> bytes:
    return kind + struct.pack("!I", len(body) + 4) + body


async def _body_from(stream: Stream) -> bytes:
    if not 8 <= (size := int.from_bytes(await stream.reader.readexactly(4))) <= _LONGEST_MESSAGE:
        raise NotPassed("it was not PostgreSQL's protocol")
    return await stream.reader.readexactly(size - 4)


class _Rejected(Exception):
    """The server's own message of error has gone to the guest."""


class Door:
    """For one connection."""

    def __init__(
        self,
        guest: socket.socket,
        server: socket.socket,
        host: str,
        posing: ssl.SSLContext,
        verifying: Callable[[str, str], ssl.SSLContext],
    ) -> None:
        self._guest, self._server, self._host = guest, server, host
        self._posing, self._verifying = posing, verifying
        self._loop, self._streams = asyncio.get_running_loop(), AsyncExitStack()

    async def serve(
        self, logins: Sequence[Secret], on_use: Callable[[str], None], on_refusal: Callable[[str], None]
    ) -> None:
        """Raises OSError."""
        async with self._streams:
            async with asyncio.timeout(_PATIENCE):
                near = await self._greet()
            try:
                async with asyncio.timeout(_PATIENCE):
                    first = await _body_from(near)
                    secret = logins[0] if first.startswith(_CANCEL) else _login_for(first, logins)
                    far = await self._secured(secret)
                    far.writer.write(_message(b"", first))
                    if not first.startswith(_CANCEL):
                        on_use(secret.name)
                        await _log_in(near, far, secret)
            except NotPassed as error:
                on_refusal(str(error))
                text = f"SFATAL\0VFATAL\0C28000\0MCellwall's gate did not log in: {error}\0\0"
                near.writer.write(_message(b"E", text.encode()))
            except (_Rejected, EOFError):
                pass
            else:
                # The answer to a cancellation is that the server hangs up.
                await (far.reader.read(1) if first.startswith(_CANCEL) else relay(near, far))

    async def _greet(self) -> Stream:
        """Clients send each of these small requests whole, and wait."""
        while True:
            await readable(self._guest.fileno())
            if (start := self._guest.recv(8, socket.MSG_PEEK)) in (_WANTS_TLS, _WANTS_GSS):
                self._guest.recv(8)
                await self._loop.sock_sendall(self._guest, b"S" if start == _WANTS_TLS else b"N")
            if start != _WANTS_GSS:
                is_tls = start == _WANTS_TLS or start.startswith(TLS_HANDSHAKE)
                return await self._streams.enter_async_context(
                    accepted(self._guest, self._posing if is_tls else None)
                )

    async def _secured(self, secret: Secret) -> Stream:
        await self._loop.sock_sendall(self._server, _WANTS_TLS)
        if await self._loop.sock_recv(self._server, 1) != b"S":
            raise NotPassed("the server offers no TLS")
        try:
            context = self._verifying(secret.options.get("sslrootcert", ""), "postgresql")
            return await self._streams.enter_async_context(opened(self._server, context, self._host))
        except ssl.SSLCertVerificationError as error:
            raise NotPassed(
                f"the server's certificate was not accepted ({error.verify_message}); "
                f"the secret {secret.name} can name its authority's file as sslrootcert"
            ) from None
        except ssl.SSLError as error:
            raise NotPassed(f"TLS to the server failed ({error.reason})") from None


def _login_for(first: bytes, logins: Sequence[Secret]) -> Secret:
    words = first[4:].split(b"\0")
    # The server would take the last of several.
    users = [value for key, value in zip(words[::2], words[1::2], strict=False) if key == b"user"]
    for secret in logins if first.startswith(_VERSION_3) else ():
        if users == [secret.options["user"].encode()]:
            return secret
    raise NotPassed(f"its secrets are only for the user {', '.join(each.options['user'] for each in logins)}")


async def _log_in(near: Stream, far: Stream, secret: Secret) -> None:
    async def next_step() -> tuple[int, bytes]:
        while True:
            kind, body = await far.reader.readexactly(1), await _body_from(far)
            if kind == b"R":
                return int.from_bytes(body[:4]), body[4:]
            near.writer.write(_message(kind, body))
            if kind == b"E":
                raise _Rejected

    async def expected(step: int) -> str:
        found, data = await next_step()
        if found != step:
            raise NotPassed("the server broke off SCRAM")
        return data.decode("ascii", "replace")

    step, offered = await next_step()
    if step == _SASL:
        try:
            binding = ("tls-server-end-point", far.tls) if b"-PLUS" in offered else None
            scram = ScramClient(
                offered.decode("ascii", "replace").split("\0")[:-2], "-", secret.value, binding
            )
            first = scram.get_client_first().encode()
            chosen = scram.mechanism_name.encode() + b"\0" + struct.pack("!I", len(first))
            far.writer.write(_message(b"p", chosen + first))
            scram.set_server_first(await expected(_SASL_GOES_ON))
            far.writer.write(_message(b"p", (await asyncio.to_thread(scram.get_client_final)).encode()))
            scram.set_server_final(await expected(_SASL_ENDS))
        except ScramException:  # Its text could quote the password.
            raise NotPassed("SCRAM failed between it and the server") from None
        await expected(_LOGGED_IN)
    elif step != _LOGGED_IN:
        raise NotPassed("the server asks for another method than scram-sha-256")
    near.writer.write(_message(b"R", struct.pack("!I", _LOGGED_IN)))
