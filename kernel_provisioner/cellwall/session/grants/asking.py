"""The requests that wait for a person. The host makes them; a guest neither sees nor answers one."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from cellwall.model import variables
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.events import EventFeed
from cellwall.model.grants import (
    ENVIRONMENT,
    LIMIT,
    NETWORK,
    PACKAGE,
    PORT,
    TRUST,
    VARIABLE,
    WRITE,
    Grant,
    Wish,
    shown,
)
from cellwall.session.grants.grants import Grants
from cellwall.session.grants.limit_grants import LimitGrants
from cellwall.session.grants.request_wording import command, wording
from cellwall.workspace.files import Workspace
from cellwall.workspace.rules.wishes import named_wish

MOST_OPEN, MOST_FROM_A_CELL = 20, 5
ANSWERS = ("yes", "always", "no")
_LONGEST_SUBJECT, _LONGEST_WAITED_FOR = 300, 5000
_FLOOD = (
    f"Some requests were left out: a cell may make {MOST_FROM_A_CELL}, and {MOST_OPEN} may wait for an "
    "answer. %grants lists them."
)


@dataclass
class OpenRequest:
    id: str
    wish: Wish
    cell_id: str | None
    needs_rerun: bool
    line: str | None = None  # Of the cell's code, from which it was asked.
    waiters: int = 0  # Calls of the cell's that are held until the answer.

    def brief(self) -> dict[str, Any]:
        return {"id": self.id, "kind": self.wish.kind, "subject": self.wish.subject}


class Asking:
    def __init__(
        self,
        is_on: bool,
        grants: Grants,
        limits: LimitGrants,
        workspace: Workspace,
        feed: EventFeed,
        *,
        remembers: bool,
    ) -> None:
        """With `remembers`, a no holds for the project. Otherwise it is for this sandbox."""
        self.is_on = is_on
        self.details: dict[Wish, str] = {}  # For a card, where its subject does not say it all.
        self._grants = grants
        self._limits = limits
        self._workspace = workspace
        self._feed = feed
        self._remembers = remembers
        self._open: dict[str, OpenRequest] = {}
        self._latest: list[str] = []
        self._declined: set[Wish] = set()

    def is_denied(self, wish: Wish) -> bool:
        return any(each.answers(wish) for each in (*self._declined, *self._grants.denied))

    def open(self) -> list[OpenRequest]:
        """Without those that a grant has met meanwhile, or whose changes were applied or discarded."""
        self._grants.refresh()
        for request in list(self._open.values()):
            wish = request.wish
            if self._grants.is_met(wish) or (
                wish.kind == WRITE and not self._workspace.has_pending(wish.path)
            ):
                self._close(request, "met")
            elif self.is_denied(wish):
                self._close(request, "no")
        return list(self._open.values())

    def latest(self) -> list[OpenRequest]:
        """Those of the last cell that made any."""
        return [each for each in self.open() if each.id in self._latest]

    def ask(
        self, wishes: Iterable[Wish], cell_id: str | None, has_failed: bool
    ) -> tuple[list[OpenRequest], list[str]]:
        """Gives the cell's requests, and notes for it."""
        found: dict[str, OpenRequest] = {}
        notes: list[str] = []
        self.open()
        for wish in dict.fromkeys(wishes) if self.is_on else ():
            is_too_long = len(wish.subject) > _LONGEST_SUBJECT and wish.kind not in (PACKAGE, ENVIRONMENT)
            if is_too_long or self._grants.is_met(wish):
                continue
            if note := self.why_not_asked(wish, has_failed):
                notes.append(note)
            if note is not None:
                continue
            request = next((each for each in self._open.values() if each.wish.covers(wish)), None)
            if request is None and (len(found) >= MOST_FROM_A_CELL or len(self._open) >= MOST_OPEN):
                notes.append(_FLOOD)
                break
            # A write is done when it is allowed, and so is a file that was too large to collect.
            is_done_at_once = wish.kind in (WRITE, PORT) or wish.subject.startswith("artifact_limit=")
            needs_rerun = not is_done_at_once and (has_failed or wish.kind not in (LIMIT, ENVIRONMENT))
            if request is None:
                request = self._add(wish, cell_id, needs_rerun)
            request.cell_id, request.needs_rerun, found[request.id] = cell_id, needs_rerun, request
        self._latest = list(found) or self._latest
        return list(found.values()), notes[-MOST_FROM_A_CELL:]

    def why_not_asked(self, wish: Wish, has_failed: bool) -> str | None:
        """A note for the cell, which is empty if there is nothing to say. None if it may be asked."""
        if why := self._grants.why_refused(wish):
            is_told = wish.kind == NETWORK or why.startswith("the policy")
            return f"Nothing is asked about {shown(wish.subject)}: {why}." if is_told else ""
        if self.is_denied(wish):
            note = f"The answer about {shown(wish.subject)} was no. To change it: {command('allow', wish)}"
            return note if has_failed and wish.kind != WRITE else ""
        return None

    @contextmanager
    def awaited(self, wish: Wish, cell_id: str | None, line: str | None) -> Iterator[OpenRequest | None]:
        """A request that a cell waits for in this block. None if too many are open."""
        request = next((each for each in self.open() if each.wish.covers(wish)), None)
        if request is None and (len(self._open) >= MOST_OPEN or len(wish.subject) > _LONGEST_WAITED_FOR):
            yield None
            return
        if request is None:
            request = OpenRequest(self._grants.new_request_id(), wish, cell_id, False)
        self._open[request.id], self._latest = request, [request.id]
        request.cell_id, request.line, request.needs_rerun = cell_id, line, False
        request.waiters += 1
        self._feed.emit("request", request=self.describe(request))
        try:
            yield request
        finally:
            request.waiters -= 1
            request.needs_rerun = not request.waiters

    def _add(self, wish: Wish, cell_id: str | None, needs_rerun: bool) -> OpenRequest:
        request = OpenRequest(self._grants.new_request_id(), wish, cell_id, needs_rerun)
        self._open[request.id] = request
        self._feed.emit("request", request=self.describe(request))
        return request

    def describe(self, request: OpenRequest) -> dict[str, Any]:
        wish, project = request.wish, self._workspace.project
        details = self._limits.caveat(wish.subject) if wish.kind == LIMIT else self.details.get(wish)
        title, exposes = wording(wish, project, details)
        trust = Wish(TRUST, str(project))
        return request.brief() | {
            "shown": shown(wish.subject),
            "title": title,
            "exposes": exposes,
            "cell_id": request.cell_id,
            "needs_rerun": request.needs_rerun,
            "is_waiting": request.waiters > 0,
            "line": request.line,
            "needs_host": wish.kind == VARIABLE and variables.needs_host(wish.subject),
            "trust_covers": trust.answers(wish) and not self._grants.why_refused(trust),
        }

    def find(self, request_id: object) -> OpenRequest:
        if (request := next((each for each in self.open() if each.id == request_id), None)) is None:
            message = (
                f"No open request has the id {request_id!r}. It may have been answered; %grants lists them."
            )
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, message)
        return request

    async def answer(
        self, request_id: object, answer: object, subject: object = None, host: object = None
    ) -> Grant | None:
        """`subject` is the one that the person was shown, if that is known. `host` makes it a secret."""
        if answer not in ANSWERS:
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, f"{answer!r} is not one of {', '.join(ANSWERS)}.")
        request = self.find(request_id)
        if subject not in (None, (wish := request.wish).subject):
            message = f"Request {request.id} is for {shown(wish.subject)}, which is not what was shown."
            raise SandboxError(ErrorCode.NOT_ALLOWED, message)
        if answer == "no":
            # Whether a limit is enough depends on the cell, so that no is not for good.
            self._grants.deny(wish) if self._remembers and wish.kind != LIMIT else self._declined.add(wish)
            self._close(request, "no")
            return None
        if host and wish.kind == VARIABLE:
            wish = named_wish(VARIABLE, f"{wish.subject}@{host}", self._workspace.project)
        self._grants.check(wish)
        self._close(request, str(answer))
        return await self._grants.give(wish, remember=answer == "always")

    def _close(self, request: OpenRequest, answer: str) -> None:
        del self._open[request.id]
        self._feed.emit("answered", request=self.describe(request), answer=answer)
