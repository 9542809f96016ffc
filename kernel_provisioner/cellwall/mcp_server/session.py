"""The one sandbox of a stateful server: started at first use, and replaced when it has ended."""

import asyncio
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from cellwall.model.errors import ErrorCode, SandboxError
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

    def delete_checkpoints(self) -> None:
        """No later server could reach them, and named ones would stay for ever."""
        store = Checkpoints(Home.current())
        for manifest in store.visible(self._family):
            store.delete(manifest)

    async def close(self) -> None:
        # First, because a client soon kills a server that it has closed. The sandbox ends even then.
        self.delete_checkpoints()
        await self._end()


class Joined:
    """Someone else's sandbox, which the server neither replaces nor ends."""

    def __init__(self, sandbox: AsyncSandbox) -> None:
        self._sandbox = sandbox
        self._turn = asyncio.Lock()

    @asynccontextmanager
    async def sandbox(self) -> AsyncIterator[AsyncSandbox]:
        async with self._turn:
            try:
                yield self._sandbox
            except SandboxError as error:
                if error.code != ErrorCode.SANDBOX_NOT_FOUND:
                    raise
                # A restart keeps a kernel's id, and changes its supervisor.
                self._sandbox = await AsyncSandbox.connect(self._sandbox.sandbox_id)
                message = "The kernel was restarted since the last call, so this one did nothing."
                raise SandboxError(ErrorCode.SANDBOX_DIED, message, state_lost=True) from None
