"""The control API's calls for files, shell commands and host functions."""

from contextlib import suppress
from dataclasses import asdict
from typing import Any

from cellwall.model import control_calls as api
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.units import format_size
from cellwall.session.legacy import KernelServices
from cellwall.session.outside import file_calls
from cellwall.session.outside.commands import Order, Process, Tell
from cellwall.session.outside.host_functions import Provider
from cellwall.session.parts import SessionParts
from cellwall.supervisor.calls.caller import Caller, duration
from cellwall.supervisor.calls.turns import Turns
from cellwall.supervisor.control_wire import Envelope
from cellwall_guest.protocol import calls, commands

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


def _user(value: object) -> str | None:
    if value is not None and not (type(value) is int or (value and _is_text(value))):
        raise _refusal(f"user is a name or a number, not {value!r:.50}.")
    return None if value is None else str(value)


def _size(value: object) -> tuple[int, int]:
    match value:
        case [int(rows), int(columns)] if 0 < min(rows, columns) <= max(rows, columns) < 1 << 16:
            return rows, columns
    raise _refusal(f"A terminal's size is its rows and its columns, such as (24, 80), not {value!r:.50}.")


def _teller(caller: Caller, is_wanted: bool) -> Tell | None:
    async def tell(name: str, text: str) -> None:
        caller.send({"item": {"type": name, "text": text}})
        with suppress(OSError):
            await caller.writer.drain()

    return tell if is_wanted else None


class ProgramCalls:
    def __init__(self, parts: SessionParts, turns: Turns) -> None:
        self._parts = parts
        self._commands = parts.commands
        self._turns = turns
        self._services = KernelServices(parts.cells)

    async def file(self, asked: api.File, caller: Caller) -> Envelope:
        more = {name: each for name, each in asked.arguments().items() if name not in ("action", "path")}
        parts, arguments = self._parts, {"path": asked.path, **more}
        wanted = file_calls.file_call(asked.action, arguments, caller.data)
        try:
            with parts.activity.request():
                await parts.step_taker.before_file_call(asked.action, asked.path, more)
                result = await file_calls.serve(parts.session, wanted, asked.path, parts.slowness)
        except SandboxError as error:
            if error.code != ErrorCode.UNSUPPORTED or {"mode", "user"} & more.keys():
                raise
            cell = self._services.prepare(
                asked.action, arguments, caller.data, self._turns.cell_timeout(None)
            )
            async with self._turns.turn(caller, cell):
                result = (await self._services.serve(cell)).result
        if isinstance(result, bytes):
            return Envelope({"result": None}, result)
        if isinstance(result, list):
            return Envelope({"result": list(map(asdict, result))})
        return Envelope({"result": result and asdict(result)})

    async def command(self, asked: api.Command, caller: Caller) -> Json:
        _check_command(asked.command, asked.cwd, env := {} if asked.env is None else asked.env, caller.data)
        seconds = (
            duration("timeout", asked.timeout)
            if asked.background
            else self._turns.cell_timeout(asked.timeout)
        )
        user, size = _user(asked.user), None if asked.pty is None else _size(asked.pty)
        order = Order(asked.command, asked.cwd, env, seconds, caller.data, bool(asked.keep_stdin), user, size)
        if asked.background:
            return asdict(await self._commands.start(order))
        is_plain = not (asked.env or caller.data or asked.keep_stdin or asked.stream or user or size)
        if is_plain and not await self._commands.are_offered():
            return await self._run_in_kernel(caller, order)

        def on_start(process: Process) -> None:
            if asked.stream:
                caller.send({"item": {"type": "started", **asdict(process)}})

        return await caller.while_there(self._commands.run(order, on_start, _teller(caller, asked.stream)))

    async def _run_in_kernel(self, caller: Caller, order: Order) -> Json:
        feed, most = (
            self._parts.feed,
            min(commands.KEPT, self._parts.description.info()["profile"]["output_limit"]),
        )
        arguments = {"path": order.cwd, "command": order.command, "most": most}
        cell = self._services.prepare("run", arguments, b"", order.timeout)
        async with self._turns.turn(caller, cell):
            await self._parts.step_taker.before_call(f"the command {order.command}".partition("\n")[0])
            try:
                served = await self._services.serve(cell)
            except SandboxError as error:
                feed.emit("command", command=order.command, exit_code=None, error=error.to_json())
                raise
        feed.emit("command", command=order.command, exit_code=served.result.exit_code, error=None)
        return {**asdict(served.result), "artifacts": [asdict(each) for each in served.artifacts]}

    async def commands(self, asked: api.Commands, caller: Caller) -> list[Json]:
        return await caller.while_there(self._commands.listed())

    async def wait_for_command(self, asked: api.WaitForCommand, caller: Caller) -> Json:
        process, seconds = _process(asked.pid, asked.tag), duration("timeout", asked.timeout)
        return await caller.while_there(
            self._commands.wait(process, seconds, _teller(caller, asked.stream), asked.passive)
        )

    async def kill_command(self, asked: api.KillCommand, caller: Caller) -> bool:
        return await self._commands.kill(_process(asked.pid, asked.tag))

    async def feed_command(self, asked: api.FeedCommand, caller: Caller) -> None:
        await caller.while_there(
            self._commands.feed(_process(asked.pid, asked.tag), caller.data, bool(asked.close))
        )

    async def resize_command(self, asked: api.ResizeCommand, caller: Caller) -> None:
        await self._commands.resize(_process(asked.pid, asked.tag), _size(asked.pty))

    async def read_layer(self, asked: api.ReadLayer, caller: Caller) -> Envelope:
        piece = await file_calls.serve(self._parts.session, calls.ReadLayer(), "/", self._parts.slowness)
        return Envelope({"result": None}, piece)

    async def expose(self, asked: api.Expose, caller: Caller) -> None:
        """Each later item is a caller, which the caller answers on this connection, with the item's id."""
        if not (isinstance(asked.name, str) and asked.name.isidentifier() and len(asked.name) <= 100):
            raise _refusal(f"{repr(asked.name)[:100]} is not a name that Python could call.")
        provider = Provider(asked.described, lambda item: caller.send({"item": item}))
        caller.on_more = lambda fields: provider.take(fields["id"], dict(fields["answer"]))
        with self._parts.functions.provided(asked.name, provider):
            caller.send({"item": {"exposed": asked.name}})
            await caller.hung_up
