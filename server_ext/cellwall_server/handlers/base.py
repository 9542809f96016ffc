"""What every route shares: the guards, JSON in and out, errors, and downloads."""

import asyncio
import json
import re
from collections.abc import AsyncIterable, Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from types import TracebackType
from typing import Any, ClassVar, TypeVar
from urllib.parse import quote

from jupyter_core.utils import ensure_async
from jupyter_server.auth import User
from jupyter_server.base.handlers import APIHandler
from tornado.iostream import StreamClosedError
from tornado.web import Finish, HTTPError

from cellwall.client.control import ControlClient
from cellwall.model import control_calls as api
from cellwall.model.control_calls import ControlCall
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.profile import check
from cellwall.model.tasks import beside, until_either
from cellwall.store.home import Home
from cellwall_server.bodies import Body
from cellwall_server.errors import RETRY_AFTER, conflict, refusal_of
from cellwall_server.events import Publisher
from cellwall_server.kernels import Kernels
from cellwall_server.metrics import Metrics
from cellwall_server.notebooks import Notebooks
from cellwall_server.programs import Programs
from cellwall_server.watcher import Watcher
from cellwall_server.windows import Windows

RESOURCE = "cellwall"
BYTES = "application/octet-stream"
_MOST_KEYS = 20_000

Result = TypeVar("Result")
Parsed = TypeVar("Parsed", bound=Body)


@dataclass(frozen=True)
class Parts:
    home: Home
    notebooks: Notebooks
    kernels: Kernels
    publisher: Publisher
    metrics: Metrics
    watcher: Watcher
    programs: Programs
    tenant_profile: Mapping[str, Any] | None = None  # Under `cellwall serve`, where there are no kernels.
    windows: Windows | None = None  # Only in a Jupyter server.
    seen_keys: dict[str, None] = field(default_factory=dict)  # Of the latest requests, oldest first.


class Handler(APIHandler):
    """The guards are in `prepare`, so that no method can be written without them."""

    # By HTTP method, the action on `cellwall`, then Jupyter's own resources that need the same action.
    # An authorizer that has never heard of Cellwall thus still binds it.
    needs: ClassVar[dict[str, tuple[str, ...]]] = {}

    def initialize(self, parts_of: Callable[[User], Parts]) -> None:
        self._parts_of = parts_of
        self._hung_up = asyncio.Event()
        self._content_type = "application/json"

    async def prepare(self) -> None:  # type: ignore[override]
        await super().prepare()
        if (method := str(self.request.method)) == "OPTIONS":
            return
        if not self.current_user:
            raise HTTPError(HTTPStatus.FORBIDDEN)
        if method not in self.needs:
            raise HTTPError(HTTPStatus.METHOD_NOT_ALLOWED)
        action, *resources = self.needs[method]
        for resource in (RESOURCE, *resources):
            await self.require(action, resource)
        self.parts = self._parts_of(self.current_user)
        self._refuse_repeat()

    def _refuse_repeat(self) -> None:
        """A proxy that lost its connection may send a request again."""
        if self.request.method != "GET" and (key := self.request.headers.get("Idempotency-Key", "")[:200]):
            if key in (seen := self.parts.seen_keys):
                raise conflict(
                    "A request with this Idempotency-Key has come before, so it was not served again."
                )
            seen[key] = None
            if len(seen) > _MOST_KEYS:
                del seen[next(iter(seen))]

    async def require(self, action: str, resource: str) -> None:
        if not await ensure_async(self.authorizer.is_authorized(self, self.current_user, action, resource)):
            raise HTTPError(HTTPStatus.FORBIDDEN, f"You are not allowed to {action} {resource}.")

    @property
    def content_security_policy(self) -> str:
        return f"{super().content_security_policy}; sandbox allow-downloads"

    def on_connection_close(self) -> None:
        self._hung_up.set()
        super().on_connection_close()

    def body(self, model: type[Parsed]) -> Parsed:
        try:
            values = json.loads(self.request.body or b"{}")
        except (ValueError, RecursionError):
            values = None
        if not isinstance(values, dict):
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, "The request's body must be one JSON object.")
        for name, each in model.model_fields.items():
            if each.is_required() and name not in values:
                raise SandboxError(ErrorCode.INVALID_ARGUMENT, f"The request's body needs {name!r}.")
        return check(model, values, "the request's body")

    def query(self, name: str) -> str | None:
        """Tornado's own method would strip a file name's spaces."""
        values = self.request.query_arguments.get(name)
        return self.decode_argument(values[-1], name) if values else None

    def flag(self, name: str) -> bool:
        return (self.query(name) or "false").lower() not in ("false", "0")

    def number(self, name: str, text: str | None = None) -> int | None:
        """From the query, unless `text` is given."""
        if (text := self.query(name) if text is None else text) is None:
            return None
        if not re.fullmatch("[0-9]{1,18}", text):
            raise SandboxError(
                ErrorCode.INVALID_ARGUMENT, f"{name} must be a whole number, not {text[:50]!r}."
            )
        return int(text)

    def owner_in_query(self) -> str | None:
        notebook = self.query("notebook")
        return None if notebook is None else self.parts.notebooks.owner(notebook)

    async def control(self, sandbox: str) -> ControlClient:
        control = await asyncio.to_thread(ControlClient.find, self.parts.home, sandbox)
        if self.request.headers.get("X-Cellwall-By") == "person":
            control.by = "person"
        return control

    async def call(self, sandbox: str, call: ControlCall[Result], data: bytes = b"") -> Result:
        return await self.while_connected((await self.control(sandbox)).call(call, data))

    async def owner_of(self, sandbox: str) -> str:
        return str((await self.call(sandbox, api.Info()))["owner_key"])

    async def while_connected(self, work: Awaitable[Result]) -> Result:
        """A client that hangs up takes its call out of the sandbox's queue, or interrupts it."""
        async with beside(work) as working, beside(self._hung_up.wait()) as hung_up:
            await until_either(working, hung_up)
            if not working.done():
                raise Finish
            return working.result()

    def answer(self, value: object, status: HTTPStatus = HTTPStatus.OK) -> None:
        self.set_status(status)
        self.finish(json.dumps(value))

    def answer_nothing(self) -> None:
        self.set_status(HTTPStatus.NO_CONTENT)
        self.finish()

    def set_content_type(self, content_type: str) -> None:
        self._content_type = content_type
        self.set_header("Content-Type", content_type)

    def finish(self, *args: Any, **kwargs: Any) -> "asyncio.Future[Any]":
        return super().finish(*args, set_content_type=self._content_type)

    async def send_file(self, name: str, mime: str, size: int, pieces: AsyncIterable[bytes]) -> None:
        """Always an attachment: a page that a sandbox wrote must not open in the server's origin."""
        plain = re.sub(r"[^A-Za-z0-9._ -]", "_", name)
        exact = quote(name, safe="", errors="replace")
        self.set_header("Content-Disposition", f"attachment; filename=\"{plain}\"; filename*=UTF-8''{exact}")
        self.set_header("X-Content-Type-Options", "nosniff")
        self.set_header("Content-Length", size)
        self.set_content_type(mime)
        with suppress(StreamClosedError):
            async for piece in pieces:
                self.write(piece)
                await self.flush()
            await self.finish()

    def log_exception(
        self, typ: type[BaseException] | None, value: BaseException | None, tb: TracebackType | None
    ) -> None:
        if isinstance(value, SandboxError):
            value = refusal_of(HTTPStatus.INTERNAL_SERVER_ERROR, value)
        super().log_exception(typ, value, tb)

    def write_error(self, status_code: int, **kwargs: Any) -> None:
        refusal = refusal_of(status_code, kwargs["exc_info"][1] if "exc_info" in kwargs else None)
        self.set_status(refusal.status_code)
        self.set_content_type("application/json")
        if refusal.status_code == HTTPStatus.TOO_MANY_REQUESTS:
            self.set_header("Retry-After", RETRY_AFTER)
        self.finish(json.dumps({"error": refusal.body}))
