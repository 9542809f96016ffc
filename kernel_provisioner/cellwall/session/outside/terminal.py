"""The host's end of a guest's `pip install`, which talks in lines of JSON. All that it says is hostile."""

import asyncio
import base64
import json
from collections.abc import Coroutine
from pathlib import Path
from typing import Any, TypeVar

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.tasks import beside, until_either
from cellwall.sandbox.guest_json import parse_object, printable

_PATIENCE = 120
_MOST_LINES = 30
Result = TypeVar("Result")


class Terminal:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    def tell(self, **fields: object) -> None:
        self._writer.write(json.dumps(fields).encode() + b"\n")

    def say(self, text: str) -> None:
        self.tell(say=text)

    async def hear(self, patience: float | None = _PATIENCE) -> dict[str, Any]:
        async with asyncio.timeout(patience):
            if not (line := await self._reader.readline()):
                raise ConnectionResetError
        return parse_object(line)

    async def have_done(self, **work: object) -> dict[str, Any]:
        """However long it takes."""
        self.tell(**work)
        if "error" in (told := await self.hear(None)):
            first, *rest = str(told["error"]).splitlines() or [""]
            said = "\n".join(printable(each) for each in (first, *rest[-_MOST_LINES:]))
            raise SandboxError(ErrorCode.PACKAGE_UNAVAILABLE, f"Nothing was installed. {said}")
        return told

    async def read_file(self, path: str) -> bytes:
        self.tell(read=path)
        if not isinstance(data := (told := await self.hear()).get("data"), str):
            raise ValueError(f"{ascii(path)[:200]} cannot be read: {printable(told.get('error'))}")
        return base64.b64decode(data)

    async def receive(self, target: Path, size: int) -> None:
        with target.open("wb") as file:
            while size > 0:
                if not (data := await asyncio.wait_for(self._reader.read(min(size, 1 << 20)), _PATIENCE)):
                    raise ConnectionResetError
                size -= file.write(data)

    async def while_there(self, work: Coroutine[Any, Any, Result]) -> Result:
        """The guest says nothing meanwhile. If it hangs up, as at an interrupt, the work stops."""
        async with beside(work) as working, beside(self._reader.read(1)) as hung_up:
            await until_either(working, hung_up)
            if not working.done():
                raise ConnectionResetError
            hung_up.cancel()
            await asyncio.wait([hung_up])
            return working.result()

    def close(self) -> None:
        self._writer.close()
