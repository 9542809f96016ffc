"""Starts, finds and stops the supervisors of sandboxes that no Jupyter server manages."""

import asyncio
import os
import subprocess
import sys
import threading
import uuid
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Protocol, Self, TypeVar

from cellwall.backends.children import ended
from cellwall.client.control import ControlClient
from cellwall.client.pool import Process, Unclaimed, pool, start_unclaimed
from cellwall.model import control_calls as api
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.order import Order
from cellwall.model.settings import Settings
from cellwall.sdk.waiting import uncancelled
from cellwall.store.home import Home
from cellwall.store.running import live_runs

DEFAULTS = {"cell_timeout": 60, "max_lifetime": "8h", "share": "none", "outputs": "none", "ask": False}
_MAX_LOG = 1 << 20


@dataclass(frozen=True)
class Plan:
    """What a sandbox is started with."""

    settings: Settings
    folder: str  # What `share` and `outputs` refer to.
    checkpoint: str | None = None
    session: str | None = None
    family: str | None = None
    ends_with_caller: bool = False
    grants_from: str | None = None
    metadata: dict[str, str] = field(default_factory=dict)
    is_remote: bool = False
    reseed: bool = False
    home: Home = field(default_factory=Home.current)


@dataclass(frozen=True)
class Supervisor:
    id: str
    home: Home
    control: ControlClient
    process: "Process | None" = None  # None if another process started it.

    @classmethod
    def find(cls, sandbox_id: str, home: Home) -> Self:
        return cls(sandbox_id, home, ControlClient.find(home, sandbox_id))

    @property
    def is_own(self) -> bool:
        return self.process is not None

    async def stop(self) -> None:
        """Returns once it has ended, so that its place under `max_sandboxes` is free."""
        await uncancelled(self._stop())

    async def _stop(self) -> None:
        if record := live_runs(self.home).get(self.control.folder):
            try:
                await self.control.call(api.Stop())
            except SandboxError as error:
                if error.code not in (ErrorCode.SANDBOX_NOT_FOUND, ErrorCode.SANDBOX_DIED):
                    raise
            await ended(record.pid)
        if self.process is not None:
            await _reaped(self.process)


async def _reaped(process: Process) -> None:
    if process.poll() is None:
        await ended(process.pid)
    process.wait()


def _open_log(home: Home) -> int:
    path = home.logs / "supervisors.log"
    is_full = path.exists() and path.stat().st_size > _MAX_LOG
    return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND | (os.O_TRUNC if is_full else 0), 0o600)


def _start_unclaimed(home: Home, plan: Plan, env: dict[str, str]) -> Unclaimed:
    with ExitStack() as always:
        # One that outlives its caller must not hold the caller's pipes open.
        log = None if plan.ends_with_caller else _open_log(home)
        if log is not None:
            always.callback(os.close, log)
        started = start_unclaimed(
            plan.settings, env, plan.checkpoint, is_kernel=False, stdout=subprocess.DEVNULL, stderr=log
        )
    threading.Thread(target=started.process.wait, name="cellwall-reaper", daemon=True).start()
    return started


def _shelf(plan: Plan) -> str:
    return f"sdk {plan.ends_with_caller} {plan.home.path}"


def _environment(home: Home) -> dict[str, str]:
    return os.environ | {"CELLWALL_HOME": str(home.path)}


def keep_spares(plan: Plan, **when: float) -> None:
    """Keep the plan's `pool` of spares, for the next `launch` of the same plan."""
    env = _environment(plan.home)
    pool.fill(_shelf(plan), plan.settings, partial(_start_unclaimed, plan.home, plan, env), env, **when)


async def launch(plan: Plan) -> Supervisor:
    home = plan.home
    parent = os.getpid() if plan.ends_with_caller else 0
    order = Order(str(uuid.uuid4()), plan.folder, session=plan.session, family=plan.family, parent=parent)
    order = replace(order, grants_from=plan.grants_from, metadata=plan.metadata, is_remote=plan.is_remote)
    if plan.settings.profile.backend == "ray" and not parent:
        # A dead caller must not keep a part of the cluster, and another may still want to connect.
        order = replace(order, sleeps_without=os.getpid())
    env, is_pooled = _environment(home), plan.checkpoint is None and pool.size_for(plan.settings) > 0
    spare = pool.take(_shelf(plan), plan.settings, env) if is_pooled else None
    started = spare or _start_unclaimed(home, plan, env)
    channel, process = started.channel, started.process
    with closing(channel):
        try:
            folder = await channel.claim(order)
        except BaseException as error:
            # One that has told us its error is already leaving.
            if not isinstance(error, SandboxError):
                process.terminate()
            await _reaped(process)
            raise
    if is_pooled:
        keep_spares(plan)
    supervisor = Supervisor(order.id, home, ControlClient(folder), process)
    if plan.reseed:
        async with AsyncExitStack() as on_failure:
            on_failure.push_async_callback(supervisor.stop)
            await supervisor.control.call(api.Reseed())
            on_failure.pop_all()
    return supervisor


def check_count(count: int, most: int) -> None:
    if not isinstance(count, int) or isinstance(count, bool) or count < 0:
        raise SandboxError(ErrorCode.INVALID_ARGUMENT, f"{count!r} is not a number of sandboxes.")
    if count > most:
        message = f"{count} sandboxes were asked for, and max_sandboxes allows {most} to be awake."
        raise SandboxError(ErrorCode.TOO_MANY_SANDBOXES, message)


async def launch_many(plan: Plan, count: int) -> list[Supervisor]:
    """All of them or none."""
    check_count(count, plan.settings.policy.max_sandboxes)
    return await all_or_none(partial(launch, plan), count)


class _Stoppable(Protocol):
    async def stop(self) -> None: ...


Started = TypeVar("Started", bound=_Stoppable)


async def all_or_none(start: Callable[[], Awaitable[Started]], count: int) -> list[Started]:
    # More starts than this at once only make each one slower.
    turns = asyncio.Semaphore(2 * (len(os.sched_getaffinity(0)) if sys.platform == "linux" else 2))
    started: list[Started] = []

    async def one() -> None:
        async with turns:
            started.append(await start())

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(count):
                group.create_task(one())
    except BaseException as error:
        await asyncio.gather(*(each.stop() for each in started))
        if isinstance(error, BaseExceptionGroup):
            raise error.exceptions[0] from None
        raise
    return started
