"""Publishes changes on the server's event bus, as event.yaml describes them."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jupyter_events import EventLogger

from cellwall_server.notebooks import Notebooks

SCHEMA_ID = "urn:cellwall:event:v1"
# Chosen by name, because a supervisor also reports the text of cells, and the bus is often logged.
_PASSED = {
    "started": (),
    "state": ("state", "move"),
    "cell_started": ("count",),
    "cell_finished": ("count", "status", "seconds"),
    "artifacts": (),
    "changes": ("count",),
    "applied": ("count",),
    "discarded": ("count",),
    "reverted": ("count",),
    "checkpoint": (),
    "checkpoint_renamed": (),
    "checkpoint_deleted": (),
    "notebook_renamed": (),
    "restored": (),
    "steps": (),
    "undone": (),
    "settings": ("idle_timeout",),
    "request": (),
    "answered": ("answer",),
    "granted": (),
    "revoked": (),
    "lost": (),
    "ended": (),
}


class Publisher:
    def __init__(self, logger: EventLogger, notebooks: Notebooks) -> None:
        self._logger = logger
        self._notebooks = notebooks
        logger.register_event_schema(Path(__file__).with_name("event.yaml"))

    def publish(self, event: Mapping[str, Any], owner: str | None) -> None:
        if (kind := event["event"]) not in _PASSED:
            return
        data = {
            "event": kind,
            "sandbox": event["sandbox"],
            "notebook": self._notebooks.in_jupyter(owner),
            "time": event.get("time", time.time()),
        } | {name: event[name] for name in _PASSED[kind]}
        if checkpoint := event.get("checkpoint"):
            data["checkpoint"] = {"id": checkpoint["id"], "name": checkpoint["name"]}
        if error := event.get("error"):
            data["error"] = error["code"]
        self._logger.emit(schema_id=SCHEMA_ID, data=data)
