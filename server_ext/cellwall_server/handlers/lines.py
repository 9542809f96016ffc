"""An answer that streams: one JSON object a line."""

import json
from collections.abc import Awaitable
from contextlib import suppress

from tornado.iostream import StreamClosedError

from cellwall.model.errors import SandboxError
from cellwall_server.handlers.base import Handler
from cellwall_server.views import Json

NDJSON = "application/x-ndjson"


class LinesHandler(Handler):
    has_begun = False

    async def answer_in_lines(self, work: Awaitable[None]) -> None:
        """A failure before the first line is an ordinary error, and a later one is the last line."""
        self.set_content_type(NDJSON)
        # Asks a proxy to pass each line on at once.
        self.set_header("X-Accel-Buffering", "no")
        with suppress(StreamClosedError):
            try:
                await self.while_connected(work)
            except SandboxError as error:
                if not self.has_begun:
                    raise
                await self.send_line({"type": "failure", "error": error.to_json()})

    async def send_line(self, line: Json) -> None:
        self.has_begun = True
        self.write(json.dumps(line) + "\n")
        await self.flush()
