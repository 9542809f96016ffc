"""Shell commands in a sandbox."""

import asyncio
import builtins
from collections.abc import Callable, Mapping
from contextlib import aclosing, suppress
from dataclasses import dataclass, replace
from typing import Any, Literal, overload

from cellwall.model import control_calls as api
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.sdk.artifact import Artifact
from cellwall.sdk.execution import StreamOutput
from cellwall.sdk.files import GuestPath, Piece, as_bytes, guest_path
from cellwall.sdk.place import Place, Timeout
from cellwall.sdk.transcript import Step, Transcript
from cellwall.sdk.waiting import Errand, tell

OnText = Callable[[str], object] | None
Stdin = Piece | bool | None
User = str | int | None
Pty = bool | tuple[int, int]
_USUAL_SIZE = 24, 80


@dataclass(frozen=True)
class CommandResult:
    stdout: str
    stderr: str
    exit_code: int  # Negative for a signal. None in the result of a wait that ran out of time.
    truncated: bool
    artifacts: list[Artifact]


class CommandTimeout(SandboxError):
    """Its code is `cell_timeout`."""

    result: CommandResult  # With the output so far.


@dataclass(frozen=True)
class CommandInfo:
    pid: int
    command: str  # Its first 1,000 characters.
    cwd: str


def _result_of(answer: Mapping[str, Any], place: Place) -> CommandResult:
    artifacts = [Artifact._from(each, place.home, place.id) for each in answer["artifacts"]]
    return CommandResult(
        answer["stdout"], answer["stderr"], answer["exit_code"], answer["truncated"], artifacts
    )


async def _follow(
    place: Place, call: api.Command | api.WaitForCommand, data: bytes, on_stdout: OnText, on_stderr: OnText
) -> CommandResult:
    callbacks = {"stdout": on_stdout, "stderr": on_stderr}
    call = replace(call, stream=bool(on_stdout or on_stderr))
    async with aclosing(place.control.stream(call, data)) as envelopes:
        while True:
            try:
                fields = (await anext(envelopes)).fields
            except SandboxError as error:
                if "result" not in error.details:
                    raise
                timeout = CommandTimeout(error.code, error.message)
                timeout.result = _result_of(error.details["result"], place)
                raise timeout from None
            if "result" in fields:
                return _result_of(fields["result"], place)
            await tell(callbacks.get(fields["item"]["type"]), fields["item"].get("text"))


class AsyncCommand:
    """A command in the background. It lives in the sandbox, and goes on without this object."""

    def __init__(self, place: Place, pid: int, tag: str, on_stdout: OnText, on_stderr: OnText) -> None:
        self.pid = pid
        self._place = place
        self._tag = tag
        self._result: CommandResult | None = None
        self._following = Errand(self._pass_on(on_stdout, on_stderr)) if on_stdout or on_stderr else None

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.pid}>"

    async def _pass_on(self, on_stdout: OnText, on_stderr: OnText) -> None:
        with suppress(SandboxError):  # `wait` meets the same fault.
            await _follow(
                self._place, api.WaitForCommand(self.pid, self._tag, passive=True), b"", on_stdout, on_stderr
            )

    async def wait(self, timeout: Timeout = None) -> CommandResult:
        """If `timeout` runs out, it raises `cell_timeout` and the command goes on."""
        if self._result is None:
            waiting = api.WaitForCommand(self.pid, self._tag, timeout)
            self._result = await _follow(self._place, waiting, b"", None, None)
        if self._following is not None:
            await asyncio.shield(self._following.finished())
        return self._result

    async def kill(self) -> bool:
        """End it with its children. Gives whether it was running."""
        try:
            return bool(await self._place.control.call(api.KillCommand(self.pid, self._tag)))
        except SandboxError as error:
            if error.code != ErrorCode.PROCESS_NOT_FOUND:
                raise
            return False

    async def send_stdin(self, data: Piece) -> None:
        await self._place.control.call(api.FeedCommand(self.pid, self._tag), as_bytes(data))

    async def close_stdin(self) -> None:
        await self._place.control.call(api.FeedCommand(self.pid, self._tag, close=True), b"")

    async def resize(self, rows: int, columns: int) -> None:
        """For one that was started with `pty`."""
        await self._place.control.call(api.ResizeCommand(self.pid, self._tag, [rows, columns]))


class AsyncCommands:
    def __init__(self, place: Place, transcript: Transcript) -> None:
        self._place = place
        self._transcript = transcript

    @overload
    async def run(
        self,
        cmd: str,
        timeout: Timeout = None,
        *,
        cwd: GuestPath = ".",
        env: Mapping[str, str] | None = None,
        stdin: Stdin = None,
        on_stdout: OnText = None,
        on_stderr: OnText = None,
        user: User = None,
        pty: Pty = False,
        background: Literal[False] = False,
    ) -> CommandResult: ...
    @overload
    async def run(
        self,
        cmd: str,
        timeout: Timeout = None,
        *,
        cwd: GuestPath = ".",
        env: Mapping[str, str] | None = None,
        stdin: Stdin = None,
        on_stdout: OnText = None,
        on_stderr: OnText = None,
        user: User = None,
        pty: Pty = False,
        background: Literal[True],
    ) -> AsyncCommand: ...
    async def run(
        self,
        cmd: str,
        timeout: Timeout = None,
        *,
        cwd: GuestPath = ".",
        env: Mapping[str, str] | None = None,
        stdin: Stdin = None,
        on_stdout: OnText = None,
        on_stderr: OnText = None,
        user: User = None,
        pty: Pty = False,
        background: bool = False,
    ) -> CommandResult | AsyncCommand:
        """Run a line of bash. A failing command is returned; one that runs out of time raises.

        `stdin` is all of its input, or True to keep that open, as it is in the background by default.
        In the background there is no timeout unless one is given.
        `user` is one of the image's. `pty` gives it a terminal, of these rows and columns, with only stdout.

        It has the variables that the sandbox began with and those that cells have added, but no cell changes
        its PATH or sets its LD_*. A stream over 1 MiB keeps its head and its tail; the callbacks get all of
        it. The line may have 8 MiB and its input 128 MiB, and 100 commands may run at once.
        """
        if not isinstance(cmd, str):
            message = f"A command is one string, not a {type(cmd).__name__}. shlex.join makes one of a list."
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, message)
        if env is not None and not (
            isinstance(env, Mapping) and all(isinstance(text, str) for each in env.items() for text in each)
        ):
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, "env maps text to text, as in {'PORT': '8000'}.")
        if not isinstance(stdin, Piece | bool | None):
            raise SandboxError(
                ErrorCode.INVALID_ARGUMENT, f"stdin is text or bytes, not {type(stdin).__name__}."
            )
        data = as_bytes(stdin) if isinstance(stdin, Piece) else b""
        keeps_stdin = stdin is True or (stdin is None and background)
        call = api.Command(cmd, timeout, guest_path(cwd), dict(env) if env else None, keeps_stdin, background)
        call = replace(call, user=user, pty=_USUAL_SIZE if pty is True else pty or None)
        if background:
            started = await self._place.control.call(call, data)
            self._transcript.add(Step(f"%%bash --bg\n{cmd}"))
            return AsyncCommand(self._place, started["pid"], started["tag"], on_stdout, on_stderr)
        call = replace(call, timeout=await self._place.timeout(timeout))
        result = await _follow(self._place, call, data, on_stdout, on_stderr)
        printed = {"stdout": result.stdout, "stderr": result.stderr}
        self._transcript.add(
            Step(f"%%bash\n{cmd}", tuple(StreamOutput(*each) for each in printed.items() if each[1]))
        )
        return result

    async def list(self) -> builtins.list[CommandInfo]:
        """Those that are running, whoever started them."""
        listed = await self._place.control.call(api.Commands())
        return [
            CommandInfo(each["pid"], each["command"], each["cwd"])
            for each in listed
            if each["exit_code"] is None
        ]

    async def connect(self, pid: int, *, on_stdout: OnText = None, on_stderr: OnText = None) -> AsyncCommand:
        """A command that is running or has lately ended. The callbacks get its output from the start."""
        for each in await self._place.control.call(api.Commands()):
            if each["pid"] == pid:
                return AsyncCommand(self._place, pid, each["tag"], on_stdout, on_stderr)
        raise SandboxError(ErrorCode.PROCESS_NOT_FOUND, f"No command has the pid {repr(pid)[:50]}.")
