"""Ends TLS for the hosts that a secret names, and for no others. The real server is verified first."""

import asyncio
import socket
import ssl
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import lru_cache
from typing import Any

import h11

from cellwall.backends.children import readable
from cellwall.model.destinations import openings_of
from cellwall.model.secrets import Secret
from cellwall.services.gate.authority import Authority
from cellwall.services.gate.exchange import Exchange, NotPassed, Side
from cellwall.services.gate.swapping import Swapper
from cellwall.services.gate.trust import trusted_authorities
from cellwall_guest.protocol.outside import join, ports_open_to

_TLS_HANDSHAKE = b"\x16"
_PATIENCE = 30


class SecretHosts:
    def __init__(self, setup: dict[str, Any], tell: Callable[[dict[str, Any]], None]) -> None:
        self._secrets = [Secret(**each) for each in setup["secrets"]]
        self._openings = [openings_of(each.hosts, bare=[443]) for each in self._secrets]
        self._tell = tell
        authority = Authority(bytes.fromhex(setup["seed"]))
        self.authority = authority.certificate
        self._posing_as = lru_cache(64)(authority.context_for)
        self._verifying = ssl.create_default_context(cadata=trusted_authorities().decode() or None)
        self._verifying.set_alpn_protocols(["http/1.1"])

    def _for(self, host: str, port: int) -> list[Secret]:
        pairs = zip(self._secrets, self._openings, strict=True)
        return [secret for secret, openings in pairs if port in ports_open_to(host, openings)]

    def has(self, host: str, port: int) -> bool:
        return bool(self._for(host, port))

    async def serve(self, guest: socket.socket, server: socket.socket, host: str, port: int) -> None:
        guest.setblocking(False)
        with ExitStack() as cleanup, suppress(OSError):
            for each in (guest, server):
                cleanup.enter_context(each)
            await readable(guest.fileno())
            if guest.recv(1, socket.MSG_PEEK) != _TLS_HANDSHAKE:
                # In the clear, a placeholder stays one.
                await asyncio.gather(_copy(guest, server), _copy(server, guest))
            else:
                await self._serve_tls(cleanup, guest.dup(), server.dup(), host, port)

    async def _serve_tls(
        self, cleanup: ExitStack, near: socket.socket, far: socket.socket, host: str, port: int
    ) -> None:
        loop, reader = asyncio.get_running_loop(), asyncio.StreamReader()
        protocol, where = asyncio.StreamReaderProtocol(reader), join(host, port)
        transport, _ = await loop.connect_accepted_socket(lambda: protocol, near, ssl=self._posing_as(host))
        cleanup.callback(transport.close)
        guest = Side(h11.SERVER, reader, asyncio.StreamWriter(transport, protocol, reader, loop))
        swapper = Swapper(self._for(host, port), self._secrets)

        def note_use() -> None:
            if swapper.used:
                self._tell({"destination": where, "secrets": sorted(swapper.used)})
                swapper.used.clear()

        try:
            streams = await asyncio.open_connection(
                sock=far, ssl=self._verifying, server_hostname=host, ssl_handshake_timeout=_PATIENCE
            )
            cleanup.callback(streams[1].close)
            return await Exchange(guest, Side(h11.CLIENT, *streams), swapper, note_use).run(host, port)
        except ssl.SSLCertVerificationError as error:
            status, why = 502, f"the server's certificate was not accepted ({error.verify_message})"
            with suppress(h11.ProtocolError):
                await guest.next()
        except (NotPassed, OverflowError) as error:
            status, why = 403, str(error)
        except (h11.ProtocolError, OSError):
            # Its text could quote a header.
            is_guests = guest.http.their_state is h11.ERROR
            status, why = 400 if is_guests else 502, "it was not HTTP/1.1, or the connection broke"
            if not is_guests:
                return transport.abort()
        self._tell({"destination": where, "why": why})
        return await guest.refuse(status, why)


async def _copy(source: socket.socket, target: socket.socket) -> None:
    loop = asyncio.get_running_loop()
    with suppress(OSError):
        while data := await loop.sock_recv(source, 1 << 16):
            await loop.sock_sendall(target, data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)
