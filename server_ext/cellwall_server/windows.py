"""Shows a sandbox's server in the browser, under an origin of its own that only its user can enter.

Each is a *window*: a random name below `localhost`, or below the domain that the administrator has given. A
ticket in its first address becomes a cookie, which the sandbox never sees.
"""

import asyncio
import hmac
import re
import secrets
from contextlib import closing, suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

import h11

from cellwall.client.control import ControlClient
from cellwall.model import control_calls as api
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.grants import PORT
from cellwall.model.tasks import beside, until_either
from cellwall.services.gate.exchange import Exchange, Headers, NotPassed, Passing, Side
from cellwall.services.gate.masking import Mask
from cellwall.services.gate.streams import Stream

_COOKIE, _ENTRANCE = b"cellwall-window=", b"/cellwall-enter/"
_POLICY = (
    b"default-src 'self' 'unsafe-inline' 'unsafe-eval' data: blob:; form-action 'self'; "
    b"frame-ancestors 'self'; "
    b"sandbox allow-scripts allow-same-origin allow-forms allow-modals allow-downloads"
)
_OWN_HEADERS = [
    (b"Content-Security-Policy", _POLICY),
    (b"Referrer-Policy", b"same-origin"),
    (b"Cross-Origin-Opener-Policy", b"same-origin"),
    (b"Cross-Origin-Resource-Policy", b"same-origin"),
    (b"X-DNS-Prefetch-Control", b"off"),
]
# Many others have the browser contact a server, as Link, Alt-Svc and Report-To do.
_PASSED = (
    *(b"content-type", b"content-length", b"content-encoding", b"content-range", b"content-disposition"),
    *(
        b"transfer-encoding",
        b"connection",
        b"upgrade",
        b"accept-ranges",
        b"cache-control",
        b"etag",
        b"expires",
    ),
    *(b"last-modified", b"vary", b"date", b"location", b"set-cookie"),
)
_CHECK_EVERY, _PATIENCE = 2, 30
_NO_ORIGIN = (
    "Jupyter is on another machine, and has no second origin for a sandbox's pages, which must never "
    "have its own. Its administrator can set CellwallApp.window_origin."
)


@dataclass
class _Window:
    control: ControlClient
    port: int
    host: str
    key: bytes = field(default_factory=lambda: secrets.token_hex(16).encode())

    async def is_granted(self) -> bool:
        with suppress(SandboxError):
            grants = await self.control.call(api.Grants())
            return any((each["kind"], each["subject"]) == (PORT, str(self.port)) for each in grants)
        return False


class _Shown(Passing):
    def headers_of(self, head: h11.Response | h11.InformationalResponse) -> Headers:
        kept = [
            (name, re.sub(rb"(?i);\s*domain\s*=[^;]*", b"", value) if name == b"set-cookie" else value)
            for name, value in head.headers
            if name in _PASSED or name.startswith(b"sec-websocket-")
        ]
        return kept + _OWN_HEADERS


class Windows:
    def __init__(self, origin: str, listen: str) -> None:
        """`origin` has a * for each window's name, and a proxy leads it to the address `listen`."""
        self._origin, self._listen = origin, listen
        self._windows: dict[tuple[str, int], _Window] = {}
        self._listener: asyncio.Server | None = None

    async def open(self, sandbox: str, control: ControlClient, port: int, is_local: bool) -> str:
        """The address at which to enter. `is_local` says whether the browser is on this machine."""
        if not (is_local or self._origin):
            raise SandboxError(ErrorCode.NOT_ALLOWED, _NO_ORIGIN)
        if self._listener is None:
            host, _, number = self._listen.rpartition(":")
            self._listener = await asyncio.start_server(self._serve, host, int(number))
        origin = self._origin or f"http://*.localhost:{self._listener.sockets[0].getsockname()[1]}"
        host = urlsplit(origin).netloc.replace("*", f"cw{secrets.token_hex(8)}").lower()
        window = self._windows.get((sandbox, port)) or _Window(control, port, host)
        window.control = control  # A restart brings another.
        if not await window.is_granted():
            raise SandboxError(ErrorCode.NOT_ALLOWED, f"The port {port} is not granted.")
        self._windows[sandbox, port] = window
        return f"{urlsplit(origin).scheme}://{window.host}{(_ENTRANCE + window.key).decode()}"

    def close(self) -> None:
        if self._listener is not None:
            self._listener.close()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(OSError, h11.ProtocolError):
            browser = Side(h11.SERVER, Stream(reader, writer))
            if not isinstance(request := await asyncio.wait_for(browser.next(), _PATIENCE), h11.Request):
                return
            host = dict(request.headers).get(b"host", b"").decode("latin-1").lower()
            window = next((each for each in self._windows.values() if each.host == host), None)
            if window and hmac.compare_digest(request.target, _ENTRANCE + window.key):
                return await self._let_in(browser, window)
            if window is None or not _has_key(request, window) or not await window.is_granted():
                return await browser.refuse(403, "open this page from JupyterLab, while its port is granted")
            try:
                await _carry(browser, request, window)
            except SandboxError as error:
                await browser.refuse(502, error.message.rstrip("."))
        return None

    async def _let_in(self, browser: Side, window: _Window) -> None:
        cookie = (
            _COOKIE
            + window.key
            + b"; Path=/; HttpOnly; SameSite=Lax"
            + b"; Secure" * self._origin.startswith("https")
        )
        headers = [
            (b"Set-Cookie", cookie),
            (b"Location", b"/"),
            (b"Content-Length", b"0"),
            (b"Connection", b"close"),
        ]
        await browser.send(h11.Response(status_code=303, headers=headers))


def _cookies(request: h11.Request) -> list[bytes]:
    return [
        each.strip() for name, value in request.headers if name == b"cookie" for each in value.split(b";")
    ]


def _has_key(request: h11.Request, window: _Window) -> bool:
    """Another window's page is of the same site if a domain was given, so the browser's word counts too."""
    headers = dict(request.headers)
    is_foreign = b"origin" in headers and headers[b"origin"].partition(b"://")[2] != window.host.encode()
    return not is_foreign and any(
        hmac.compare_digest(each, _COOKIE + window.key) for each in _cookies(request)
    )


async def _carry(browser: Side, first: h11.Request, window: _Window) -> None:
    async def pass_on(request: h11.Request) -> Passing:
        named = dict(request.headers)
        # A service worker could make pages that have no policy.
        if (
            not _has_key(request, window)
            or named[b"host"] != dict(first.headers)[b"host"]
            or b"service-worker" in named
        ):
            raise NotPassed("it is not for this page")
        others = b"; ".join(each for each in _cookies(request) if not each.startswith(_COOKIE))
        headers = [each for each in request.headers if each[0] not in (b"cookie", b"authorization")]
        return _Shown(
            request.method, request.target, headers + [(b"cookie", others)] * bool(others), Mask([])
        )

    async def until_withdrawn() -> None:
        while await window.is_granted():
            await asyncio.sleep(_CHECK_EVERY)

    opened = await window.control.call(api.Forward(port=window.port))
    try:
        server = Stream(*await asyncio.open_connection(opened["host"], opened["port"]))
        with closing(server.writer):
            exchange = Exchange(browser, server, pass_on).run(lambda why: None, first)
            async with beside(exchange) as passing, beside(until_withdrawn()) as withdrawn:
                await until_either(passing, withdrawn)
    finally:
        with suppress(SandboxError):
            await window.control.call(api.CloseForward(port=opened["port"]))
