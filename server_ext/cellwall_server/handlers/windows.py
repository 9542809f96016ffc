"""The address at which a browser is shown a granted port."""

from cellwall.model.addresses import Reach, address_of, reach_of
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall_server.handlers.base import Handler


class Window(Handler):
    needs = {"POST": ("execute", "kernels")}

    async def post(self, sandbox: str, port: str) -> None:
        if self.parts.windows is None or not (port.isascii() and port.isdigit()):
            raise SandboxError(
                ErrorCode.INVALID_ARGUMENT, "Only a Jupyter server opens a port, by its number."
            )
        address = address_of(self.request.host_name.strip("[]").replace("localhost", "127.0.0.1"))
        is_local = address is not None and reach_of(address) is Reach.LOOPBACK
        self.answer(
            {
                "url": await self.parts.windows.open(
                    sandbox, await self.control(sandbox), int(port[:9]), is_local
                )
            }
        )
