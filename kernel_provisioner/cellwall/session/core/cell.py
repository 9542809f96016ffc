"""One cell while it is being served, and the set of those that are running."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from cellwall.model.errors import SandboxError
from cellwall.model.grants import Wish
from cellwall.model.messages import ClientMessage, timestamp
from cellwall.reports.cards import Bundle, artifact_summary
from cellwall.session.core.requests import Budget, Request
from cellwall.workspace.files import Collection


class Interrupted(Exception):
    """The cell was interrupted at a moment when the interpreter did not have it."""


class Cell:
    def __init__(
        self,
        message: ClientMessage,
        output_limit: int,
        timeout: float | None,
        in_vscode: bool,
        wants_raw: bool,
    ) -> None:
        self.message = message
        self.timeout = timeout
        self.id = str(message.metadata["cellId"])[:100] if message.metadata.get("cellId") else None
        self.budget = Budget(output_limit)
        self.request = Request(message, self.budget, wants_raw)
        self.silent = bool(message.content.get("silent"))
        # Whether it takes an execution count and a place in the history.
        self.counts = not self.silent and bool(message.content.get("store_history", True))
        # Whether a person sees its output, so that it can carry notices and the report of a loss.
        # VS Code runs its own code without `silent`, and hides the output.
        self.is_seen = self.counts if in_vscode and message.identities else not self.silent
        self.stops_on_error = not self.silent and bool(message.content.get("stop_on_error", True))
        self.code = ""  # What the interpreter is sent: the cell without Cellwall's own magics.
        self.for_the_guest: dict[str, Any] = {}  # Goes with it, in the request's metadata.
        self.count: int | None = None  # Its prompt number there. None for a job that needs no variables.
        self.began, self.started = time.monotonic(), timestamp()
        self.files = Collection()
        self.notices: list[str] = []  # Those that it has shown.
        self.requests: list[dict[str, Any]] = []
        self.request_card: Bundle | None = None
        self.error: SandboxError | None = None
        self.reply: dict[str, Any] | None = None  # Once it has been sent.
        self.reused: dict[str, float] | None = None  # When it `ran`, and for how many `seconds`.
        self.refusal: SandboxError | None = None  # Of an install, which the guest then reported itself.
        self.must_stop: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.awaited: list[Wish] = []  # What its calls wait for now.
        self._waits, self._waited, self._waiting_since = 0, 0.0, 0.0

    def sent_again(self) -> ClientMessage:
        """The request that runs it a second time, for nobody."""
        message = self.message
        content = message.content | {"code": self.code, "stop_on_error": False, "allow_stdin": False}
        metadata = message.metadata | self.for_the_guest | {"cellwall_count": self.count}
        return replace(message, identities=[], content=content, metadata=metadata, buffers=[])

    def stop_for(self, error: SandboxError) -> None:
        """Have the cell interrupted, and fail it with `error`, whose message is half a sentence."""
        self.request.stop_for(self.request.stopped_for or error)
        if not self.must_stop.done():
            self.must_stop.set_result(None)

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """For a person's answer. That time is not the cell's own."""
        if not self._waits:
            self._waiting_since = time.monotonic()
        self._waits += 1
        try:
            yield
        finally:
            self._waited, self._waits = self.waited if self._waits == 1 else self._waited, self._waits - 1

    @contextmanager
    def awaiting(self, wish: Wish) -> Iterator[None]:
        self.awaited.append(wish)
        try:
            yield
        finally:
            self.awaited.remove(wish)

    @property
    def waited(self) -> float:
        return self._waited + (time.monotonic() - self._waiting_since if self._waits else 0)

    def summary(self) -> dict[str, Any]:
        """What the reply carries as `metadata.cellwall`."""
        return {
            "artifacts": [artifact_summary(each) for each in self.files.artifacts],
            "requests": self.requests,
            "truncated": self.budget.cut,
            "error": self.error.to_json() if self.error else None,
            "reused": self.reused is not None,
        } | ({"recorded": self.reused} if self.reused else {})


class RunningCells:
    """There can be several at once: one for the main shell, and one for each subshell."""

    def __init__(self) -> None:
        self._cells: list[Cell] = []

    def __iter__(self) -> Iterator[Cell]:
        return iter(self._cells)

    def in_guest(self) -> list[Cell]:
        """Those that the interpreter has been sent and has not finished."""
        return [cell for cell in self._cells if cell.request.sent and not cell.request.idle]

    @contextmanager
    def tracking(self, cell: Cell) -> Iterator[None]:
        self._cells.append(cell)
        try:
            yield
        finally:
            self._cells.remove(cell)
