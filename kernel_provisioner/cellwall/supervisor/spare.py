"""Uses the time until a supervisor is claimed, to do what its kernel's first cells would wait for."""

import asyncio
import time
from contextlib import suppress
from typing import Self

from cellwall.limits.load import tasks_per_core
from cellwall.model.errors import SandboxError
from cellwall.sandbox.guest import Guest
from cellwall.sandbox.starter import Starter
from cellwall.session.records.import_watch import learns_imports
from cellwall.store.notebooks.import_habits import ImportHabits
from cellwall.workspace.agent import AgentError
from cellwall_guest.protocol import calls
from cellwall_guest.protocol.frames import Lane

_PREPARE = "cellwall_spare_request"
_LOOK_EVERY = 1.0
_LULL_SAMPLES, _LULL_TICK, _LULL_PATIENCE = 3, 0.05, 15.0
_QUIET = 0.5
_FAILURES = (SandboxError, AgentError, TimeoutError)


async def _lull(deadline: float) -> None:
    """The kernel that took the last spare may be running its notebook, and should have the cores."""
    quiet = 0
    while quiet < _LULL_SAMPLES and time.monotonic() < deadline:
        await asyncio.sleep(_LULL_TICK)
        quiet = quiet + 1 if tasks_per_core() < _QUIET else 0


class Spare:
    """Works for as long as its `with` block lasts."""

    def __init__(self, starter: Starter, booting: "asyncio.Task[Guest | None]", *, is_kernel: bool) -> None:
        self._starter = starter
        self._booting = booting
        self._learns = is_kernel and learns_imports(starter.settings.profile)
        self._habits = ImportHabits(starter.home)
        self._imported: set[str] = set()
        self._importing: asyncio.Task[bool] | None = None

    def __enter__(self) -> Self:
        self._work = asyncio.create_task(self._prepare())
        return self

    def __exit__(self, *exception: object) -> None:
        self._work.cancel()

    async def suits(self, project: str) -> bool:
        """Whether all that it has imported is what this project imports. Waits for an import under way."""
        if self._importing is None:
            return True
        return self._imported <= set(self._habits.of(project)) and await self._importing

    async def _prepare(self) -> None:
        await asyncio.wait([self._booting])
        # Under emulation the work would hold up an early claim.
        if self._booting.cancelled() or self._booting.exception() or self._starter.backend.slowness > 1:
            return
        if (guest := self._booting.result()) is not None:
            with suppress(*_FAILURES):
                await _limber_up(guest)
                if self._learns:
                    await self._import_ahead(guest)

    async def _import_ahead(self, guest: Guest) -> None:
        while True:
            deadline = time.monotonic() + _LULL_PATIENCE
            while lacking := [each for each in self._habits.of_the_latest() if each not in self._imported]:
                await _lull(deadline)
                self._imported.add(lacking[0])
                self._importing = asyncio.create_task(_import(guest, lacking[0]))
                if not await asyncio.shield(self._importing):
                    return
            await asyncio.sleep(_LOOK_EVERY)


async def _limber_up(guest: Guest) -> None:
    """A restored process faults on each page that it first uses, so each kind of request is made once."""
    await guest.ask(Lane.SHELL, _PREPARE, {})
    await guest.ask(Lane.SHELL, "kernel_info_request", {})
    await guest.ask(Lane.SHELL, "execute_request", {"code": "pass", "silent": False, "store_history": False})
    await guest.link.call(calls.Ping())
    await guest.link.call(calls.ListChanges(0))
    await asyncio.to_thread(int)  # The claim will need a worker thread.


async def _import(guest: Guest, module: str) -> bool:
    with suppress(*_FAILURES):
        return (await guest.ask(Lane.SHELL, _PREPARE, {"module": module})).get("status") == "ok"
    return False
