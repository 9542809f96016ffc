"""Chart libraries, for the frames of outputs that were saved without theirs."""

import asyncio
import gzip

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.store.chart_libraries import nearest_library
from cellwall_server.handlers.base import BYTES, Handler


class Library(Handler):
    needs = {"GET": ("read",)}

    async def get(self, library: str) -> None:
        if (path := nearest_library(self.parts.home, library)) is None:
            message = f"No environment that was sealed here has the library {library[:100]!r}."
            raise SandboxError(ErrorCode.FILE_NOT_FOUND, message)
        self.set_content_type(BYTES)
        self.finish(await asyncio.to_thread(gzip.decompress, path.read_bytes()))
