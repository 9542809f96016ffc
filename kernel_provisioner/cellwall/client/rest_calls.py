"""Carries a sandbox's calls over the REST API."""

import base64
import json
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import asynccontextmanager
from string import Formatter
from typing import TYPE_CHECKING, Any

from cellwall.client.calls import Calls, Line
from cellwall.client.server import Server, segment
from cellwall.model.errors import SandboxError
from cellwall.supervisor.control_wire import Envelope

if TYPE_CHECKING:
    import aiohttp

_NDJSON = "application/x-ndjson"
# Arguments that the route does not name go in the body of a POST or a PATCH, and otherwise in the query.
_ROUTES = {
    "info": ("GET", ""),
    "set_timeout": ("PATCH", ""),
    "stop": ("DELETE", ""),
    "execute": ("POST", "/execute"),
    "interrupt": ("POST", "/interrupt"),
    "hibernate": ("POST", "/hibernate"),
    "fork": ("POST", "/fork"),
    "checkpoint": ("POST", "/checkpoints"),
    "checkpoints": ("GET", "/checkpoints"),
    "restore": ("POST", "/restore"),
    "steps": ("GET", "/steps"),
    "name_step": ("POST", "/steps/{step}/checkpoint"),
    "undo": ("POST", "/undo"),
    "redo": ("POST", "/redo"),
    "requests": ("GET", "/requests"),
    "answer": ("POST", "/requests/{request}"),
    "grants": ("GET", "/grants"),
    "revoke": ("DELETE", "/grants/{grant}"),
    "changes": ("GET", "/changes"),
    "diff_changes": ("GET", "/changes/diff"),
    "apply_changes": ("POST", "/changes/apply"),
    "discard_changes": ("POST", "/changes/discard"),
    "install": ("POST", "/packages"),
    "command": ("POST", "/commands"),
    "commands": ("GET", "/commands"),
    "wait_for_command": ("POST", "/commands/{pid}/wait"),
    "feed_command": ("PUT", "/commands/{pid}/stdin"),
    "kill_command": ("DELETE", "/commands/{pid}"),
}
# The calls whose result is one field of the answer.
_RESULT_FIELDS = {"answer": "grant", "kill_command": "was_running", "diff_changes": "diff"}
_FILE_METHODS = {"write": "PUT", "remove": "DELETE", "rename": "POST", "make_dir": "POST"}


async def _lines(response: "aiohttp.ClientResponse") -> AsyncIterator[dict[str, Any]]:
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

    async def _converse(
        self, call: str, arguments: Mapping[str, Any], data: bytes
    ) -> AsyncGenerator[Envelope, None]:
        rest = dict(arguments)
        method, route = (
            (_FILE_METHODS.get(rest["action"], "GET"), "/files") if call == "file" else _ROUTES[call]
        )
        named = {name: segment(rest.pop(name)) for _, name, _, _ in Formatter().parse(route) if name}
        if call == "restore":
            rest["checkpoint"] = rest.pop("name")
        if call in ("changes", "diff_changes"):
            rest["path"] = rest.pop("paths")
        if call == "command" and data:
            rest["stdin_base64"] = base64.b64encode(data).decode()
        body, query = (rest, {}) if method in ("POST", "PATCH") else (data, rest)
        async with self.server.request(method, self.route + route.format(**named), body, query) as response:
            if response.content_type == _NDJSON:
                async for line in _lines(response):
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
    async def line(self, call: str, /, **arguments: Any) -> AsyncIterator[Line]:
        async with self.server.socket(f"{self.route}/functions") as socket:

            async def hear() -> dict[str, Any]:
                if not isinstance(text := (await socket.receive()).data, str):
                    raise self.server.cut_off()
                return dict(_envelope_of(json.loads(text)).fields["item"])

            await socket.send_json(arguments)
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


def _result_of(call: str, answer: Any) -> Any:
    return answer[_RESULT_FIELDS[call]] if call in _RESULT_FIELDS else answer
