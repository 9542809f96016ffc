"""Runs a file call or a shell command in the guest, under the rules of a cell, and checks the answer."""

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
from cellwall_guest.protocol.frames import Lane

_CODES: dict[object, ErrorCode] = {
    errno.ENOENT: ErrorCode.FILE_NOT_FOUND,
    errno.ENOTDIR: ErrorCode.FILE_NOT_FOUND,
    errno.ENOSPC: ErrorCode.QUOTA_EXCEEDED,
}
_ENTRY = {"name": str, "type": str, "size": int, "modified": float}
_COMMAND = {"stdout": str, "stderr": str, "exit_code": int, "truncated": bool}


@dataclass(frozen=True)
class Served:
    result: Any
    data: bytes
    artifacts: list[Artifact]


def _shaped(value: Any, fields: dict[str, type]) -> dict[str, Any]:
    if not isinstance(value, dict) or not all(
        isinstance(value.get(name), kind) for name, kind in fields.items()
    ):
        raise SandboxError(ErrorCode.PROTOCOL_VIOLATION, "The sandbox's answer to a file call is malformed.")
    return {name: value[name] for name in fields}


def _checked(name: str, result: Any) -> Any:
    if name == "list":
        return [_shaped(each, _ENTRY) for each in (result if isinstance(result, list) else [None])]
    return _shaped(result, _ENTRY) if name == "stat" else _shaped(result, _COMMAND) if name == "run" else None


class FileCalls:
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
            code = _CODES.get(
                str(reply.get("errno")).isdigit() and reply["errno"], ErrorCode.INVALID_ARGUMENT
            )
            raise SandboxError(code, f"{arguments['path']!r}: {printable(reply['failure'])}.")
        files, cell.files = cell.files, Collection()
        return Served(_checked(name, reply.get("result")), b"".join(cell.request.buffers), files.artifacts)
