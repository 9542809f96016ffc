"""AsyncSandbox: the SDK's one implementation."""

import builtins
import os
import shlex
from collections.abc import Callable, Mapping, Sequence
from contextlib import aclosing
from pathlib import Path
from typing import Any, Self, TypeVar

from cellwall.client.server import Server
from cellwall.model import control_calls as api
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.metadata import checked_metadata
from cellwall.sdk import functions
from cellwall.sdk import steps as kept
from cellwall.sdk.changes import AsyncChanges, pending
from cellwall.sdk.commands import AsyncCommands
from cellwall.sdk.execution import Execution, ExecutionError, Output, Result, StreamOutput
from cellwall.sdk.exposing import Exposed
from cellwall.sdk.files import AsyncFiles
from cellwall.sdk.gathering import Gathering
from cellwall.sdk.grants import Grant, Request
from cellwall.sdk.launch import Supervisor
from cellwall.sdk.outside import AsyncForward, Package
from cellwall.sdk.place import Place, Timeout
from cellwall.sdk.records import Checkpoint, SandboxInfo
from cellwall.sdk.transcript import Step, Transcript
from cellwall.sdk.waiting import Errand, tell
from cellwall.store.checkpoints.names import check_name

Function = TypeVar("Function", bound=Callable[..., object])
Metadata = Mapping[str, str] | None


def _name_or_id(checkpoint: str | Checkpoint) -> str:
    return checkpoint.id if isinstance(checkpoint, Checkpoint) else check_name(checkpoint)


class AsyncSandbox:
    """A sandboxed Python interpreter. Get one from `create` or `connect`.

    Calls from several tasks, or several processes, are served in turn. Cancelling one stops its code.
    """

    def __init__(self, supervisor: Supervisor | Place) -> None:
        self._place = supervisor if isinstance(supervisor, Place) else Place(supervisor)
        self._control = self._place.control
        self._transcript = Transcript()
        self._exposed: dict[str, tuple[Exposed, Errand]] = {}
        self.files = AsyncFiles(self._control)
        self.commands = AsyncCommands(self._place, self._transcript)

    @classmethod
    async def create(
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
        return (await cls.create_many(1, checkpoint, url=url, token=token, metadata=metadata, **profile))[0]

    @classmethod
    async def create_many(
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
        origin = None if checkpoint is None else _name_or_id(checkpoint)
        places = await Place.start(n, origin, profile, checked_metadata(metadata), Server.chosen(url, token))
        return [cls(each) for each in places]

    @classmethod
    async def connect(cls, sandbox_id: str, *, url: str | None = None, token: str | None = None) -> Self:
        """Join a running sandbox, or a notebook's kernel by its kernel id."""
        return cls(await Place.find(str(sandbox_id), Server.chosen(url, token)))

    @staticmethod
    async def list(
        *, url: str | None = None, token: str | None = None, metadata: Metadata = None
    ) -> builtins.list[SandboxInfo]:
        """All of this user's sandboxes, notebooks' kernels among them, or those that have this metadata."""
        wanted = checked_metadata(metadata).items()
        found = map(SandboxInfo._from, await Place.describe_all(Server.chosen(url, token)))
        return [each for each in found if wanted <= each.metadata.items()]

    @property
    def sandbox_id(self) -> str:
        return self._place.id

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.sandbox_id}>"

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        if self._place.handle.is_own:
            await self.kill()

    async def get_info(self) -> SandboxInfo:
        """Does not wake a paused sandbox."""
        return SandboxInfo._from(await self._control.call(api.Info()))

    async def pause(self) -> None:
        """Hibernate: the state goes to disk and the memory is freed. The next call wakes it."""
        await self._control.call(api.Hibernate())

    async def kill(self) -> None:
        """End it, whoever started it. Ending it twice is no error.

        Checkpoints and artifacts stay. Changes of its own that were not applied go.
        """
        await self._place.stop()

    async def set_timeout(self, duration: Timeout) -> None:
        """End it this long from now, sooner or later than its `max_lifetime` would. "none" never does."""
        await self._control.call(api.SetTimeout(timeout="none" if duration is None else duration))

    async def interrupt(self) -> None:
        """Raise KeyboardInterrupt in the code that is running."""
        await self._control.call(api.Interrupt())

    async def run_code(
        self,
        code: str,
        timeout: Timeout = None,
        *,
        on_stdout: Callable[[str], object] | None = None,
        on_stderr: Callable[[str], object] | None = None,
        on_result: Callable[[Result], object] | None = None,
        on_error: Callable[[ExecutionError], object] | None = None,
        tags: Sequence[str] = (),
    ) -> Execution:
        """Run a cell. A failed one is returned, with its partial output.

        `timeout` is the profile's `cell_timeout` unless given; "none" lifts it, within the policy.
        The callbacks get output as it is made, and may be async. One that raises stops the cell.
        `tags` are the cell's in its notebook; some steer `reuse`.
        """

        async def on_output(output: Output | None) -> None:
            if isinstance(output, StreamOutput):
                await tell(on_stdout if output.name == "stdout" else on_stderr, output.text)
            elif isinstance(output, Result):
                await tell(on_result, output)

        execution = await self._execute(code, timeout, on_output, tags)
        self._transcript.add(Step(code, tuple(execution.outputs), execution.execution_count))
        if execution.error is not None:
            await tell(on_error, execution.error)
        return execution

    async def _execute(
        self,
        code: str,
        timeout: Timeout,
        on_output: Callable[[Output | None], object] | None = None,
        tags: Sequence[str] = (),
    ) -> Execution:
        if not isinstance(code, str):
            hint = " call takes a function." * callable(code)
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, f"Code is text, not {type(code).__name__}.{hint}")
        gathering = Gathering(self._place.home, self._place.id)
        timeout = await self._place.timeout(timeout)
        async with aclosing(
            self._control.stream(api.Execute(code=code, timeout=timeout, tags=list(tags) or None))
        ) as envelopes:
            while True:
                try:
                    fields = (await anext(envelopes)).fields
                except SandboxError as error:
                    if error.code != ErrorCode.SANDBOX_DIED:
                        raise
                    return gathering.broken_off(error)
                if "result" in fields:
                    break
                await tell(on_output, gathering.take(fields["item"]["type"], fields["item"]["content"]))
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

        Your own functions, and the classes of your script or notebook, go by value. Modules and all else that
        is installed go by name. `os.environ`, an open file, a lock or a socket cannot go. Tuples and numpy's
        values come back as lists and numbers. The keyword `timeout` is the call's own.
        """
        path = f"/tmp/.cellwall-call-{os.urandom(8).hex()}"
        await self.files.write(path, functions.pack(function, args, kwargs))
        execution = await self._execute(functions.cell_for(function, path), timeout)
        self._transcript.add(
            Step(functions.as_comment(function), tuple(execution.outputs), execution.execution_count)
        )
        return functions.value_of(execution)

    async def expose(self, function: Function, name: str | None = None) -> Function:
        """Let code in the sandbox call this function, as `host.name(...)`, for as long as this process lives.

        That code chooses the arguments. They are checked against the annotations, and only JSON crosses.

        A call or its value may have 4 MiB. 16 run at once, and after a burst of 2,000 they are held to 200 a
        second. What a `functools.partial` has filled in cannot be changed. The function outlasts sleep and
        restores, and reaches forks.
        """
        await self._offer(Exposed(function, name))
        return function

    async def _offer(self, exposed: Exposed) -> None:
        earlier = self._exposed.get(exposed.name)
        self._place.errands.append(errand := await exposed.offer(self._control))
        self._exposed[exposed.name] = exposed, errand
        if earlier is not None:
            await earlier[1].stop()

    async def install(self, *requirements: str, upgrade: bool = False) -> builtins.list[Package]:
        """Add packages to the running interpreter, and give those that came.

        It raises `not_allowed` unless `packages` or a grant covers them. With `ask`, that leaves a request.
        """
        added = await self._control.call(api.Install(requirements=requirements, upgrade=upgrade))
        self._transcript.add(Step(f"%pip install {'-U ' if upgrade else ''}{shlex.join(requirements)}"))
        return [Package(**each) for each in added]

    async def forward(self, port: int) -> AsyncForward:
        """Reach a server that listens on this port in the sandbox, through the host's loopback.

        A sandbox may have 32 such ports. A connection wakes it. If it is on a server and this machine is not
        Linux, other users of this machine can connect too.
        """
        return await self._place.forward(port)

    async def _read_layer(self) -> bytes:
        return await self._control.data_of(api.ReadLayer())

    async def changes(self) -> AsyncChanges:
        """What it has done to files that is not on the host: its own changes, or its notebook's project's."""
        return AsyncChanges(await pending(self._control), self._control)

    async def requests(self) -> builtins.list[Request]:
        """Those that wait for an answer."""
        return [Request._from(each) for each in await self._control.call(api.Requests())]

    async def allow(self, request: Request | str, remember: bool = False) -> Grant:
        """Grant a request, with variables kept. `remember` keeps it for the project's later kernels too."""
        known = (
            {"request": request.id, "subject": request.subject}
            if isinstance(request, Request)
            else {"request": request}
        )
        return Grant._from(
            await self._control.call(api.Answer(answer="always" if remember else "yes", **known))
        )

    async def grants(self) -> builtins.list[Grant]:
        """Those in force: this sandbox's own, and those remembered for its project."""
        return [Grant._from(each) for each in await self._control.call(api.Grants())]

    async def revoke(self, grant: Grant | str) -> None:
        """Withdraw a grant at once. A remembered one ends for the whole project."""
        await self._place.revoke(grant.id if isinstance(grant, Grant) else grant)

    async def checkpoint(self, name: str | None = None, *, step: str | kept.Step | None = None) -> Checkpoint:
        """Save memory, processes and files. A named one stays until it is deleted; another expires.

        With `step`, which needs a name, it holds that earlier state.
        """
        if step is not None:
            summary = await self._control.call(api.NameStep(step=kept.id_of(step), name=check_name(name)))
            return Checkpoint._from(summary, self._place.home)
        summary = await self._control.call(api.Checkpoint(name=None if name is None else check_name(name)))
        return Checkpoint._from(summary, self._place.home)

    async def checkpoints(self) -> builtins.list[Checkpoint]:
        """Those of this sandbox and its forks, or of its notebook, oldest first."""
        return await self._place.checkpoints()

    async def restore(self, name_or_id: str | Checkpoint) -> Checkpoint:
        """Rewind to a checkpoint. The present state is kept as "before-restore"."""
        answer = await self._control.call(api.Restore(checkpoint=_name_or_id(name_or_id)))
        checkpoint = Checkpoint._from(answer["checkpoint"], self._place.home)
        self._transcript.add(Step(f"# The sandbox was restored to the checkpoint {checkpoint.name!r}."))
        return checkpoint

    async def steps(self) -> builtins.list[kept.Step]:
        """The states that are kept for `undo`, oldest first. There are none unless `steps` is set."""
        return [kept.Step._from(each) for each in await self._control.call(api.Steps(settled=True))]

    async def undo(
        self, n: int = 1, *, to: str | kept.Step | None = None, force: bool = False
    ) -> kept.Undone:
        """Take back the last `n` calls that could change the sandbox, or return `to` a step.

        With `force`, it does so even if the present state cannot be kept for `redo`.
        """
        return await self._return(api.Undo(n, None if to is None else kept.id_of(to), force))

    async def redo(self, *, force: bool = False) -> kept.Undone:
        """Take back the last undo."""
        return await self._return(api.Redo(force))

    async def _return(self, call: api.Undo | api.Redo) -> kept.Undone:
        undone = kept.Undone._from(await self._control.call(call))
        self._transcript.add(Step(f"# The sandbox was taken back to {undone.where!r}."))
        return undone

    async def fork(
        self, count: int = 1, reseed: bool = False, *, step: str | kept.Step | None = None
    ) -> builtins.list[Self]:
        """Copies of the present state, or of a step's, each a sandbox of its own with this one's profile.

        With `reseed`, each has its own random numbers. They can call the functions that this object exposed.

        `connect` never learns the values of `env` or of a secret. So a fork of a sandbox that you joined
        lacks such a secret, and has `env` only until its interpreter is replaced.
        """
        name, steps = None if step is None else f"fork-{os.urandom(6).hex()}", self._transcript.steps[:]
        places = await self._place.forks(count, lambda: self.checkpoint(name, step=step), bool(reseed))
        for fork in (forks := [type(self)(each) for each in places]):
            fork._transcript.extend(steps)
            for exposed, _ in self._exposed.values():
                await fork._offer(exposed)
        return forks

    async def to_notebook(self, path: str | os.PathLike[str]) -> Path:
        """Write what ran through this object, with its outputs, as a notebook on the host.

        It has the newest 32 MiB of them. A fork's begins with its parent's cells.
        """
        self._transcript.write(target := Path(path).expanduser())
        return target
