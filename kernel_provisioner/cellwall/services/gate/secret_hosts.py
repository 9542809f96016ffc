"""Ends TLS for the hosts that a secret names, and for no others. The real server is verified first."""

import socket
import ssl
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from functools import lru_cache
from typing import Any

import h11

from cellwall.backends.children import readable
from cellwall.model.destinations import openings_of
from cellwall.model.secrets import AWS, HEADER, POSTGRES, Secret
from cellwall.services.gate import postgres, s3
from cellwall.services.gate.authority import Authority
from cellwall.services.gate.exchange import NEEDS_HTTP_2, Exchange, Passing, Side, check_request
from cellwall.services.gate.streams import TLS_HANDSHAKE, accepted, opened, relay
from cellwall.services.gate.swapping import Swapper
from cellwall.services.gate.trust import trusted_authorities
from cellwall_guest.protocol.outside import join, ports_open_to

_HTTPS = 443
_NOT_TRUSTED = (
    "the client broke off TLS. If it pins certificates or brings its own, it cannot use a secret's host, "
    "unless it is told to trust the file in $SSL_CERT_FILE"
)


class SecretHosts:
    def __init__(self, setup: dict[str, Any], tell: Callable[[dict[str, Any]], None]) -> None:
        self._secrets = [Secret(**each) for each in setup["secrets"]]
        self._openings = [openings_of(each.hosts, bare=[each.usual_port]) for each in self._secrets]
        self._signers = {each.name: s3.Signer(each) for each in self._secrets if each.kind == AWS}
        self._tell = tell
        authority = Authority(bytes.fromhex(setup["seed"]))
        self.authority = authority.certificate
        self._posing_as = lru_cache(64)(authority.context_for)
        self._verifying = lru_cache(64)(_verifying)

    def _for(self, host: str, port: int) -> list[Secret]:
        pairs = zip(self._secrets, self._openings, strict=True)
        return [secret for secret, openings in pairs if port in ports_open_to(host, openings)]

    def has(self, host: str, port: int) -> bool:
        return bool(self._for(host, port))

    async def serve(self, guest: socket.socket, server: socket.socket, host: str, port: int) -> None:
        guest.setblocking(False)
        server.setblocking(False)
        secrets, where = self._for(host, port), {"destination": join(host, port)}

        def on_use(name: str) -> None:
            self._tell(where | {"secrets": [name]})

        def on_refusal(why: str) -> None:
            self._tell(where | {"why": why})

        with guest, server, suppress(OSError):
            if logins := [each for each in secrets if each.kind == POSTGRES]:
                door = postgres.Door(
                    guest, server, host, self._posing_as(host, "postgresql"), self._verifying
                )
                return await door.serve(logins, on_use, on_refusal)
            await readable(guest.fileno())
            is_tls = guest.recv(1, socket.MSG_PEEK) == TLS_HANDSHAKE
            # In the clear, a placeholder stays one. A signature may travel so, as it would without the gate.
            signer = next((self._signers[each.name] for each in secrets if each.kind == AWS), None)
            own = [each for each in secrets if each.kind == HEADER and is_tls]
            swapper = Swapper(own, (each.value for each in self._secrets), on_use)

            async def pass_on(request: h11.Request) -> Passing:
                check_request(request, host, port)
                if signer is None or not signer.is_for(request):
                    return swapper.pass_on(request)
                passing = await signer.pass_on(request, host)
                on_use(signer.name)
                return passing

            async with AsyncExitStack() as streams:
                enter = streams.enter_async_context
                try:
                    near = await enter(
                        accepted(guest, self._posing_as(host, "http/1.1", "h2") if is_tls else None)
                    )
                except OSError:
                    return on_refusal(_NOT_TRUSTED)
                if is_tls and near.tls.selected_alpn_protocol() == "h2":
                    return on_refusal(NEEDS_HTTP_2)
                try:
                    far = await enter(
                        opened(server, self._verifying("", "http/1.1") if is_tls else None, host)
                    )
                except ssl.SSLCertVerificationError as error:
                    on_refusal(why := f"the server's certificate was not accepted ({error.verify_message})")
                    with suppress(h11.ProtocolError):
                        await (side := Side(h11.SERVER, near)).next()
                        await side.refuse(502, why)
                    return None
                if is_tls or (signer and port != _HTTPS):
                    return await Exchange(Side(h11.SERVER, near), far, pass_on).run(on_refusal)
                return await relay(near, far)
        return None


def _verifying(file: str, protocol: str) -> ssl.SSLContext:
    """Trusts the authorities in this file, or else the host's."""
    hosts = None if file else trusted_authorities().decode() or None
    context = ssl.create_default_context(cafile=file or None, cadata=hosts)
    context.set_alpn_protocols([protocol])
    return context
