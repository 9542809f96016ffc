"""Tells the register of notebooks what Jupyter renames, deletes and copies.

Most notebooks begin as Untitled.ipynb, and the next of that name must not inherit another's state.
"""

import asyncio
import os
from contextlib import suppress
from logging import Logger
from pathlib import Path
from typing import Any

from jupyter_events import EventLogger

from cellwall.client.control import ControlClient
from cellwall.model import control_calls as api
from cellwall.model.errors import SandboxError
from cellwall.store.checkpoints.checkpoints import Checkpoints
from cellwall.store.home import Home
from cellwall.store.notebooks.artifacts import Artifacts
from cellwall.store.running import live_runs
from cellwall_server.events import Publisher
from cellwall_server.notebooks import Notebooks


class Renames:
    def __init__(self, home: Home, notebooks: Notebooks, publisher: Publisher, log: Logger) -> None:
        self._home = home
        self._notebooks = notebooks
        self._publisher = publisher
        self._log = log

    def enter_stored_notebooks(self) -> None:
        """The first release kept no register, and only a notebook that is in it can be followed."""
        stored = {each.owner for each in Checkpoints(self._home).scan()[0]} | Artifacts(self._home).owners()
        register = self._notebooks.register
        register.locate(stored - register.owners().keys())

    async def on_contents_action(self, logger: EventLogger, schema_id: str, data: dict[str, Any]) -> None:
        # The register is changed before anything is awaited, so that the next request finds it changed.
        register = self._notebooks.register
        try:
            if data["action"] in ("delete", "copy"):
                register.deleted(self._place(data["path"]))
            elif data["action"] == "rename":
                moved = register.renamed(self._place(data["source_path"]), self._place(data["path"]))
                await self._tell_supervisors({owner.key for owner in moved})
                for owner in moved:
                    self._publisher.publish({"event": "notebook_renamed", "sandbox": None}, owner.name)
        except (SandboxError, OSError) as error:
            self._log.warning("Checkpoints may not have followed %r: %s", data["path"], error)

    def _place(self, path: str) -> str:
        # The last part is not resolved: renaming a link moves no notebook.
        place = self._notebooks.on_host(path)
        return str(Path(os.path.realpath(place.parent), place.name))

    async def _tell_supervisors(self, keys: set[str]) -> None:
        for folder, record in (await asyncio.to_thread(live_runs, self._home)).items():
            if record.owner in keys:
                with suppress(SandboxError):
                    await ControlClient(folder).call(api.FollowMoves())
