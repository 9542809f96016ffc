"""Serves shell commands and file calls in a guest of stream version 1, whose agent has neither.

The interpreter does the job under the rules of a cell, and its answer is checked here.
"""

from dataclasses import dataclass
from typing import Any

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.messages import ClientMessage, Headers
from cellwall.session.cells.cells import Cells
from cellwall.session.core.cell import Cell, Interrupted
from cellwall.session.outside.file_calls import file_error
from cellwall.store.notebooks.artifacts import Artifact
from cellwall.workspace.files import Collection
from cellwall_guest.protocol.calls import FileEntry
from cellwall_guest.protocol.frames import Lane
from cellwall_guest.protocol.shapes import checked


@dataclass(frozen=True)
class CommandResult:
    stdout: str
    stderr: str
    exit_code: int
    truncated: bool


_RESULTS = {"stat": FileEntry, "list": list[FileEntry], "run": CommandResult}


@dataclass(frozen=True)
class Served:
    result: Any
    artifacts: list[Artifact]


class KernelServices:
    def __init__(self, cells: Cells) -> None:
        self._cells = cells
        self._headers = Headers()

    def prepare(self, name: str, arguments: dict[str, Any], data: bytes, timeout: float | None) -> Cell:
        content = {"code": "", "silent": True, "service": name, "arguments": arguments}
        header = self._headers.new("cellwall_service_request")
        message = ClientMessage(Lane.SHELL, [], header, {}, content, [data] if data else [])
        return self._cells.new(message, timeout, wants_raw=True)

    async def serve(self, cell: Cell) -> Served:
        """The caller holds the main shell's turn. Files outlive the interpreter, so a loss is no obstacle."""
        name, arguments = cell.message.content["service"], cell.message.content["arguments"]
        try:
            with self._cells.tracking(cell):
                reply = await self._cells.run_in_guest(cell, "", None)
        except Interrupted:
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, "The call was interrupted.") from None
        if "failure" in reply:
            raise file_error(arguments["path"], reply.get("errno"), reply["failure"])
        files, cell.files = cell.files, Collection()
        if name not in _RESULTS:
            answer = cell.request.reply
            return Served(b"".join(answer.buffers) if answer and name == "read" else None, files.artifacts)
        try:
            return Served(checked(reply.get("result"), _RESULTS[name]), files.artifacts)
        except ValueError as error:
            message = f"The sandbox's answer is malformed: {error}."
            raise SandboxError(ErrorCode.PROTOCOL_VIOLATION, message) from None
