"""Runs the store's packer as a child process, and removes what is spent without holding up a cell."""

import asyncio
import json
import logging
import subprocess
import sys
from collections.abc import Callable, Coroutine
from dataclasses import asdict
from pathlib import Path
from typing import Any

from cellwall.backends.children import spawn
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.tasks import Tasks
from cellwall.store.checkpoints.pools import Pool
from cellwall.store.disk import remove_tree
from cellwall.store.home import Home
from cellwall.store.packer import Job

_log = logging.getLogger(__name__)
Packer = subprocess.Popen[bytes]


class Packing:
    def __init__(self, home: Home, tasks: Tasks) -> None:
        self._home = home
        self._chores = Tasks(tasks)

    def start(self) -> Packer:
        """One that waits for its job. Started before a snapshot, it is ready by the end of it."""
        command = [sys.executable, "-P", "-m", "cellwall.store.packer", str(self._home.path)]
        return spawn(command, cwd="/", stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    async def run(self, job: Job, packer: Packer | None = None) -> dict[str, Any]:
        """Errors are half sentences. Cancelling ends the packer."""
        packer = packer or self.start()
        try:
            output, _ = await asyncio.to_thread(packer.communicate, json.dumps(asdict(job)).encode())
        finally:
            packer.kill()
        if packer.returncode != 0:
            message = f"the process that stores it ended with status {packer.returncode}"
            raise SandboxError(ErrorCode.CHECKPOINT_FAILED, message)
        answer: dict[str, Any] = json.loads(output)
        if "error" in answer:
            raise SandboxError.from_json(answer["error"])
        return answer

    def remove_soon(self, folder: Path) -> None:
        self.in_thread(lambda: remove_tree(folder))

    def in_thread(self, chore: Callable[[], None]) -> None:
        self.behind(asyncio.to_thread(chore))

    def free_soon(self, owner: str) -> None:
        self.behind(self._free(owner))

    def behind(self, chore: Coroutine[Any, Any, None]) -> None:
        """The session waits for it only when it stops."""
        self._chores.start(chore)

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
        await self._chores.wait()
