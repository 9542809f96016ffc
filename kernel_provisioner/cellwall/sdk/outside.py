"""What the SDK tells of an installed package and of a forwarded port."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Self

from cellwall.client.calls import Calls
from cellwall.model import control_calls as api
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.sdk.waiting import wait_for


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    wheel: str  # The file's name.
    sha256: str  # Of that file. Empty if its index gives none.
    size: int  # Unpacked.


class _Address(tuple[str, int]):
    """A host and a port, as `socket.create_connection` takes them."""

    _close: Callable[[], Awaitable[None]]

    @classmethod
    def _of(cls, host: str, port: int, close: Callable[[], Awaitable[None]]) -> Self:
        address = cls((host, port))
        address._close = close
        return address

    @property
    def host(self) -> str:
        return self[0]

    @property
    def port(self) -> int:
        return self[1]

    @property
    def url(self) -> str:
        return f"http://{self}"

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


async def close_forward(control: Calls, port: int) -> None:
    try:
        await control.call(api.CloseForward(port=port))
    except SandboxError as error:
        if error.code not in (ErrorCode.SANDBOX_NOT_FOUND, ErrorCode.SANDBOX_DIED):
            raise


class AsyncForward(_Address):
    """Where a server in the sandbox is reached, until `close` or the sandbox's end."""

    async def close(self) -> None:
        await self._close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


class Forward(_Address):
    """Where a server in the sandbox is reached, until `close` or the sandbox's end."""

    def close(self) -> None:
        wait_for(self._close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
