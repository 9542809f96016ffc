"""Runs code, and streams what it shows."""

import json
from contextlib import aclosing, suppress

from tornado.iostream import StreamClosedError

from cellwall.client.control import ControlClient
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall_server.bodies import Code
from cellwall_server.handlers.base import Handler
from cellwall_server.views import Json

NDJSON = "application/x-ndjson"


class Execute(Handler):
    needs = {"POST": ("execute", "kernels")}

    async def post(self, sandbox: str) -> None:
        order, control = self.body(Code), await self.control(sandbox)
        self._has_begun = False
        self.set_content_type(NDJSON)
        # Asks a proxy to pass each line on at once.
        self.set_header("X-Accel-Buffering", "no")
        with suppress(StreamClosedError):
            try:
                await self.while_connected(self._relay(control, order))
            except SandboxError as error:
                if not self._has_begun:
                    raise
                await self._send({"type": "failure", "error": error.to_json()})

    async def _relay(self, control: ControlClient, order: Code) -> None:
        # Cellwall's own error waits for the reply: a sandbox with no room to wake in must answer 429.
        held: Json | None = None
        async with aclosing(control.stream("execute", code=order.code, timeout=order.timeout)) as envelopes:
            async for envelope in envelopes:
                line = envelope.fields.get("item") or self._last_line(envelope.fields["result"])
                if held is not None:
                    await self._send(held)
                is_own_error = line["type"] == "error" and line["content"].get("ename") == "SandboxError"
                held = line if is_own_error else None
                if held is None and line["type"] != "execute_input":
                    await self._send(line)

    def _last_line(self, result: Json) -> Json:
        error = result["cellwall"]["error"]
        if error and error["code"] == ErrorCode.TOO_MANY_SANDBOXES and not self._has_begun:
            raise SandboxError.from_json(error)
        return {"type": "execute_reply", "content": result["reply"], "cellwall": result["cellwall"]}

    async def _send(self, line: Json) -> None:
        self._has_begun = True
        self.write(json.dumps(line) + "\n")
        await self.flush()


class Interrupt(Handler):
    needs = {"POST": ("write", "kernels")}

    async def post(self, sandbox: str) -> None:
        await self.call(sandbox, "interrupt")
        self.answer_nothing()
