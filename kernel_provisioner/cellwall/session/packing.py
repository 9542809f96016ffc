"""Runs the store's packer as a child process, and removes what is spent without holding up a cell."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.sandbox.starter import answer_of
from cellwall.store.disk import remove_tree
from cellwall.store.home import Home
from cellwall.store.packer import Job
from cellwall.store.pools import Pool

_log = logging.getLogger(__name__)


class Packing:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._chores: set[asyncio.Task[None]] = set()

    async def run(self, job: Job) -> dict[str, Any]:
        """Errors are half sentences."""
        try:
            return await answer_of("cellwall.store.packer", str(self._home.path), asdict(job))
        except SandboxError as error:
            if error.code != ErrorCode.BACKEND_UNAVAILABLE:
                raise
            raise SandboxError(ErrorCode.CHECKPOINT_FAILED, error.message.rstrip(".")) from None

    def remove_soon(self, folder: Path) -> None:
        self.in_thread(lambda: remove_tree(folder))

    def in_thread(self, chore: Callable[[], None]) -> None:
        self._begin(asyncio.to_thread(chore))

    def free_soon(self, owner: str) -> None:
        self._begin(self._free(owner))

    def _begin(self, chore: Coroutine[Any, Any, None]) -> None:
        self._chores.add(task := asyncio.create_task(chore))
        task.add_done_callback(self._chores.discard)

    async def _free(self, owner: str) -> None:
        pool = Pool.of(self._home, owner)

        def removed_whole() -> bool:
            with pool.locked(wait=False) as is_held:
                return is_held and pool.remove_if_unused()

        try:
            if pool.path.exists() and not await asyncio.to_thread(removed_whole):
                await self.run(Job(owner, in_background=True))
        except (OSError, SandboxError) as error:
            _log.warning("Unused pages stay until the next clean-up: %s", error)

    async def finish(self) -> None:
        with suppress(OSError):
            await asyncio.gather(*self._chores)
