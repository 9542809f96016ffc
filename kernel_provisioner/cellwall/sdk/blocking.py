"""Sandbox: AsyncSandbox's methods, each waited for."""

import builtins
import functools
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from typing import Any, Concatenate, Generic, Literal, ParamSpec, Self, TypeVar, overload

from cellwall.client.server import Server
from cellwall.model.settings import Settings
from cellwall.sdk.changes import Applied, AsyncChanges, Change, Paths
from cellwall.sdk.commands import AsyncCommand, AsyncCommands, CommandResult, OnText, Pty, Stdin, User
from cellwall.sdk.execution import Execution
from cellwall.sdk.files import AsyncFiles, Contents, Format, GuestPath
from cellwall.sdk.launch import DEFAULTS, Plan
from cellwall.sdk.one_shot import used_once
from cellwall.sdk.outside import Forward
from cellwall.sdk.place import Timeout
from cellwall.sdk.records import Checkpoint, SandboxInfo
from cellwall.sdk.sandbox import AsyncSandbox, Function, Metadata
from cellwall.sdk.steps import Step
from cellwall.sdk.waiting import iterate, wait_for

Inner = TypeVar("Inner")
Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")


class _Facade(Generic[Inner]):
    def __init__(self, inner: Inner) -> None:
        self._inner = inner


def _waited(
    method: Callable[Concatenate[Inner, Arguments], Awaitable[Value]],
) -> Callable[Concatenate[_Facade[Inner], Arguments], Value]:
    @functools.wraps(method)
    def wait(self: _Facade[Inner], /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Value:
        return wait_for(method(self._inner, *args, **kwargs))

    return wait


class Files(_Facade[AsyncFiles]):
    @overload
    def read(self, path: GuestPath, format: Literal["text"] = "text") -> str: ...
    @overload
    def read(self, path: GuestPath, format: Literal["bytes"]) -> bytes: ...
    @overload
    def read(self, path: GuestPath, format: Literal["stream"]) -> Iterator[bytes]: ...
    def read(self, path: GuestPath, format: Format = "text") -> str | bytes | Iterator[bytes]:
        """Text is UTF-8. A stream holds 4 MiB in memory at a time."""
        reading: Awaitable[str | bytes | AsyncIterator[bytes]] = self._inner.read(path, format)
        contents = wait_for(reading)
        return contents if isinstance(contents, str | bytes) else iterate(contents)

    def as_user(self, user: str | int | None) -> "Files":
        """The same calls, with the rights of another of the image's users."""
        return Files(self._inner.as_user(user))

    write = _waited(AsyncFiles.write)
    list = _waited(AsyncFiles.list)
    stat = _waited(AsyncFiles.stat)
    exists = _waited(AsyncFiles.exists)
    remove = _waited(AsyncFiles.remove)
    rename = _waited(AsyncFiles.rename)
    make_dir = _waited(AsyncFiles.make_dir)


class Command(_Facade[AsyncCommand]):
    """A command in the background. It lives in the sandbox, and goes on without this object."""

    @property
    def pid(self) -> int:
        return self._inner.pid

    def __repr__(self) -> str:
        return f"<Command {self.pid}>"

    wait = _waited(AsyncCommand.wait)
    kill = _waited(AsyncCommand.kill)
    send_stdin = _waited(AsyncCommand.send_stdin)
    close_stdin = _waited(AsyncCommand.close_stdin)
    resize = _waited(AsyncCommand.resize)


class Commands(_Facade[AsyncCommands]):
    @overload
    def run(
        self,
        cmd: str,
        timeout: Timeout = None,
        *,
        cwd: GuestPath = ".",
        env: Mapping[str, str] | None = None,
        stdin: Stdin = None,
        on_stdout: OnText = None,
        on_stderr: OnText = None,
        user: User = None,
        pty: Pty = False,
        background: Literal[False] = False,
    ) -> CommandResult: ...
    @overload
    def run(
        self,
        cmd: str,
        timeout: Timeout = None,
        *,
        cwd: GuestPath = ".",
        env: Mapping[str, str] | None = None,
        stdin: Stdin = None,
        on_stdout: OnText = None,
        on_stderr: OnText = None,
        user: User = None,
        pty: Pty = False,
        background: Literal[True],
    ) -> Command: ...
    @functools.wraps(AsyncCommands.run)
    def run(self, *args: Any, **kwargs: Any) -> CommandResult | Command:
        outcome = wait_for(self._inner.run(*args, **kwargs))
        return outcome if isinstance(outcome, CommandResult) else Command(outcome)

    def connect(self, pid: int, *, on_stdout: OnText = None, on_stderr: OnText = None) -> Command:
        """A command that is running or has lately ended. The callbacks get its output from the start."""
        return Command(wait_for(self._inner.connect(pid, on_stdout=on_stdout, on_stderr=on_stderr)))

    list = _waited(AsyncCommands.list)


class Changes(list[Change]):
    """The changes that were pending when it was made, by path. AsyncChanges describes the methods."""

    def __init__(self, inner: AsyncChanges) -> None:
        super().__init__(inner)
        self._control = inner._control

    @property
    def _inner(self) -> AsyncChanges:
        return AsyncChanges(self, self._control)

    def diff(self, paths: Paths = None) -> str:
        return wait_for(self._inner.diff(paths))

    def apply(self, paths: Paths = None, *, all: bool = False) -> Applied:
        return wait_for(self._inner.apply(paths, all=all))

    def discard(self, paths: Paths = None) -> list[str]:
        return wait_for(self._inner.discard(paths))


class Sandbox(_Facade[AsyncSandbox]):
    """A sandboxed Python interpreter. Get one from `create` or `connect`.

    It may be used from several threads, and inside a running event loop, which it blocks.
    """

    def __init__(self, inner: AsyncSandbox) -> None:
        super().__init__(inner)
        self.files = Files(inner.files)
        self.commands = Commands(inner.commands)

    @classmethod
    def create(
        cls,
        checkpoint: str | Checkpoint | None = None,
        *,
        url: str | None = None,
        token: str | None = None,
        metadata: Metadata = None,
        **profile: object,
    ) -> Self:
        """Start a sandbox, new or from a checkpoint. It lives until `kill` or its `max_lifetime`.

        With `url`, or CELLWALL_URL, it runs on that server. `metadata` is for finding it with `list`.
        """
        return cls.create_many(1, checkpoint, url=url, token=token, metadata=metadata, **profile)[0]

    @classmethod
    def create_many(
        cls,
        n: int,
        checkpoint: str | Checkpoint | None = None,
        *,
        url: str | None = None,
        token: str | None = None,
        metadata: Metadata = None,
        **profile: object,
    ) -> builtins.list[Self]:
        """Start several side by side. If one fails to start, none is left running."""
        starting = AsyncSandbox.create_many(n, checkpoint, url=url, token=token, metadata=metadata, **profile)
        return [cls(each) for each in wait_for(starting)]

    @classmethod
    def connect(cls, sandbox_id: str, *, url: str | None = None, token: str | None = None) -> Self:
        """Join a running sandbox, or a notebook's kernel by its kernel id."""
        return cls(wait_for(AsyncSandbox.connect(sandbox_id, url=url, token=token)))

    @staticmethod
    def list(
        *, url: str | None = None, token: str | None = None, metadata: Metadata = None
    ) -> builtins.list[SandboxInfo]:
        """All of this user's sandboxes, notebooks' kernels among them, or those that have this metadata."""
        return wait_for(AsyncSandbox.list(url=url, token=token, metadata=metadata))

    def fork(
        self, count: int = 1, reseed: bool = False, *, step: str | Step | None = None
    ) -> builtins.list[Self]:
        """Copies of the present state, or of a step's. With `reseed`, each has its own random numbers."""
        return [type(self)(each) for each in wait_for(self._inner.fork(count, reseed, step=step))]

    def expose(self, function: Function, name: str | None = None) -> Function:
        """Let code in the sandbox call this function, as `host.name(...)`, for as long as this process lives.

        That code chooses the arguments. They are checked against the annotations, and only JSON crosses.
        """
        return wait_for(self._inner.expose(function, name))

    def forward(self, port: int) -> Forward:
        """Reach a server that listens on this port in the sandbox, through the host's loopback."""
        opened = wait_for(self._inner.forward(port))
        return Forward._of(opened.host, opened.port, opened._close)

    def changes(self) -> Changes:
        """What it has done to files that is not on the host: its own changes, or its notebook's project's."""
        return Changes(wait_for(self._inner.changes()))

    @property
    def sandbox_id(self) -> str:
        return self._inner.sandbox_id

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.sandbox_id}>"

    def __enter__(self) -> Self:
        return self

    __exit__ = _waited(AsyncSandbox.__aexit__)
    get_info = _waited(AsyncSandbox.get_info)
    pause = _waited(AsyncSandbox.pause)
    kill = _waited(AsyncSandbox.kill)
    set_timeout = _waited(AsyncSandbox.set_timeout)
    interrupt = _waited(AsyncSandbox.interrupt)
    run_code = _waited(AsyncSandbox.run_code)
    call = _waited(AsyncSandbox.call)
    install = _waited(AsyncSandbox.install)
    requests = _waited(AsyncSandbox.requests)
    allow = _waited(AsyncSandbox.allow)
    grants = _waited(AsyncSandbox.grants)
    revoke = _waited(AsyncSandbox.revoke)
    checkpoint = _waited(AsyncSandbox.checkpoint)
    checkpoints = _waited(AsyncSandbox.checkpoints)
    restore = _waited(AsyncSandbox.restore)
    steps = _waited(AsyncSandbox.steps)
    undo = _waited(AsyncSandbox.undo)
    redo = _waited(AsyncSandbox.redo)
    to_notebook = _waited(AsyncSandbox.to_notebook)


def run_python(code: str, files: Mapping[str, Contents] | None = None, **profile: object) -> Execution:
    """Run code in a sandbox that is used once. `files` are written into it first, by path."""

    async def run() -> Execution:
        async with used_once(_plan(profile), files or {}) as sandbox:
            return await sandbox.run_code(code)

    return wait_for(run())


def _plan(profile: dict[str, Any]) -> Plan | dict[str, Any]:
    if Server.chosen(profile.get("url"), profile.get("token")) is not None:
        return profile
    values = {key: profile[key] for key in profile if key not in ("url", "token")}
    return Plan(Settings.check(values, "the sandbox's settings", DEFAULTS, from_program=True), os.getcwd())
