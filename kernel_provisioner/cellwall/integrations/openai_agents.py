"""A sandbox client for the OpenAI Agents SDK."""

import asyncio
import io
import os
import shlex
import uuid
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, Literal

from agents.sandbox import errors
from agents.sandbox.manifest import Manifest
from agents.sandbox.session import pty_types, tar_workspace
from agents.sandbox.session.base_sandbox_session import BaseSandboxSession
from agents.sandbox.session.pty_types import PtyExecUpdate
from agents.sandbox.session.sandbox_client import BaseSandboxClient
from agents.sandbox.session.sandbox_session import SandboxSession
from agents.sandbox.session.sandbox_session_state import SandboxSessionState
from agents.sandbox.snapshot import SnapshotBase, SnapshotSpec, resolve_snapshot
from agents.sandbox.types import ExecResult, ExposedPortEndpoint, User

from cellwall.integrations.usual import run_whole, shell_code
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.in_force import NO_PYTHON
from cellwall.sdk import AsyncCommand, AsyncSandbox, CommandTimeout

_AS_USER = "sudo", "-u"  # How the SDK writes a command's user. A sandbox needs no sudo for it.
_FIRST_WAIT, _LATER_WAIT = 10.0, 0.25
_MOST_UNREAD = 4 << 20


class CellwallSessionState(SandboxSessionState):
    type: Literal["cellwall"] = "cellwall"
    sandbox_id: str


def _name(user: str | User | None) -> str | None:
    return user.name if isinstance(user, User) else user


def _split(command: Sequence[str | Path]) -> tuple[list[str], str | None]:
    words = list(map(str, command))
    return (words[4:], words[2]) if (*words[:2], *words[3:4]) == (*_AS_USER, "--") else (words, None)


class _Running:
    """A command that the model may come back to."""

    command: AsyncCommand

    def __init__(self) -> None:
        self.unread = ""

    def hear(self, text: str) -> None:
        self.unread = (self.unread + text)[-_MOST_UNREAD:]


class CellwallSession(BaseSandboxSession):
    state: CellwallSessionState

    def __init__(self, state: CellwallSessionState, sandbox: AsyncSandbox) -> None:
        self.state, self.sandbox = state, sandbox
        self._running: dict[int, _Running] = {}

    @property
    def _root(self) -> str:
        return self.state.manifest.root

    async def _prepare_backend_workspace(self) -> None:
        if not await self.sandbox.files.exists(self._root):
            root = (await self.sandbox.get_info()).root
            await self.sandbox.files.as_user("0" if root else None).make_dir(self._root)
            if root and root.user != "root":
                await self.sandbox.commands.run(shlex.join(["chown", root.user, self._root]), user=0)

    async def _validate_path_access(self, path: Path | str, *, for_write: bool = False) -> Path:
        return await self._validate_remote_path_access(path, for_write=for_write)

    async def _exec_internal(self, *command: str | Path, timeout: float | None = None) -> ExecResult:
        (words, user), env = _split(command), await self.state.manifest.environment.resolve()
        cwd = self._root if await self.sandbox.files.exists(self._root) else "/"
        ran = await run_whole(self.sandbox, words, timeout, cwd, env, user=user)
        if ran.timed_out:
            raise errors.ExecTimeoutError(command=command, timeout_s=timeout)
        return ExecResult(stdout=ran.stdout.encode(), stderr=ran.stderr.encode(), exit_code=ran.exit_code)

    async def read(self, path: Path, *, user: str | User | None = None) -> io.IOBase:
        try:
            files = self.sandbox.files.as_user(_name(user))
            return io.BytesIO(await files.read(await self._validate_path_access(path), "bytes"))
        except SandboxError as error:
            if error.code == ErrorCode.FILE_NOT_FOUND:
                raise errors.WorkspaceReadNotFoundError(path=path, cause=error) from error
            raise errors.WorkspaceArchiveReadError(path=path, cause=error) from error

    async def write(self, path: Path, data: io.IOBase, *, user: str | User | None = None) -> None:
        try:
            files = self.sandbox.files.as_user(_name(user))
            await files.write(await self._validate_path_access(path, for_write=True), data)
        except SandboxError as error:
            raise errors.WorkspaceArchiveWriteError(path=path, cause=error) from error

    async def running(self) -> bool:
        with suppress(SandboxError):
            return (await self.sandbox.get_info()).state != "stopped"
        return False

    @asynccontextmanager
    async def _archive(self) -> AsyncIterator[str]:
        try:
            yield (path := f"/dev/shm/{os.urandom(8).hex()}.tar")
        finally:
            with suppress(SandboxError):
                await self.sandbox.files.remove(path)

    async def persist_workspace(self) -> io.IOBase:
        async with self._archive() as path:
            left_out = " ".join(tar_workspace.workspace_tar_exclude_args(self))
            await self._exec_checked_nonzero("sh", "-c", f"tar {left_out} -cf {path} .")
            return io.BytesIO(await self.sandbox.files.read(path, "bytes"))

    async def hydrate_workspace(self, data: io.IOBase) -> None:
        packed = data.read()
        tar_workspace.validate_workspace_tar_for_extraction(packed, protected=set())
        await self._prepare_backend_workspace()
        async with self._archive() as path:
            await self.sandbox.files.write(path, packed)
            await self._exec_checked_nonzero("tar", "-C", self._root, "-xf", path)

    async def _resolve_exposed_port(self, port: int) -> ExposedPortEndpoint:
        opened = await self.sandbox.forward(port)
        return ExposedPortEndpoint(host=opened.host, port=opened.port)

    def supports_pty(self) -> bool:
        return True

    async def pty_exec_start(
        self,
        *command: str | Path,
        timeout: float | None = None,
        shell: bool | list[str] = True,
        user: str | User | None = None,
        tty: bool = False,
        yield_time_s: float | None = None,
        max_output_tokens: int | None = None,
    ) -> PtyExecUpdate:
        line, running = shlex.join(self._prepare_exec_command(*command, shell=shell, user=None)), _Running()
        running.command = await self.sandbox.commands.run(
            f"exec {line} 2>&1",
            timeout,
            cwd=self._root,
            env=await self.state.manifest.environment.resolve(),
            stdin=tty,
            on_stdout=running.hear,
            user=_name(user),
            pty=tty,
            background=True,
        )
        self._running[number := pty_types.allocate_pty_process_id(set(self._running))] = running
        return await self._update(
            number, _FIRST_WAIT if yield_time_s is None else yield_time_s, max_output_tokens
        )

    async def pty_write_stdin(
        self,
        *,
        session_id: int,
        chars: str,
        yield_time_s: float | None = None,
        max_output_tokens: int | None = None,
    ) -> PtyExecUpdate:
        running = self._resolve_pty_session_entry(pty_processes=self._running, session_id=session_id)
        if chars:
            try:
                await running.command.send_stdin(chars)
            except SandboxError as error:
                raise RuntimeError("stdin is not available for this process") from error
        wait = int(1000 * (_LATER_WAIT if yield_time_s is None else yield_time_s))
        wait = pty_types.resolve_pty_write_yield_time_ms(yield_time_ms=wait, input_empty=not chars)
        return await self._update(session_id, wait / 1000, max_output_tokens)

    async def _update(self, number: int, seconds: float, most_tokens: int | None) -> PtyExecUpdate:
        running, code = self._running[number], None
        try:
            async with asyncio.timeout(pty_types.clamp_pty_yield_time_ms(int(1000 * seconds)) / 1000):
                code = shell_code((await running.command.wait()).exit_code)
        except TimeoutError:
            pass
        except CommandTimeout as late:
            code = shell_code(late.result.exit_code or 0)
        (text, tokens), running.unread = pty_types.truncate_text_by_tokens(running.unread, most_tokens), ""
        if code is not None:
            del self._running[number]
        return PtyExecUpdate(number if code is None else None, text.encode(), code, tokens)

    async def pty_terminate_all(self) -> None:
        while self._running:
            with suppress(SandboxError):
                await self._running.popitem()[1].command.kill()


class CellwallSandboxClient(BaseSandboxClient[None]):
    """It takes the keywords of `Sandbox.create`."""

    backend_id = "cellwall"
    supports_default_options = True

    def __init__(self, **options: Any) -> None:
        has_root = options.get("image") or options.get("dockerfile")
        self._options: dict[str, Any] = ({"python": NO_PYTHON} if has_root else {}) | options

    async def create(
        self,
        *,
        snapshot: SnapshotSpec | SnapshotBase | None = None,
        manifest: Manifest | None = None,
        options: None = None,
    ) -> SandboxSession:
        manifest, session_id = self._validate_manifest_for_create(manifest or Manifest()), uuid.uuid4()
        sandbox = await AsyncSandbox.create(**self._options)
        kept = resolve_snapshot(snapshot, str(session_id))
        state = CellwallSessionState(
            session_id=session_id, snapshot=kept, manifest=manifest, sandbox_id=sandbox.sandbox_id
        )
        return self._wrap_session(CellwallSession(state, sandbox))

    async def resume(self, state: SandboxSessionState) -> SandboxSession:
        """The same sandbox if it still lives. A new one gets the workspace from the snapshot."""
        assert isinstance(state, CellwallSessionState)
        server = {key: self._options.get(key) for key in ("url", "token")}
        try:
            session = CellwallSession(state, await AsyncSandbox.connect(state.sandbox_id, **server))
            session._set_start_state_preserved(True)
        except SandboxError as error:
            if error.code != ErrorCode.SANDBOX_NOT_FOUND:
                raise
            session = CellwallSession(state, await AsyncSandbox.create(**self._options))
            state.sandbox_id, state.workspace_root_ready = session.sandbox.sandbox_id, False
        return self._wrap_session(session)

    async def delete(self, session: SandboxSession) -> SandboxSession:
        inner = session._inner
        assert isinstance(inner, CellwallSession)
        await inner.sandbox.kill()
        return session

    def deserialize_session_state(self, payload: dict[str, object]) -> SandboxSessionState:
        return self._deserialize_session_state_payload(payload, CellwallSessionState)
