"""The tools for commands in the background. A method's docstring is its description for the model."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Annotated

from pydantic import Field

from cellwall.mcp_server import answers
from cellwall.mcp_server.answers import Answer
from cellwall.sdk import AsyncSandbox, CommandTimeout

Pid = Annotated[int, Field(description="From run_command or list_commands.")]
Wait = Annotated[float, Field(gt=0, description="Seconds to wait for its end.")]
_LONGEST_WAIT = 60


class ProcessTools:
    def __init__(
        self, sandbox: Callable[[], AbstractAsyncContextManager[AsyncSandbox]], limit: float | None
    ) -> None:
        self._sandbox = sandbox
        self._limit = limit or _LONGEST_WAIT

    async def list_commands(self) -> Answer:
        """List the commands that are running in the background."""
        async with self._sandbox() as sandbox:
            running = await sandbox.commands.list()
        return Answer(
            "\n".join(f"{each.pid}  {each.command[:200]!r}" for each in running) or "None is running."
        )

    async def wait_command(self, pid: Pid, timeout: Wait = 1) -> Answer:
        """Get a background command's output so far, and its exit code if it ends in time. It goes on."""
        async with self._sandbox() as sandbox:
            try:
                result = await (await sandbox.commands.connect(pid)).wait(min(timeout, self._limit))
            except CommandTimeout as late:
                result = late.result
        return answers.of_command(result)

    async def send_stdin(self, pid: Pid, text: str = "", close: bool = False) -> Answer:
        """Send text to a background command's input. With close, end that input afterwards."""
        async with self._sandbox() as sandbox:
            await (command := await sandbox.commands.connect(pid)).send_stdin(text)
            if close:
                await command.close_stdin()
        return Answer("Sent.")

    async def kill_command(self, pid: Pid) -> Answer:
        """End a background command, with its children."""
        async with self._sandbox() as sandbox:
            was_running = await (await sandbox.commands.connect(pid)).kill()
        return Answer("Killed." if was_running else "It had already ended.")
