"""What cells have shown, for a page that was not there to see it."""

from cellwall.model import control_calls as api
from cellwall_server.handlers.base import Handler


class Transcripts(Handler):
    # Jupyter asks the same of whoever listens on a kernel's channels.
    needs = {"GET": ("execute", "kernels")}

    async def get(self, sandbox: str) -> None:
        self.answer(await self.call(sandbox, api.Transcripts(after=self.query("after"))))
