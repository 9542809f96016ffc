"""What cells have shown, for a page that was not there to see it."""

from cellwall.model import control_calls as api
from cellwall_server.handlers.base import Handler


class Transcripts(Handler):
    # Outputs are a notebook's contents.
    needs = {"GET": ("read", "kernels", "contents")}

    async def get(self, sandbox: str) -> None:
        self.answer(await self.call(sandbox, api.Transcripts(after=self.query("after"))))
