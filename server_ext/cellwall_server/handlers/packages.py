"""Listing and installing a sandbox's packages."""

from cellwall_server.bodies import InstallOrder
from cellwall_server.handlers.base import Handler


class Packages(Handler):
    needs = {"GET": ("read", "kernels"), "POST": ("execute", "kernels")}

    async def get(self, sandbox: str) -> None:
        self.answer((await self.call(sandbox, "info")).get("packages", []))

    async def post(self, sandbox: str) -> None:
        self.answer(await self.call(sandbox, "install", **self.body(InstallOrder).model_dump()))
