"""The one sandbox of a stateful server: started at first use, and replaced when it has ended."""

import asyncio
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from cellwall.errors import ErrorCode, SandboxError
from cellwall.sdk import AsyncSandbox
from cellwall.sdk.launch import Plan, launch
from cellwall.store.checkpoints import Checkpoints
from cellwall.store.home import Home

_ENDED = (ErrorCode.SANDBOX_NOT_FOUND, ErrorCode.LIFETIME_EXPIRED)


class Session:
    def __init__(self, plan: Plan) -> None:
        # Its checkpoints belong to the session, so that they outlast a reset.
        self._family = f"mcp-{uuid.uuid4()}"
        self._plan = replace(plan, family=self._family)
        self._sandbox: AsyncSandbox | None = None
        self._turn = asyncio.Lock()

    @asynccontextmanager
    async def sandbox(self) -> AsyncIterator[AsyncSandbox]:
        """Calls are served in the order in which they came, as a model that sends several expects."""
        async with self._turn:
            self._sandbox = self._sandbox or AsyncSandbox(await launch(self._plan))
            try:
                yield self._sandbox
            except SandboxError as error:
                if error.code not in _ENDED:
                    raise
                await self._end()
                cause = "reached its lifetime" if error.code == ErrorCode.LIFETIME_EXPIRED else "has ended"
                message = (
                    f"The sandbox {cause}, and its files went with it. The next call starts an empty one, "
                    "in which this session's checkpoints can be restored."
                )
                raise SandboxError(error.code, message, state_lost=True) from None

    async def _end(self) -> None:
        sandbox, self._sandbox = self._sandbox, None
        if sandbox is not None:
            await sandbox.kill()

    async def reset(self) -> None:
        async with self._turn:
            await self._end()

    async def close(self) -> None:
        """No later server could reach these checkpoints, and named ones would stay for ever."""
        store = Checkpoints(Home.current())
        # First, because a client soon kills a server that it has closed. The sandbox ends even then.
        for manifest in store.visible(self._family):
            store.delete(manifest)
        await self._end()


class Joined:
    """Someone else's sandbox, which the server neither replaces nor ends."""

    def __init__(self, sandbox_id: str) -> None:
        self._id = sandbox_id
        self._turn = asyncio.Lock()

    @asynccontextmanager
    async def sandbox(self) -> AsyncIterator[AsyncSandbox]:
        # Found anew each time, since a restart keeps a kernel's id and changes its supervisor.
        async with self._turn:
            yield await AsyncSandbox.connect(self._id)
