"""Carries a sandbox's calls over the REST API."""

import base64
import json
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from string import Formatter
from typing import TYPE_CHECKING, Any

from cellwall.client.calls import Calls, Line
from cellwall.client.server import Server, segment
from cellwall.model import control_calls as api
from cellwall.model.control_calls import ControlCall
from cellwall.model.errors import SandboxError
from cellwall.supervisor.control_wire import Envelope

if TYPE_CHECKING:
    import aiohttp

_NDJSON = "application/x-ndjson"
# The calls whose result is one field of the answer.
_RESULT_FIELDS: dict[type, str] = {
    api.Answer: "grant",
    api.KillCommand: "was_running",
    api.DiffChanges: "diff",
}
_FILE_METHODS = {"write": "PUT", "remove": "DELETE", "rename": "POST", "make_dir": "POST"}


async def _lines(response: "aiohttp.ClientResponse") -> AsyncGenerator[dict[str, Any], None]:
    """aiohttp's own reader of lines takes no long one."""
    pending = bytearray()
    async for piece in response.content.iter_any():
        *whole, rest = piece.split(b"\n")
        for end in whole:
            yield json.loads(pending + end)
            pending.clear()
        pending += rest


class RestCalls(Calls):
    def __init__(self, server: Server, sandbox_id: str) -> None:
        self.server = server
        self.route = f"/sandboxes/{segment(sandbox_id)}"

    async def stream(self, call: ControlCall[Any], data: bytes = b"") -> AsyncGenerator[Envelope, None]:
        rest, (method, route) = call.arguments(), call.route.rstrip("/").split(" ")
        named = {name: segment(rest.pop(name)) for _, name, _, _ in Formatter().parse(route) if name}
        if isinstance(call, api.File):
            method = _FILE_METHODS.get(call.action, method)
        if isinstance(call, api.Changes | api.DiffChanges):
            rest = {"path": call.paths}
        if isinstance(call, api.Command) and data:
            rest["stdin_base64"] = base64.b64encode(data).decode()
        body, query = (rest, {}) if method in ("POST", "PATCH") else (data, rest)
        async with self.server.request(method, self.route + route.format(**named), body, query) as response:
            if response.content_type == _NDJSON:
                async with aclosing(_lines(response)) as lines:
                    async for line in lines:
                        if is_last := "result" in (envelope := _envelope_of(line)).fields:
                            await response.content.read()  # So that the connection can serve the next call.
                        yield envelope
                        if is_last:
                            return
                raise self.server.cut_off()
            if response.content_type != "application/json" or response.status == 204:
                yield Envelope({"result": None}, await response.read())
            else:
                yield Envelope({"result": _result_of(call, await response.json())})

    @asynccontextmanager
    async def line(self, call: ControlCall[Any]) -> AsyncIterator[Line]:
        async with self.server.socket(self.route + call.route.split(" ")[1]) as socket:

            async def hear() -> dict[str, Any]:
                if not isinstance(text := (await socket.receive()).data, str):
                    raise self.server.cut_off()
                return dict(_envelope_of(json.loads(text)).fields["item"])

            await socket.send_json(call.arguments())
            yield Line(hear, socket.send_json)


def _envelope_of(line: dict[str, Any]) -> Envelope:
    match line.get("type"):
        case "failure":
            raise SandboxError.from_json(line["error"])
        case "execute_reply":
            return Envelope({"result": {"reply": line["content"], "cellwall": line["cellwall"]}})
        case "result":
            return Envelope({"result": line["result"]})
    return Envelope({"item": line})


def _result_of(call: ControlCall[Any], answer: Any) -> Any:
    return answer[_RESULT_FIELDS[type(call)]] if type(call) in _RESULT_FIELDS else answer
