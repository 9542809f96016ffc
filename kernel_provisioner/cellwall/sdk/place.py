"""Where a sandbox runs: on this machine, or behind a server. All that differs between the two is here."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self

from cellwall.client.control import list_sandboxes, refresh_grants
from cellwall.client.server import Server
from cellwall.model import control_calls as api
from cellwall.model.settings import Settings, require_linux
from cellwall.sdk import remote
from cellwall.sdk.forking import plan_of_fork, private_settings
from cellwall.sdk.launch import DEFAULTS, Plan, Supervisor, all_or_none, check_count, launch_many
from cellwall.sdk.outside import AsyncForward, close_forward
from cellwall.sdk.records import Checkpoint
from cellwall.sdk.remote import Remote
from cellwall.sdk.waiting import Errand
from cellwall.store.checkpoints.checkpoints import Checkpoints
from cellwall.store.home import Home
from cellwall.store.notebooks.register import NotebookRegister

Timeout = float | str | None
_JOINED_TIMEOUT = 60.0


class Place:
    def __init__(self, handle: Supervisor | Remote, private: Mapping[str, Any] = {}) -> None:
        """`private` has the settings whose values a supervisor does not tell."""
        self.handle = handle
        self.id, self.home, self.control = handle.id, handle.home, handle.control
        self.errands: list[Errand] = []  # They end with the sandbox.
        self._private = private
        self._is_known = handle.is_own
        self._timeout: float | None = None

    @classmethod
    async def start(
        cls,
        n: int,
        checkpoint: str | None,
        profile: Mapping[str, Any],
        metadata: dict[str, str],
        server: Server | None,
    ) -> list[Self]:
        if server is not None:
            check_count(n, remote.MOST_AT_ONCE)
            return list(
                map(cls, await all_or_none(partial(Remote.start, server, checkpoint, profile, metadata), n))
            )
        settings = Settings.check(profile, "the sandbox's settings", DEFAULTS, from_program=True)
        if checkpoint is not None:
            checkpoint = Checkpoints(Home.current()).find(None, checkpoint).id
        supervisors = await launch_many(Plan(settings, os.getcwd(), checkpoint, metadata=metadata), n)
        return [cls(each, private_settings(settings)) for each in supervisors]

    @classmethod
    async def find(cls, sandbox_id: str, server: Server | None) -> Self:
        if server is not None:
            await (found := Remote.at(server, sandbox_id)).control.call(api.Info())
            return cls(found)
        require_linux()
        return cls(Supervisor.find(sandbox_id, Home.current()))

    @staticmethod
    async def describe_all(server: Server | None) -> list[dict[str, Any]]:
        if server is not None:
            return list(await server.json("GET", "/sandboxes"))
        require_linux()
        return await list_sandboxes(Home.current())

    async def timeout(self, given: Timeout) -> Timeout:
        """A notebook's kernel seldom has one, since a person is there. An agent's cells get the SDK's."""
        if given is None and not self._is_known:
            info = await self.control.call(api.Info())
            if info.get("is_kernel", info.get("started_by") != "program"):
                self._timeout = min(info["profile"]["cell_timeout"] or _JOINED_TIMEOUT, _JOINED_TIMEOUT)
            self._is_known = True
        return self._timeout if given is None else given

    async def stop(self) -> None:
        await self.handle.stop()
        while self.errands:
            await self.errands.pop().stop()

    async def checkpoints(self) -> list[Checkpoint]:
        if isinstance(home := self.home, Server):
            return [Checkpoint._from(each, home) for each in await self.control.call(api.Checkpoints())]
        whose = NotebookRegister(home).owners()[owner := (await self.control.call(api.Info()))["owner_key"]]
        return [Checkpoint._from(each.summary(whose), home) for each in Checkpoints(home).visible(owner)]

    async def revoke(self, grant: str) -> None:
        await self.control.call(api.Revoke(grant=grant))
        if isinstance(self.home, Home):
            await refresh_grants(self.home)

    async def forward(self, port: int) -> AsyncForward:
        if isinstance(self.handle, Remote):
            host, near, errand = await self.handle.forward(port)
            self.errands.append(errand)
            return AsyncForward._of(host, near, errand.stop)
        opened = await self.control.call(api.Forward(port=port))
        return AsyncForward._of(**opened, close=partial(close_forward, self.control, opened["port"]))

    async def forks(self, count: int, save: Callable[[], Awaitable[Checkpoint]], reseed: bool) -> list[Self]:
        """`save` makes the checkpoint that they start from, which is deleted afterwards."""
        if isinstance(handle := self.handle, Remote):
            check_count(count, remote.MOST_AT_ONCE)
            start = partial(handle.fork, reseed=reseed)
            origin = await save()
            try:
                return list(map(type(self), await all_or_none(partial(start, origin.id), count)))
            finally:
                await asyncio.to_thread(origin.delete)
        plan = plan_of_fork(await self.control.call(api.Info()), self._private, handle.home)
        check_count(count, plan.settings.policy.max_sandboxes)
        origin = await save()
        try:
            started = await launch_many(replace(plan, checkpoint=origin.id, reseed=reseed), count)
        finally:
            origin.delete()
        return [type(self)(each, self._private) for each in started]
