"""A workspace for Pydantic AI."""

import asyncio
import errno
import math
import posixpath
import shlex
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.workspaces import (
    CommandResult,
    FileEntry,
    WorkspaceOutputLimitError,
    WorkspaceRef,
    WorkspaceTimeoutError,
    WorkspaceUnavailableError,
)

from cellwall.integrations.usual import as_os_errors, run_whole
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.sdk import AsyncSandbox, FileInfo
from cellwall_guest.protocol.paths import WORKSPACE

PROVIDER = "cellwall"
_GONE = (ErrorCode.SANDBOX_NOT_FOUND, ErrorCode.SANDBOX_DIED, ErrorCode.LIFETIME_EXPIRED)


class CellwallBackend:
    """At first use it joins the sandbox of `ref`, or starts one with the keywords of `Sandbox.create`."""

    def __init__(self, ref: WorkspaceRef | None = None, **options: Any) -> None:
        self._ref = ref
        self._options = options
        self._opening: asyncio.Task[AsyncSandbox] | None = None

    @property
    def ref(self) -> WorkspaceRef | None:
        return self._ref

    async def sandbox(self) -> AsyncSandbox:
        """A run never ends it. Whoever holds the ref calls its `kill`, or leaves that to `max_lifetime`."""
        if self._opening is None or (
            self._opening.done() and (self._opening.cancelled() or self._opening.exception())
        ):
            self._opening = asyncio.create_task(self._open())
        return self._opening.result() if self._opening.done() else await asyncio.shield(self._opening)

    async def _open(self) -> AsyncSandbox:
        if self._ref is not None:
            where = {name: self._options.get(name) for name in ("url", "token")}
            return await AsyncSandbox.connect(self._ref.id, **where)
        sandbox = await AsyncSandbox.create(**self._options)
        self._ref = WorkspaceRef(provider=PROVIDER, id=sandbox.sandbox_id)
        return sandbox

    @asynccontextmanager
    async def _using(self, path: str = ".") -> AsyncIterator[AsyncSandbox]:
        try:
            with as_os_errors(path):
                yield await self.sandbox()
        except SandboxError as error:
            if error.code in _GONE:
                raise WorkspaceUnavailableError(error.message) from error
            raise

    async def working_dir(self) -> str:
        async with self._using() as sandbox:
            await sandbox.get_info()
        return WORKSPACE

    async def run(
        self,
        command: str | Sequence[str],
        *,
        shell: bool = False,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> CommandResult:
        if isinstance(command, str) != shell:
            raise TypeError("A command is a string with shell=True, and otherwise a list of arguments.")
        if timeout is not None and not 0 < timeout < math.inf:
            raise ValueError("A timeout is a positive number of seconds, or None.")
        async with self._using() as sandbox:
            ran = await run_whole(sandbox, command, timeout, env=env)
        if ran.timed_out:
            raise WorkspaceTimeoutError("The command timed out.", stdout=ran.stdout, stderr=ran.stderr)
        if not ran.is_whole:
            limit, message = (
                (await sandbox.get_info()).profile["output_limit"],
                "The output is over the output_limit.",
            )
            raise WorkspaceOutputLimitError(message, limit=limit, stdout=ran.stdout, stderr=ran.stderr)
        return CommandResult(exit_code=ran.exit_code, stdout=ran.stdout, stderr=ran.stderr)

    async def read_bytes(self, path: str) -> bytes:
        async with self._using(path) as sandbox:
            return await sandbox.files.read(path, "bytes")

    async def write_bytes(self, path: str, data: bytes) -> None:
        async with self._using(path) as sandbox:
            await sandbox.files.write(path, data)

    async def stat(self, path: str) -> FileEntry:
        async with self._using(path) as sandbox:
            return _entry(await sandbox.files.stat(path))

    async def list_dir(self, path: str) -> Sequence[FileEntry]:
        async with self._using(path) as sandbox:
            return [await self._followed(each) for each in await sandbox.files.list(path)]

    async def _followed(self, info: FileInfo) -> FileEntry:
        if info.type == "link":
            with suppress(OSError):
                return await self.stat(info.path)
        return _entry(info)

    async def make_dir(self, path: str) -> None:
        async with self._using(path) as sandbox:
            await sandbox.files.make_dir(path)

    async def remove(self, path: str) -> None:
        folder, name = posixpath.split(posixpath.normpath(path))
        resolved = posixpath.join(await self.realpath(folder), name)
        if posixpath.commonpath([resolved, WORKSPACE]) == resolved:
            raise ValueError(f"{path} is the working folder, or holds it.")
        async with self._using(path) as sandbox:
            await sandbox.files.remove(path)

    async def exists(self, path: str) -> bool:
        try:
            await self.stat(path)
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP):
                raise
            return False
        return True

    async def move(self, src: str, dst: str) -> None:
        async with self._using(src) as sandbox:
            await sandbox.files.rename(src, dst)

    async def realpath(self, path: str) -> str:
        done = await self.run(f"realpath -m -- {shlex.quote(path)}", shell=True)
        if done.exit_code:
            raise OSError(done.stderr.strip())
        return done.stdout.removesuffix("\n")


def _entry(info: FileInfo) -> FileEntry:
    size = info.size if info.type == "file" else None
    return FileEntry(name=info.name, path=info.path, is_dir=info.type == "dir", size=size)


class CellwallWorkspace(AbstractCapability[Any]):
    """Gives each conversation a sandbox. It takes the keywords of `Sandbox.create`."""

    def __init__(self, **options: Any) -> None:
        super().__init__()
        self._options = options

    def get_workspace(self, ctx: RunContext[Any], *, ref: WorkspaceRef | None) -> CellwallBackend | None:
        return CellwallBackend(ref, **self._options) if ref is None or ref.provider == PROVIDER else None
