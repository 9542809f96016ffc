"""Prometheus metrics, served with the server's own at /metrics."""

from collections.abc import Mapping, Sequence
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from cellwall.model.errors import ErrorCode

_STATES = ("starting", "idle", "busy", "hibernated", "stopped")
_STATUSES = ("ok", "error")
_LIMITS = (
    ErrorCode.CELL_TIMEOUT,
    ErrorCode.MEMORY_LIMIT,
    ErrorCode.IDLE_SHUTDOWN,
    ErrorCode.LIFETIME_EXPIRED,
    ErrorCode.TOO_MANY_SANDBOXES,
    ErrorCode.QUOTA_EXCEEDED,
)
_OUTPUT_LIMIT = "output_limit"
_BUCKETS = (0.05, 0.25, 1, 5, 30, 120, 600, 3600)


class Metrics:
    """A scrape reads what the watcher last heard, so it never waits for a supervisor."""

    def __init__(self, registry: CollectorRegistry) -> None:
        self._registry = registry
        own = self._own = CollectorRegistry(auto_describe=True)
        self._sandboxes = Gauge("cellwall_sandboxes", "Sandboxes, by state", ["state"], registry=own)
        self._memory = Gauge("cellwall_memory_bytes", "Memory that all sandboxes use", registry=own)
        self._cells = Counter("cellwall_cells", "Finished cells, by status", ["status"], registry=own)
        self._seconds = Histogram("cellwall_cell_seconds", "Cells' durations", buckets=_BUCKETS, registry=own)
        self._checkpoints = Counter("cellwall_checkpoints", "Checkpoints saved", registry=own)
        self._restores = Counter("cellwall_restores", "Checkpoints restored", registry=own)
        self._limits = Counter("cellwall_limit_events", "Limits that were hit", ["limit"], registry=own)
        # A series that appears only with its first event has no rate for that event.
        for status in _STATUSES:
            self._cells.labels(status)
        for limit in (*_LIMITS, _OUTPUT_LIMIT):
            self._limits.labels(limit)
        self.observe([])
        registry.register(own)

    def close(self) -> None:
        self._registry.unregister(self._own)

    def observe(self, sandboxes: Sequence[Mapping[str, Any]]) -> None:
        for state in _STATES:
            self._sandboxes.labels(state).set(sum(each["state"] == state for each in sandboxes))
        self._memory.set(sum(each["memory_used"] for each in sandboxes))

    def count(self, event: Mapping[str, Any]) -> None:
        error = event.get("error")
        match event["event"]:
            case "checkpoint":
                self._checkpoints.inc()
            case "restored":
                self._restores.inc()
            case "lost" | "stopped" if error:
                self.count_limit(error["code"])
            case "cell_finished":
                self._cells.labels("ok" if event["status"] == "ok" else "error").inc()
                self._seconds.observe(event["seconds"])
                if event["truncated"]:
                    self._limits.labels(_OUTPUT_LIMIT).inc()
                # A loss has an event of its own.
                if error and not error["state_lost"]:
                    self.count_limit(error["code"])

    def count_limit(self, code: str) -> None:
        if code in _LIMITS:
            self._limits.labels(code).inc()
