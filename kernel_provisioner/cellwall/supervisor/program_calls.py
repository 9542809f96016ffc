"""The control API's calls for files, shell commands and host functions."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import asdict
from typing import Any

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.units import format_size
from cellwall.session import file_calls
from cellwall.session.assembly import SessionParts
from cellwall.session.cell import Cell
from cellwall.session.commands import Order, Process, Tell
from cellwall.session.host_functions import Provider
from cellwall.session.kernel_services import KernelServices
from cellwall.supervisor.call import Call, duration
from cellwall.supervisor.control_wire import Envelope
from cellwall_guest.protocol import commands

Json = dict[str, Any]


def _refusal(message: str) -> SandboxError:
    return SandboxError(ErrorCode.INVALID_ARGUMENT, message)


def _is_text(value: object) -> bool:
    with suppress(UnicodeError):
        return isinstance(value, str) and b"\0" not in value.encode(errors="surrogateescape")
    return False


def _check_command(command: str, cwd: object, env: object, stdin: bytes) -> None:
    if not (_is_text(command) and _is_text(cwd)):
        raise _refusal("A command and its cwd must be text, with no NUL character.")
    if not isinstance(env, dict):
        raise _refusal("env maps the names of variables to their text.")
    for name, value in env.items():
        if not (name and _is_text(name) and "=" not in name and _is_text(value)):
            raise _refusal(f"In env, {name[:100]!r} needs a name with no = and a value that is text.")
    for what, size, most in (
        ("command", len(command), commands.MOST_TEXT),
        ("stdin", len(stdin), commands.MOST_INPUT),
    ):
        if size > most:
            raise _refusal(f"The {what} is over {format_size(most)}. Write it to a file.")


def _process(pid: object, tag: object) -> Process:
    if type(pid) is not int or not isinstance(tag, str):
        raise _refusal(f"{repr(pid)[:50]} is not the pid of a command.")
    return Process(pid, tag)


def _teller(call: Call, is_wanted: bool) -> Tell | None:
    async def tell(name: str, text: str) -> None:
        call.send({"item": {"type": name, "text": text}})
        with suppress(OSError):
            await call.writer.drain()

    return tell if is_wanted else None


class ProgramCalls:
    def __init__(
        self,
        parts: SessionParts,
        turn: Callable[[Call, Cell], AbstractAsyncContextManager[None]],
        cell_timeout: Callable[[object], float | None],
    ) -> None:
        self._parts = parts
        self._commands = parts.commands
        self._turn = turn
        self._cell_timeout = cell_timeout
        self._services = KernelServices(parts.cells)

    async def call_file(self, call: Call, action: str, path: str, **more: Any) -> Envelope:
        parts, arguments = self._parts, {"path": path, **more}
        wanted = file_calls.file_call(action, arguments, call.data)
        try:
            with parts.activity.request():
                await parts.step_taker.before_file_call(action, path, more)
                result = await file_calls.serve(parts.session, wanted, path, parts.slowness)
        except SandboxError as error:
            if error.code != ErrorCode.UNSUPPORTED or "mode" in more:
                raise
            cell = self._services.prepare(action, arguments, call.data, self._cell_timeout(None))
            async with self._turn(call, cell):
                result = (await self._services.serve(cell)).result
        if isinstance(result, bytes):
            return Envelope({"result": None}, result)
        if isinstance(result, list):
            return Envelope({"result": list(map(asdict, result))})
        return Envelope({"result": result and asdict(result)})

    async def call_command(
        self,
        call: Call,
        command: str,
        timeout: object = None,
        cwd: str = ".",
        env: dict[str, str] | None = None,
        keep_stdin: bool = False,
        background: bool = False,
        stream: bool = False,
    ) -> Json:
        _check_command(command, cwd, env := {} if env is None else env, call.data)
        seconds = duration("timeout", timeout) if background else self._cell_timeout(timeout)
        order = Order(command, cwd, env, seconds, call.data, bool(keep_stdin))
        if background:
            return asdict(await self._commands.start(order))
        if not (env or call.data or keep_stdin or stream or await self._commands.are_offered()):
            return await self._run_in_kernel(call, order)

        def on_start(process: Process) -> None:
            if stream:
                call.send({"item": {"type": "started", **asdict(process)}})

        return await call.while_there(self._commands.run(order, on_start, _teller(call, stream)))

    async def _run_in_kernel(self, call: Call, order: Order) -> Json:
        feed, most = (
            self._parts.feed,
            min(commands.KEPT, self._parts.description.info()["profile"]["output_limit"]),
        )
        arguments = {"path": order.cwd, "command": order.command, "most": most}
        cell = self._services.prepare("run", arguments, b"", order.timeout)
        async with self._turn(call, cell):
            await self._parts.step_taker.before_call(f"the command {order.command}".partition("\n")[0])
            try:
                served = await self._services.serve(cell)
            except SandboxError as error:
                feed.emit("command", command=order.command, exit_code=None, error=error.to_json())
                raise
        feed.emit("command", command=order.command, exit_code=served.result.exit_code, error=None)
        return {**asdict(served.result), "artifacts": [asdict(each) for each in served.artifacts]}

    async def call_commands(self, call: Call) -> list[Json]:
        return await call.while_there(self._commands.listed())

    async def call_wait_for_command(
        self,
        call: Call,
        pid: object,
        tag: object = "",
        timeout: object = None,
        stream: bool = False,
        passive: bool = False,
    ) -> Json:
        process, seconds = _process(pid, tag), duration("timeout", timeout)
        return await call.while_there(self._commands.wait(process, seconds, _teller(call, stream), passive))

    async def call_kill_command(self, call: Call, pid: object, tag: object = "") -> bool:
        return await self._commands.kill(_process(pid, tag))

    async def call_feed_command(self, call: Call, pid: object, tag: object = "", close: bool = False) -> None:
        await call.while_there(self._commands.feed(_process(pid, tag), call.data, bool(close)))

    async def call_expose(self, call: Call, name: str, described: Json) -> None:
        """Each later item is a call, which the caller answers on this connection, with the item's id."""
        if not (isinstance(name, str) and name.isidentifier() and len(name) <= 100):
            raise _refusal(f"{repr(name)[:100]} is not a name that Python could call.")
        provider = Provider(described, lambda item: call.send({"item": item}))
        call.on_more = lambda fields: provider.take(fields["id"], dict(fields["answer"]))
        with self._parts.functions.provided(name, provider):
            call.send({"item": {"exposed": name}})
            await call.hung_up
