"""Follows every supervisor of this user, and passes what they report to the event bus and the metrics."""

import asyncio
from contextlib import suppress
from logging import Logger
from pathlib import Path
from typing import Any

from jupyter_events import EventLogger

from cellwall.client.control import ControlClient, list_sandboxes
from cellwall.model import control_calls as api
from cellwall.model.errors import SandboxError
from cellwall.store.home import Home
from cellwall.store.running import RunRecord, live_runs
from cellwall_server.events import Publisher
from cellwall_server.metrics import Metrics

# Only this finds the sandboxes that other programs start, and sees memory change within a cell.
_SURVEY_EVERY = 5
_LEAST_PAUSE = 0.2


class Watcher:
    def __init__(self, home: Home, publisher: Publisher, metrics: Metrics, log: Logger) -> None:
        self._home = home
        self._publisher = publisher
        self._metrics = metrics
        self._log = log
        self._followed: dict[Path, asyncio.Task[None]] = {}
        self._subscribing: dict[Path, asyncio.Event] = {}
        self._owners: dict[Path, str | None] = {}
        self._surveying: asyncio.Task[None] | None = None
        self._changed = asyncio.Event()

    def start(self) -> None:
        self._surveying = asyncio.create_task(self._survey())

    def stop(self) -> None:
        for task in filter(None, (self._surveying, *self._followed.values())):
            task.cancel()

    async def on_kernel_action(self, logger: EventLogger, schema_id: str, data: dict[str, Any]) -> None:
        with suppress(SandboxError, OSError):
            await self.discover()

    async def discover(self) -> None:
        """Returns once no event of a sandbox that is up now can be missed."""
        for folder, record in (await asyncio.to_thread(live_runs, self._home)).items():
            if record.id is None:
                continue
            self._owners[folder] = record.notebook or record.owner  # It changes when the notebook is renamed.
            if folder not in self._followed:
                self._subscribing[folder] = asyncio.Event()
                self._followed[folder] = asyncio.create_task(self._follow(folder, record))
        with suppress(TimeoutError):
            async with asyncio.timeout(1):
                for subscribed in list(self._subscribing.values()):
                    await subscribed.wait()

    async def _survey(self) -> None:
        while True:
            self._changed.clear()
            try:
                await self.discover()
                self._metrics.observe(await list_sandboxes(self._home))
            except (SandboxError, OSError) as error:
                self._log.debug("Sandboxes cannot be listed: %s", error)
            await asyncio.sleep(_LEAST_PAUSE)
            with suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), _SURVEY_EVERY)

    async def _follow(self, folder: Path, record: RunRecord) -> None:
        subscribed = self._subscribing[folder]

        def hear(event: dict[str, Any]) -> None:
            if event["event"] == "watching":
                subscribed.set()
                event = event | {"event": "started"}
            self._changed.set()
            self._metrics.count(event)
            self._publisher.publish(event, self._owners[folder])

        try:
            # One that does not listen yet is tried again by the next survey.
            with suppress(SandboxError):
                await ControlClient(folder).call(api.Watch(), on_item=hear)
            if subscribed.is_set():
                hear({"event": "ended", "sandbox": record.id})
        finally:
            subscribed.set()
            del self._followed[folder], self._subscribing[folder], self._owners[folder]
