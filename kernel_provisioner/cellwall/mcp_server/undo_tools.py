"""The tools for steps. A method's docstring is its description for the model."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import asdict
from typing import Annotated

from pydantic import Field

from cellwall.mcp_server.answers import Answer
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.reports.steps import outcome
from cellwall.sdk import AsyncSandbox


class UndoTools:
    def __init__(self, sandbox: Callable[[], AbstractAsyncContextManager[AsyncSandbox]]) -> None:
        self._sandbox = sandbox

    async def undo(self, n: Annotated[int, Field(ge=1, description="How many calls.")] = 1) -> Answer:
        """Take back the last n calls of run_python, run_command, write_file, edit_file or restore.

        Variables, processes and files return to how they were before them, even after a crash or a memory
        kill. No checkpoint is needed first. A call that only looked at something counts too.
        """
        async with self._sandbox() as sandbox:
            try:
                undone = await sandbox.undo(n)
            except SandboxError as error:
                if error.code != ErrorCode.STEP_NOT_FOUND:
                    raise
                lines = [
                    f"n={each.undo}: after {each.after_code!r}" for each in await sandbox.steps() if each.undo
                ]
                raise SandboxError(error.code, "\n".join([error.message, *lines])) from None
        return Answer(outcome(asdict(undone), "The redo tool"))

    async def redo(self) -> Answer:
        """Take back the last undo: variables, processes and files return to how they were before it."""
        async with self._sandbox() as sandbox:
            return Answer(outcome(asdict(await sandbox.redo()), "The redo tool"))
