"""Has the interpreter do a job under the rules of a cell, and checks the answer.

That is how a guest of stream version 1 serves a shell command or a file call.
"""

import errno
from dataclasses import dataclass
from typing import Any

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.messages import ClientMessage, Headers
from cellwall.sandbox.guest_json import printable
from cellwall.session.cell import Cell, Interrupted
from cellwall.session.cells import Cells
from cellwall.store.artifacts import Artifact
from cellwall.workspace.files import Collection
from cellwall_guest.protocol.calls import FileEntry
from cellwall_guest.protocol.frames import Lane
from cellwall_guest.protocol.shapes import checked

_REASONS: dict[object, str] = {
    errno.ENOENT: "not_found",
    errno.ENOTDIR: "not_a_folder",
    errno.EISDIR: "is_a_folder",
    errno.EEXIST: "exists",
    **dict.fromkeys((errno.EACCES, errno.EPERM, errno.EROFS), "not_permitted"),
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT), "no_room"),
}
_CODES: dict[object, ErrorCode] = {
    errno.ENOENT: ErrorCode.FILE_NOT_FOUND,
    errno.ENOTDIR: ErrorCode.FILE_NOT_FOUND,
    errno.ENOSPC: ErrorCode.QUOTA_EXCEEDED,
}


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


def file_error(path: str, code: object, text: object) -> SandboxError:
    number = code if type(code) is int and code in errno.errorcode else None
    known = _CODES.get(number, ErrorCode.INVALID_ARGUMENT)
    return SandboxError(known, f"{path!r}: {printable(text)}.", reason=_REASONS.get(number), errno=number)


class KernelServices:
    def __init__(self, cells: Cells) -> None:
        self._cells = cells
        self._headers = Headers()

    def prepare(self, name: str, arguments: dict[str, Any], data: bytes, timeout: float | None) -> Cell:
        content = {"code": "", "silent": True, "service": name, "arguments": arguments}
        header = self._headers.new("cellwall_service_request")
        message = ClientMessage(Lane.SHELL, [], header, {}, content, [data] if data else [])
        cell = self._cells.new(message, timeout)
        cell.request.wants_raw = True
        return cell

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
            return Served(b"".join(cell.request.buffers) if name == "read" else None, files.artifacts)
        try:
            return Served(checked(reply.get("result"), _RESULTS[name]), files.artifacts)
        except ValueError as error:
            message = f"The sandbox's answer is malformed: {error}."
            raise SandboxError(ErrorCode.PROTOCOL_VIOLATION, message) from None
