"""Keeps checkpoints and artifacts with a notebook that is renamed or moved in Jupyter.

Most notebooks begin as Untitled.ipynb, and the next of that name must not inherit another's state.
"""

import asyncio
import os
from contextlib import suppress
from dataclasses import replace
from logging import Logger
from pathlib import Path
from typing import Any

from jupyter_events import EventLogger

from cellwall.control_client import ControlClient
from cellwall.errors import SandboxError
from cellwall.store.artifacts import Artifacts
from cellwall.store.checkpoints import Checkpoints
from cellwall.store.home import Home
from cellwall.store.running import live_runs
from cellwall_server.events import Publisher
from cellwall_server.notebooks import Notebooks


def _moved(owner: str | None, old: Path, new: Path) -> str | None:
    """The owner's new path, if it is the thing that was renamed or lies inside it."""
    return str(new / Path(owner).relative_to(old)) if owner and Path(owner).is_relative_to(old) else None


class Renames:
    def __init__(self, home: Home, notebooks: Notebooks, publisher: Publisher, log: Logger) -> None:
        self._home = home
        self._notebooks = notebooks
        self._publisher = publisher
        self._log = log
        self._in_order = asyncio.Lock()

    async def on_contents_action(self, logger: EventLogger, schema_id: str, data: dict[str, Any]) -> None:
        if data["action"] != "rename":
            return
        async with self._in_order:
            try:
                await self._follow(self._place(data["source_path"]), self._place(data["path"]))
            except (SandboxError, OSError) as error:
                self._log.warning("Checkpoints may not have followed %r: %s", data["path"], error)

    def _place(self, path: str) -> Path:
        # The last part is not resolved: renaming a link moves no notebook.
        place = self._notebooks.on_host(path)
        return Path(os.path.realpath(place.parent), place.name)

    async def _follow(self, old: Path, new: Path) -> None:
        # Supervisors first, so that nothing more is stored under the old name.
        for folder, record in (await asyncio.to_thread(live_runs, self._home)).items():
            if notebook := _moved(record.notebook, old, new):
                with suppress(SandboxError):
                    await ControlClient(folder).call("follow_notebook", notebook=notebook)
        for owner in await asyncio.to_thread(self._move_stored, old, new):
            self._publisher.publish({"event": "notebook_renamed", "sandbox": None}, owner)

    def _move_stored(self, old: Path, new: Path) -> set[str]:
        checkpoints, artifacts = Checkpoints(self._home), Artifacts(self._home)
        manifests = checkpoints.visible()
        # Only a folder's contents are unknown, and call for reading every notebook's list.
        versions = artifacts.versions(None if new.is_dir() else str(old))
        owners = {each.owner for each in manifests} | {each.owner for each in versions}
        moves = {owner: moved for owner in owners if (moved := _moved(owner, old, new))}
        for manifest in manifests:
            if manifest.owner in moves:
                checkpoints.move(manifest, moves[manifest.owner])
        for owner, moved in moves.items():
            own = (each for each in versions if each.owner == owner)
            artifacts.record(
                moved,
                (
                    replace(each, owner=moved, exported=_moved(each.exported, old, new) or each.exported)
                    for each in own
                ),
            )
            for log in artifacts.logs(owner):
                log.unlink()
        return set(moves.values())
