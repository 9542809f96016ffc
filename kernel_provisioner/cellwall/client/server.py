"""A server on another machine that offers the REST API: its address, its token, and requests to it.

No request is ever sent twice, and each has a key by which the server refuses a proxy's repeat.
"""

import io
import json
import os
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import parse_qs, quote, urlsplit

from cellwall.client.connections import kept_session
from cellwall.model.errors import ErrorCode, SandboxError

if TYPE_CHECKING:
    import aiohttp

_PREFIX = "/cellwall/v1"
_CODES = {"forbidden": ErrorCode.NOT_ALLOWED, "server_error": ErrorCode.HOST_FAULT}


def segment(text: object) -> str:
    """As one part of a route. Dots are escaped, or `..` would climb."""
    return quote(str(text), safe="", errors="replace").replace(".", "%2E") or "%20"


@dataclass(frozen=True)
class Server:
    url: str
    token: str = field(repr=False)

    @classmethod
    def chosen(cls, url: str | None, token: str | None) -> Self | None:
        """None for this machine. The address may be the one that Jupyter prints, with `/lab?token=…`."""
        if not (typed := (os.environ.get("CELLWALL_URL", "") if url is None else str(url)).strip()):
            return None
        try:
            parts = urlsplit(typed)
            if (
                parts.scheme not in ("http", "https")
                or not parts.hostname
                or parts.username
                or parts.port == 0
            ):
                raise ValueError
        except ValueError:
            message = (
                "url must be an address such as https://hub.example.com/user/ada, with no password in it."
            )
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, message) from None
        path = parts.path.rstrip("/").removesuffix(_PREFIX)
        if not path.endswith("/user/lab"):
            path = path.removesuffix("/lab")
        given = token or parse_qs(parts.query).get("token", [""])[0] or os.environ.get("CELLWALL_TOKEN", "")
        if not (given := given.strip()).isprintable():
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, "The token holds a character that no token has.")
        return cls(f"{parts.scheme}://{parts.netloc}{path}", given)

    @property
    def _login(self) -> dict[str, str]:
        return {"Authorization": f"token {self.token}"} if self.token else {}

    @asynccontextmanager
    async def _session(self) -> "AsyncIterator[aiohttp.ClientSession]":
        import aiohttp

        try:
            yield await kept_session()
        except aiohttp.WSServerHandshakeError as error:
            raise self._refusal(error.status, b"") from None
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise SandboxError(
                ErrorCode.BACKEND_UNAVAILABLE, f"{self.url} cannot be reached: {error}"
            ) from None
        except aiohttp.ClientError:
            raise self.cut_off() from None

    def cut_off(self) -> SandboxError:
        message = (
            f"The connection to {self.url} broke. The call was not sent again, and may have run, in whole or "
            "in part. Variables are kept."
        )
        return SandboxError(ErrorCode.BACKEND_UNAVAILABLE, message, reason="connection_lost")

    def _refusal(self, status: int, body: bytes) -> SandboxError:
        with suppress(ValueError, KeyError, TypeError):
            told = json.loads(body)["error"]
            if told["code"] == "forbidden":
                told["message"] = f"{self.url} refused the token: {told['message']}"
            if told["code"] not in set(ErrorCode):
                told["code"] = _CODES.get(told["code"], ErrorCode.INVALID_ARGUMENT)
            return SandboxError.from_json(told)
        if status in (401, 403):
            return SandboxError(ErrorCode.NOT_ALLOWED, f"{self.url} refused the token.")
        message = f"{self.url} answered {status}. Is a server with this release of Cellwall running there?"
        return SandboxError(ErrorCode.BACKEND_UNAVAILABLE, message)

    def _address(self, route: str, query: Mapping[str, object]) -> Any:
        from yarl import URL

        texts = {name: json.dumps(each) if isinstance(each, bool) else each for name, each in query.items()}
        pairs = "&".join(
            f"{name}={segment(each)}"
            for name, given in texts.items()
            for each in (given if isinstance(given, list) else [given])
            if each not in (None, "")
        )
        return URL(f"{URL(self.url + _PREFIX)}{route}{'?' if pairs else ''}{pairs}", encoded=True)

    @asynccontextmanager
    async def request(
        self, method: str, route: str, body: object = None, query: Mapping[str, object] = {}
    ) -> "AsyncIterator[aiohttp.ClientResponse]":
        """`body` is bytes, or else goes as JSON."""
        data = (
            body
            if isinstance(body, bytes)
            else b""
            if body is None
            else json.dumps(body, default=str).encode()
        )
        headers = self._login | {"Idempotency-Key": os.urandom(16).hex()}
        async with (
            self._session() as session,
            session.request(
                method,
                self._address(route, query),
                data=io.BytesIO(data) if data else None,
                headers=headers,
                allow_redirects=False,
            ) as response,
        ):
            if response.status >= 300:
                raise self._refusal(response.status, await response.read())
            yield response

    async def json(
        self, method: str, route: str, body: object = None, query: Mapping[str, object] = {}
    ) -> Any:
        async with self.request(method, route, body, query) as response:
            return None if response.status == 204 else await response.json()

    async def download(self, route: str, take: Callable[[bytes], None]) -> None:
        async with self.request("GET", route) as response:
            async for piece in response.content.iter_any():
                take(piece)

    @asynccontextmanager
    async def socket(self, route: str) -> "AsyncIterator[aiohttp.ClientWebSocketResponse]":
        async with (
            self._session() as session,
            session.ws_connect(
                self._address(route, {}), headers=self._login, max_msg_size=0, heartbeat=30
            ) as socket,
        ):
            yield socket
