"""Tells those who watch a sandbox what happens to it."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

Watcher = Callable[[dict[str, Any]], None]


class EventFeed:
    """What the control API's `watch` and the audit log hear.

    Every event has `event`, `sandbox` and `time`. Most kinds are the audit log's, which docs/teams.md lists.
    The others are:

    - `watching`, the first one, once the subscription is in place;
    - `state`, with `state` and the `move` that is under way;
    - `changes`, with the `count` of those that are pending now;
    - `steps`, when one was taken or stored.
    """

    def __init__(self, sandbox: str) -> None:
        self._sandbox = sandbox
        self._watchers: list[Watcher] = []

    def emit(self, event: str, **fields: Any) -> None:
        for watcher in list(self._watchers):
            watcher({"event": event, "sandbox": self._sandbox, "time": time.time(), **fields})

    def watch(self, watcher: Watcher) -> None:
        """Add a watcher for as long as the supervisor lives."""
        self._watchers.append(watcher)

    @contextmanager
    def watched_by(self, watcher: Watcher) -> Iterator[None]:
        self._watchers.append(watcher)
        try:
            yield
        finally:
            self._watchers.remove(watcher)
