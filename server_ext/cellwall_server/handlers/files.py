"""Files inside a sandbox. The guest resolves each path, so none can name a file of the host."""

import posixpath
from collections.abc import AsyncIterator

from cellwall.client.control import FILE_PIECE
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall_server.handlers.base import BYTES, Handler


class File(Handler):
    # A file in the workspace can be imported, so writing one is as good as running code.
    needs = {"GET": ("read", "kernels"), "PUT": ("execute", "kernels"), "DELETE": ("execute", "kernels")}

    async def get(self, sandbox: str, path: str | None) -> None:
        path = path or "."
        entry = await self.call(sandbox, "file", action="stat", path=path)
        if entry["type"] == "dir":
            return self.answer(await self.call(sandbox, "file", action="list", path=path))
        pieces = (await self.control(sandbox)).read_file(path)
        await self.while_connected(self.send_file(posixpath.basename(path), BYTES, entry["size"], pieces))

    async def put(self, sandbox: str, path: str | None) -> None:
        control = await self.control(sandbox)
        await self.while_connected(control.write_file(_required(path), self._pieces()))
        self.answer_nothing()

    async def delete(self, sandbox: str, path: str | None) -> None:
        await self.call(sandbox, "file", action="remove", path=_required(path))
        self.answer_nothing()

    async def _pieces(self) -> AsyncIterator[bytes]:
        for start in range(0, len(self.request.body), FILE_PIECE):
            yield self.request.body[start : start + FILE_PIECE]


def _required(path: str | None) -> str:
    if not path:
        raise SandboxError(ErrorCode.INVALID_ARGUMENT, "Give the file's path after files/.")
    return path
