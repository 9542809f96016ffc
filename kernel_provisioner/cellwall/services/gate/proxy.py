"""Goes through the host's proxy. Its login stays in this process."""

import asyncio
import base64
import ipaddress
import os
import socket
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

import h11

from cellwall.backends.children import readable
from cellwall.model.addresses import Reach, address_of, reach_of
from cellwall.services.gate.dialing import Refusal, addresses_of, first_to_connect
from cellwall.services.gate.exchange import Exchange, Passing, Side, check_request
from cellwall.services.gate.masking import Mask
from cellwall.services.gate.streams import accepted, opened
from cellwall_guest.protocol.outside import join

PLAIN_PORT = 80  # Proxies take its requests one by one, and commonly refuse a tunnel to it.
_LONGEST_HEAD = 1 << 16
_LOGIN_NEEDED = 407

Tell = Callable[[dict[str, Any]], None]


class Declined(Refusal):
    """The proxy answered, and does not carry this destination."""


def _is_exempt(host: str, port: int, no_proxy: str) -> bool:
    address = address_of(host)
    for entry in no_proxy.split(",") if address else ():
        with suppress(ValueError):
            if address in ipaddress.ip_network(entry.strip(), strict=False):
                return True
    is_own = address is not None and reach_of(address) is Reach.LOOPBACK
    return is_own or bool(proxy_bypass_environment(join(host, port), {"no": no_proxy.replace("*.", ".")}))


def proxy_for(host: str, port: int, tell: Tell) -> "Proxy | None":
    """Raises Refusal."""
    proxies = getproxies_environment()
    scheme = next(filter(proxies.get, ("http" if port == PLAIN_PORT else "https", "all")), None)
    if scheme is None or _is_exempt(host, port, proxies.get("no", "")):
        return None
    return Proxy(proxies[scheme].strip(), f"{scheme.upper()}_PROXY", tell)


class Proxy:
    def __init__(self, url: str, variable: str, tell: Tell) -> None:
        try:
            parts = urlsplit(url if "://" in url else f"http://{url}")
            self._host, self._port = parts.hostname or "", parts.port or 80
        except ValueError:  # Its text could quote the login.
            raise Refusal(f"the host's {variable} is not a URL; escape any / # ? in its login") from None
        if parts.scheme != "http":
            raise Refusal(
                f"the host's {variable} is of the kind {parts.scheme[:10]}://, and only http:// works"
            )
        self._variable, self._tell = variable, tell
        self._headers: list[tuple[bytes, bytes]] = []
        self._private: list[str] = []
        if parts.username is not None:
            login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
            encoded = base64.b64encode(os.fsencode(login))
            self._headers, self._private = [(b"Proxy-Authorization", b"Basic " + encoded)], [login]

    async def connected(self) -> socket.socket:
        try:
            return await first_to_connect(await addresses_of(self._host, self._port), self._port)
        except OSError as error:
            why = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise Refusal(f"the proxy in the host's {self._variable} cannot be reached ({why})") from None

    async def tunnel(self, host: str, port: int) -> socket.socket:
        """Raises Refusal or OSError."""
        http, target = h11.Connection(h11.CLIENT), join(host, port).encode()
        request = h11.Request(method="CONNECT", target=target, headers=[(b"Host", target), *self._headers])
        with ExitStack() as on_failure:
            sock = on_failure.enter_context(await self.connected())
            await asyncio.get_running_loop().sock_sendall(sock, http.send(request))
            http.send(h11.EndOfMessage())
            http.receive_data(await _head_from(sock))
            status = 0
            with suppress(h11.ProtocolError):
                status = getattr(http.next_event(), "status_code", 0)
            if status in (401, _LOGIN_NEEDED):
                raise Declined(f"the proxy wants another login than the host's {self._variable} gives")
            if status // 100 != 2:
                raise Declined(f"the proxy refused it (status {status})" if status else "the proxy hung up")
            on_failure.pop_all()
        return sock

    async def forward(self, guest: socket.socket, proxy: socket.socket, host: str, port: int) -> None:
        async def pass_on(request: h11.Request) -> Passing:
            check_request(request, host, port)
            headers = [
                each for each in request.headers.raw_items() if each[0].lower() != b"proxy-authorization"
            ]
            target = b"http://" + join(host, 0).encode() + request.target
            # A proxy's own page of error may quote the request.
            return Passing(
                request.method, target, headers + self._headers, Mask(self._private), masks_from=400
            )

        with guest, proxy, suppress(OSError):
            async with accepted(guest) as near, opened(proxy) as far:
                where = {"destination": join(host, port)}
                await Exchange(Side(h11.SERVER, near), far, pass_on).run(
                    lambda why: self._tell(where | {"why": why})
                )


async def _head_from(sock: socket.socket) -> bytes:
    """Leaves what follows it, since a server may speak first."""
    head = b""
    while not head.endswith((b"\r\n\r\n", b"\n\n")) and len(head) < _LONGEST_HEAD:
        try:
            if not (byte := sock.recv(1)):
                break
            head += byte
        except BlockingIOError:
            await readable(sock.fileno())
    return head
