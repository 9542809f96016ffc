"""Shell commands: running, listing, following, feeding and killing them."""

import base64
from contextlib import aclosing
from http import HTTPStatus

from cellwall.model import control_calls as api
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall_server.bodies import CommandOrder, ResizeOrder, WaitOrder
from cellwall_server.handlers.base import Handler
from cellwall_server.handlers.lines import LinesHandler


class _Following(LinesHandler):
    async def follow(self, sandbox: str, call: api.Command | api.WaitForCommand, data: bytes = b"") -> None:
        control = await self.control(sandbox)

        async def relay() -> None:
            async with aclosing(control.stream(call, data)) as envelopes:
                async for each in envelopes:
                    await self.send_line(each.fields.get("item") or {"type": "result", **each.fields})

        is_started_only = isinstance(call, api.Command) and call.background
        if call.stream and not is_started_only:
            return await self.answer_in_lines(relay())
        result = await self.while_connected(control.call(call, data))
        return self.answer(result, HTTPStatus.CREATED if is_started_only else HTTPStatus.OK)


class Commands(_Following):
    needs = {"GET": ("read", "kernels"), "POST": ("execute", "kernels")}

    async def get(self, sandbox: str) -> None:
        self.answer(await self.call(sandbox, api.Commands()))

    async def post(self, sandbox: str) -> None:
        order = self.body(CommandOrder)
        try:
            data = order.stdin.encode() + base64.b64decode(order.stdin_base64, validate=True)
        except ValueError as error:
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, f"stdin cannot be read: {error}.") from None
        arguments = order.model_dump(exclude={"stdin", "stdin_base64"}, exclude_defaults=True)
        await self.follow(sandbox, api.Command(**arguments), data)


class Wait(_Following):
    needs = {"POST": ("execute", "kernels")}

    async def post(self, sandbox: str, pid: str) -> None:
        arguments = self.body(WaitOrder).model_dump()
        await self.follow(sandbox, api.WaitForCommand(self.number("pid", pid), **arguments))


class Resize(Handler):
    needs = {"POST": ("execute", "kernels")}

    async def post(self, sandbox: str, pid: str) -> None:
        order = self.body(ResizeOrder)
        await self.call(sandbox, api.ResizeCommand(self.number("pid", pid), order.tag, order.pty))
        self.answer_nothing()


class Command(Handler):
    needs = {"DELETE": ("execute", "kernels")}

    async def delete(self, sandbox: str, pid: str) -> None:
        which = {"pid": self.number("pid", pid), "tag": self.query("tag") or ""}
        self.answer({"was_running": await self.call(sandbox, api.KillCommand(**which))})


class Input(Handler):
    needs = {"PUT": ("execute", "kernels")}

    async def put(self, sandbox: str, pid: str) -> None:
        feed = api.FeedCommand(self.number("pid", pid), self.query("tag") or "", self.flag("close"))
        await self.call(sandbox, feed, self.request.body)
        self.answer_nothing()
