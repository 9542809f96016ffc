"""Files inside a sandbox. The guest resolves each path, so none can name a file of the host."""

import posixpath
from collections.abc import AsyncIterator

from cellwall.client.calls import FILE_PIECE
from cellwall.model import control_calls as api
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall_server.bodies import FileOrder
from cellwall_server.handlers.base import BYTES, Handler


class File(Handler):
    # A file in the workspace can be imported, so writing one is as good as running code.
    needs = {"GET": ("read", "kernels"), **dict.fromkeys(("PUT", "POST", "DELETE"), ("execute", "kernels"))}

    async def get(self, sandbox: str, path: str | None) -> None:
        path, action = self.query("path") or path or ".", self.query("action")
        if action in ("stat", "list"):
            return self.answer(await self.call(sandbox, api.File(action=action, path=path, user=self._user)))
        if action == "read":
            return await self._send_piece(sandbox, path)
        if action is not None:
            raise SandboxError(
                ErrorCode.INVALID_ARGUMENT, f"action is stat, list or read, not {action[:50]!r}."
            )
        entry = await self.call(sandbox, api.File(action="stat", path=path, user=self._user))
        if entry["type"] == "dir":
            return self.answer(await self.call(sandbox, api.File(action="list", path=path, user=self._user)))
        pieces = (await self.control(sandbox)).read_file(path, self._user)
        await self.while_connected(self.send_file(posixpath.basename(path), BYTES, entry["size"], pieces))

    async def _send_piece(self, sandbox: str, path: str) -> None:
        size = FILE_PIECE if (asked := self.number("size")) is None else asked
        reading = (await self.control(sandbox)).read_piece(path, self.number("offset") or 0, size, self._user)
        data = await self.while_connected(reading)
        await self.send_file(posixpath.basename(path), BYTES, len(data), _pieces(data))

    async def put(self, sandbox: str, path: str | None) -> None:
        path, control, mode = self._required(path), await self.control(sandbox), self.number("mode")
        if (upload := self.query("upload")) is None:
            await self.while_connected(control.write_file(path, _pieces(self.request.body), mode, self._user))
        elif not (upload.isalnum() and len(self.request.body) <= FILE_PIECE):
            raise SandboxError(
                ErrorCode.INVALID_ARGUMENT,
                "An upload's name is letters and digits, and each piece is 4 MiB at most.",
            )
        else:
            offset, is_last = self.number("offset") or 0, self.flag("last")
            piece = api.File("write", path, offset, upload=upload, last=is_last, mode=mode, user=self._user)
            await self.while_connected(control.call(piece, self.request.body))
        self.answer_nothing()

    async def post(self, sandbox: str, path: str | None) -> None:
        order = self.body(FileOrder)
        more = order.model_dump(exclude={"path"}, exclude_none=True)
        await self.call(sandbox, api.File(path=self._required(order.path or path), **more))
        self.answer_nothing()

    async def delete(self, sandbox: str, path: str | None) -> None:
        await self.call(sandbox, api.File(action="remove", path=self._required(path), user=self._user))
        self.answer_nothing()

    @property
    def _user(self) -> str | None:
        return self.query("user")

    def _required(self, path: str | None) -> str:
        if not (path := self.query("path") or path):
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, "Give the file's path after files/.")
        return path


async def _pieces(data: bytes) -> AsyncIterator[bytes]:
    for start in range(0, len(data), FILE_PIECE):
        yield data[start : start + FILE_PIECE]
