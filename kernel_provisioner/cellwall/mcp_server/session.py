"""The one sandbox of a stateful server: started at first use, and replaced when it has ended."""

import asyncio
import os
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.sdk import AsyncSandbox
from cellwall.sdk.launch import Plan, launch
from cellwall.store.checkpoints.checkpoints import Checkpoints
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


async def join(wanted: str) -> AsyncSandbox:
    """`wanted` is the id of a sandbox on this machine, or the path of a notebook that is running."""
    path, running = os.path.realpath(os.path.expanduser(wanted)), await AsyncSandbox.list(url="")
    found = [each.sandbox_id for each in running if each.sandbox_id == wanted or each.notebook == path]
    if len(found) > 1:
        message = f"{wanted} has several kernels. Give one's id: {', '.join(found)}."
        raise SandboxError(ErrorCode.INVALID_ARGUMENT, message)
    if not found and (os.path.exists(path) or wanted.lower().endswith(".ipynb")):
        message = f"No Sandboxed Python kernel is running for {path}. Open it in JupyterLab first."
        raise SandboxError(ErrorCode.SANDBOX_NOT_FOUND, message)
    return await AsyncSandbox.connect(found[0] if found else wanted, url="")


class Joined:
    """Someone else's sandbox, which the server neither replaces nor ends."""

    def __init__(self, sandbox: AsyncSandbox, wanted: str) -> None:
        self._wanted = wanted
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
                self._sandbox = await join(self._wanted)
                message = "The kernel was restarted since the last call, so this one did nothing."
                raise SandboxError(ErrorCode.SANDBOX_DIED, message, state_lost=True) from None
