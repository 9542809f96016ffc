"""Shell commands: running, listing, following, feeding and killing them."""

import base64
from contextlib import aclosing
from http import HTTPStatus

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall_server.bodies import CommandOrder, WaitOrder
from cellwall_server.handlers.base import Handler
from cellwall_server.handlers.lines import LinesHandler
from cellwall_server.views import Json


class _Following(LinesHandler):
    async def follow(self, sandbox: str, call: str, data: bytes, arguments: Json) -> None:
        control = await self.control(sandbox)

        async def relay() -> None:
            async with aclosing(control.stream(call, data, **arguments)) as envelopes:
                async for each in envelopes:
                    await self.send_line(each.fields.get("item") or {"type": "result", **each.fields})

        if arguments.get("stream") and not arguments.get("background"):
            return await self.answer_in_lines(relay())
        result = await self.while_connected(control.send(call, data, **arguments))
        return self.answer(result, HTTPStatus.CREATED if arguments.get("background") else HTTPStatus.OK)


class Commands(_Following):
    needs = {"GET": ("read", "kernels"), "POST": ("execute", "kernels")}

    async def get(self, sandbox: str) -> None:
        self.answer(await self.call(sandbox, "commands"))

    async def post(self, sandbox: str) -> None:
        order = self.body(CommandOrder)
        try:
            data = order.stdin.encode() + base64.b64decode(order.stdin_base64, validate=True)
        except ValueError as error:
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, f"stdin cannot be read: {error}.") from None
        arguments = order.model_dump(exclude={"stdin", "stdin_base64"}, exclude_defaults=True)
        await self.follow(sandbox, "command", data, arguments)


class Wait(_Following):
    needs = {"POST": ("execute", "kernels")}

    async def post(self, sandbox: str, pid: str) -> None:
        arguments = self.body(WaitOrder).model_dump() | {"pid": self.number("pid", pid)}
        await self.follow(sandbox, "wait_for_command", b"", arguments)


class Command(Handler):
    needs = {"DELETE": ("execute", "kernels")}

    async def delete(self, sandbox: str, pid: str) -> None:
        which = {"pid": self.number("pid", pid), "tag": self.query("tag") or ""}
        self.answer({"was_running": await self.call(sandbox, "kill_command", **which)})


class Input(Handler):
    needs = {"PUT": ("execute", "kernels")}

    async def put(self, sandbox: str, pid: str) -> None:
        which = {"pid": self.number("pid", pid), "tag": self.query("tag") or "", "close": self.flag("close")}
        await self.while_connected(
            (await self.control(sandbox)).send("feed_command", self.request.body, **which)
        )
        self.answer_nothing()
