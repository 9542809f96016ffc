"""Runs code, and streams what it shows."""

from contextlib import aclosing

from cellwall.client.control import ControlClient
from cellwall.model import control_calls as api
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall_server.bodies import Code
from cellwall_server.handlers.base import Handler
from cellwall_server.handlers.lines import LinesHandler
from cellwall_server.views import Json


class Execute(LinesHandler):
    needs = {"POST": ("execute", "kernels")}

    async def post(self, sandbox: str) -> None:
        order, control = self.body(Code), await self.control(sandbox)
        await self.answer_in_lines(self._relay(control, order))

    async def _relay(self, control: ControlClient, order: Code) -> None:
        # Cellwall's own error waits for the reply: a sandbox with no room to wake in must answer 429.
        held: Json | None = None
        call = api.Execute(code=order.code, timeout=order.timeout, tags=order.tags)
        async with aclosing(control.stream(call)) as envelopes:
            async for envelope in envelopes:
                line = envelope.fields.get("item") or self._last_line(envelope.fields["result"])
                if held is not None:
                    await self.send_line(held)
                is_own_error = line["type"] == "error" and line["content"].get("ename") == "SandboxError"
                held = line if is_own_error else None
                if held is None and line["type"] != "execute_input":
                    await self.send_line(line)

    def _last_line(self, result: Json) -> Json:
        error = result["cellwall"]["error"]
        if error and error["code"] == ErrorCode.TOO_MANY_SANDBOXES and not self.has_begun:
            raise SandboxError.from_json(error)
        return {"type": "execute_reply", "content": result["reply"], "cellwall": result["cellwall"]}


class Interrupt(Handler):
    needs = {"POST": ("write", "kernels")}

    async def post(self, sandbox: str) -> None:
        await self.call(sandbox, api.Interrupt())
        self.answer_nothing()
