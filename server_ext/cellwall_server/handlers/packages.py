"""Listing and installing a sandbox's packages."""

from cellwall.model import control_calls as api
from cellwall_server.bodies import InstallOrder
from cellwall_server.handlers.base import Handler


class Packages(Handler):
    needs = {"GET": ("read", "kernels"), "POST": ("execute", "kernels")}

    async def get(self, sandbox: str) -> None:
        self.answer((await self.call(sandbox, api.Info())).get("packages", []))

    async def post(self, sandbox: str) -> None:
        self.answer(await self.call(sandbox, api.Install(**self.body(InstallOrder).model_dump())))
