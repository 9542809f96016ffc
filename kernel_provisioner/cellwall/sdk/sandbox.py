"""AsyncSandbox: the SDK's one implementation."""

import builtins
import inspect
import os
import shlex
from collections.abc import Callable
from contextlib import aclosing
from pathlib import Path
from typing import Any, Self

from cellwall.client.control import list_sandboxes, owner_key, refresh_grants
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.settings import Settings, require_linux
from cellwall.sdk import functions
from cellwall.sdk import steps as kept
from cellwall.sdk.commands import AsyncCommands
from cellwall.sdk.execution import Execution, ExecutionError, Output, Result, StreamOutput
from cellwall.sdk.files import AsyncFiles
from cellwall.sdk.gathering import Gathering
from cellwall.sdk.grants import Grant, Request
from cellwall.sdk.launch import DEFAULTS, Plan, Supervisor, check_count, launch_many
from cellwall.sdk.outside import AsyncForward, Package
from cellwall.sdk.records import Checkpoint, SandboxInfo
from cellwall.sdk.transcript import Step, Transcript
from cellwall.store.checkpoint_names import check_name
from cellwall.store.checkpoints import Checkpoints
from cellwall.store.home import Home
from cellwall.store.notebooks import NotebookRegister

Timeout = float | str | None


async def _tell(callback: Callable[[Any], object] | None, value: object) -> None:
    if callback is not None and inspect.isawaitable(outcome := callback(value)):
        await outcome


def _name_or_id(checkpoint: str | Checkpoint) -> str:
    return checkpoint.id if isinstance(checkpoint, Checkpoint) else check_name(checkpoint)


class AsyncSandbox:
    """A sandboxed Python interpreter. Get one from `create` or `connect`.

    Calls from several tasks, or several processes, are served in turn. Cancelling one stops its code.
    """

    def __init__(self, supervisor: Supervisor, private: dict[str, Any] | None = None) -> None:
        """`private` has the settings whose values a supervisor does not tell: `env` and `secrets`."""
        self._supervisor = supervisor
        self._control = supervisor.control
        self._private = private or {}
        self._transcript = Transcript()
        self.files = AsyncFiles(self._control)
        self.commands = AsyncCommands(supervisor, self._transcript)

    @classmethod
    async def create(cls, checkpoint: str | Checkpoint | None = None, **profile: object) -> Self:
        """Start a sandbox, new or from a checkpoint. It lives until `kill` or its `max_lifetime`."""
        return (await cls.create_many(1, checkpoint, **profile))[0]

    @classmethod
    async def create_many(
        cls, n: int, checkpoint: str | Checkpoint | None = None, **profile: object
    ) -> builtins.list[Self]:
        """Start several side by side. If one fails to start, none is left running."""
        settings = Settings.check(profile, "the sandbox's settings", DEFAULTS, from_program=True)
        if checkpoint is not None:
            checkpoint = Checkpoints(Home.current()).find(None, _name_or_id(checkpoint)).id
        supervisors = await launch_many(Plan(settings, os.getcwd(), checkpoint), n)
        private = {"env": settings.profile.env, "secrets": settings.profile.secrets}
        return [cls(each, private) for each in supervisors]

    @classmethod
    async def connect(cls, sandbox_id: str) -> Self:
        """Join a running sandbox, or a notebook's kernel by its kernel id."""
        require_linux()
        return cls(Supervisor.find(str(sandbox_id)))

    @staticmethod
    async def list() -> builtins.list[SandboxInfo]:
        """All of this user's sandboxes, notebooks' kernels among them."""
        require_linux()
        return [SandboxInfo._from(each) for each in await list_sandboxes(Home.current())]

    @property
    def sandbox_id(self) -> str:
        return self._supervisor.id

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.sandbox_id}>"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        if self._supervisor.process is not None:
            await self.kill()

    async def get_info(self) -> SandboxInfo:
        """Does not wake a paused sandbox."""
        return SandboxInfo._from(await self._control.call("info"))

    async def pause(self) -> None:
        """Hibernate: the state goes to disk and the memory is freed. The next call wakes it."""
        await self._control.call("hibernate")

    async def kill(self) -> None:
        """End it, whoever started it. Checkpoints and artifacts stay. Ending it twice is no error."""
        await self._supervisor.stop()

    async def interrupt(self) -> None:
        """Raise KeyboardInterrupt in the code that is running."""
        await self._control.call("interrupt")

    async def run_code(
        self,
        code: str,
        timeout: Timeout = None,
        *,
        on_stdout: Callable[[str], object] | None = None,
        on_stderr: Callable[[str], object] | None = None,
        on_result: Callable[[Result], object] | None = None,
        on_error: Callable[[ExecutionError], object] | None = None,
    ) -> Execution:
        """Run a cell. A failed one is returned, with its partial output.

        `timeout` is the profile's `cell_timeout` unless given; "none" lifts it, within the policy.
        The callbacks get output as it is made, and may be async. One that raises stops the cell.
        """

        async def on_output(output: Output | None) -> None:
            if isinstance(output, StreamOutput):
                await _tell(on_stdout if output.name == "stdout" else on_stderr, output.text)
            elif isinstance(output, Result):
                await _tell(on_result, output)

        execution = await self._execute(code, timeout, on_output)
        self._transcript.add(Step(code, tuple(execution.outputs), execution.execution_count))
        if execution.error is not None:
            await _tell(on_error, execution.error)
        return execution

    async def _execute(
        self, code: str, timeout: Timeout, on_output: Callable[[Output | None], object] | None = None
    ) -> Execution:
        if not isinstance(code, str):
            hint = " call takes a function." * callable(code)
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, f"Code is text, not {type(code).__name__}.{hint}")
        gathering = Gathering(self._supervisor.home)
        async with aclosing(self._control.stream("execute", code=code, timeout=timeout)) as envelopes:
            while True:
                try:
                    fields = (await anext(envelopes)).fields
                except SandboxError as error:
                    if error.code != ErrorCode.SANDBOX_DIED:
                        raise
                    return gathering.broken_off(error)
                if "result" in fields:
                    break
                await _tell(on_output, gathering.take(fields["item"]["type"], fields["item"]["content"]))
        own = fields["result"]["cellwall"]
        if own["error"] and own["error"]["code"] == ErrorCode.TOO_MANY_SANDBOXES:
            # It could not be woken, so there was no cell to fail.
            raise SandboxError.from_json(own["error"])
        return gathering.finished(fields["result"]["reply"], own)

    async def call(
        self, function: Callable[..., object], /, *args: object, timeout: Timeout = None, **kwargs: object
    ) -> Any:
        """Run one of the caller's functions in the sandbox, and give its value, which must be JSON.

        The arguments go in, and so do the globals that it reads. Raises CellError if it fails.
        """
        path = f"/tmp/.cellwall-call-{os.urandom(8).hex()}"
        await self.files.write(path, functions.pack(function, args, kwargs))
        execution = await self._execute(functions.cell_for(function, path), timeout)
        self._transcript.add(
            Step(functions.as_comment(function), tuple(execution.outputs), execution.execution_count)
        )
        return functions.value_of(execution)

    async def install(self, *requirements: str, upgrade: bool = False) -> builtins.list[Package]:
        """Add packages to the running interpreter, and give those that came.

        It raises `not_allowed` unless `packages` or a grant covers them. With `ask`, that leaves a request.
        """
        added = await self._control.call("install", None, requirements=requirements, upgrade=upgrade)
        self._transcript.add(Step(f"%pip install {'-U ' * upgrade}{shlex.join(requirements)}"))
        return [Package(**each) for each in added]

    async def forward(self, port: int) -> AsyncForward:
        """Reach a server that listens on this port in the sandbox, through the host's loopback."""
        return AsyncForward._of(**await self._control.call("forward", port=port), control=self._control)

    async def requests(self) -> builtins.list[Request]:
        """Those that wait for an answer."""
        return [Request._from(each) for each in await self._control.call("requests")]

    async def allow(self, request: Request | str, remember: bool = False) -> Grant:
        """Grant a request, with variables kept. `remember` keeps it for the project's later kernels too."""
        known = (
            {"request": request.id, "subject": request.subject}
            if isinstance(request, Request)
            else {"request": request}
        )
        return Grant._from(
            await self._control.call("answer", None, answer="always" if remember else "yes", **known)
        )

    async def grants(self) -> builtins.list[Grant]:
        """Those in force: this sandbox's own, and those remembered for its project."""
        return [Grant._from(each) for each in await self._control.call("grants")]

    async def revoke(self, grant: Grant | str) -> None:
        """Withdraw a grant at once. A remembered one ends for the whole project."""
        await self._control.call("revoke", grant=grant.id if isinstance(grant, Grant) else grant)
        await refresh_grants(self._supervisor.home)

    async def checkpoint(self, name: str | None = None, *, step: str | kept.Step | None = None) -> Checkpoint:
        """Save memory, processes and files. A named one stays until it is deleted; another expires.

        With `step`, which needs a name, it holds that earlier state.
        """
        if step is not None:
            summary = await self._control.call("name_step", step=kept.id_of(step), name=check_name(name))
            return Checkpoint._from(summary, self._supervisor.home)
        summary = await self._control.call("checkpoint", name=None if name is None else check_name(name))
        return Checkpoint._from(summary, self._supervisor.home)

    async def checkpoints(self) -> builtins.list[Checkpoint]:
        """Those of this sandbox and its forks, or of its notebook, oldest first."""
        home, owner = self._supervisor.home, owner_key(await self._control.call("info"))
        whose = NotebookRegister(home).owners()[owner]
        return [Checkpoint._from(each.summary(whose), home) for each in Checkpoints(home).visible(owner)]

    async def restore(self, name_or_id: str | Checkpoint) -> Checkpoint:
        """Rewind to a checkpoint. The present state is kept as "before-restore"."""
        answer = await self._control.call("restore", name=_name_or_id(name_or_id))
        checkpoint = Checkpoint._from(answer["checkpoint"], self._supervisor.home)
        self._transcript.add(Step(f"# The sandbox was restored to the checkpoint {checkpoint.name!r}."))
        return checkpoint

    async def steps(self) -> builtins.list[kept.Step]:
        """The states that are kept for `undo`, oldest first. There are none unless `steps` is set."""
        return [kept.Step._from(each) for each in await self._control.call("steps", settled=True)]

    async def undo(
        self, n: int = 1, *, to: str | kept.Step | None = None, force: bool = False
    ) -> kept.Undone:
        """Take back the last `n` calls that could change the sandbox, or return `to` a step.

        With `force`, it does so even if the present state cannot be kept for `redo`.
        """
        return await self._return("undo", n=n, step=None if to is None else kept.id_of(to), force=force)

    async def redo(self, *, force: bool = False) -> kept.Undone:
        """Take back the last undo."""
        return await self._return("redo", force=force)

    async def _return(self, call: str, **arguments: Any) -> kept.Undone:
        undone = kept.Undone._from(await self._control.call(call, **arguments))
        self._transcript.add(Step(f"# The sandbox was taken back to {undone.where!r}."))
        return undone

    async def fork(self, count: int = 1, *, step: str | kept.Step | None = None) -> builtins.list[Self]:
        """Copies of the present state, or of a step's, each a sandbox of its own with this one's profile."""
        info = await self._control.call("info")
        known = {name: each for name, each in info["profile"].get("secrets", {}).items() if len(each) > 1}
        profile = info["profile"] | {"env": {}, "secrets": known} | self._private
        if info["is_kernel"]:
            # A notebook's kernel has a person to stop it, and its fork has none.
            profile |= {key: DEFAULTS[key] for key in ("cell_timeout", "max_lifetime") if not profile[key]}
        settings = Settings.check({}, "the settings of the sandbox to fork", profile, from_program=True)
        check_count(count, settings)
        name = None if step is None else f"fork-{os.urandom(6).hex()}"
        origin, steps = await self.checkpoint(name, step=step), self._transcript.steps[:]
        try:
            plan = Plan(
                settings, info["folder"], origin.id, family=owner_key(info), grants_from=self.sandbox_id
            )
            forks = [type(self)(each, self._private) for each in await launch_many(plan, count)]
        finally:
            origin.delete()
        for fork in forks:
            fork._transcript.extend(steps)
        return forks

    async def to_notebook(self, path: str | os.PathLike[str]) -> Path:
        """Write what ran through this object, with its outputs, as a notebook on the host."""
        self._transcript.write(target := Path(path).expanduser())
        return target
