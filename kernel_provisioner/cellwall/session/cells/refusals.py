"""Looks at a finished cell for what the sandbox refused it, and turns that into requests and notes."""

import time
from typing import Any

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.grants import LIMIT, NETWORK, READ, Wish, is_within
from cellwall.model.limit_subjects import parse_subject
from cellwall.model.settings import Settings
from cellwall.model.units import format_size
from cellwall.reports.cards import request_card
from cellwall.sandbox.guest import Guest
from cellwall.session.cells.display import CellDisplay
from cellwall.session.core.cell import Cell, RunningCells
from cellwall.session.core.session import Session
from cellwall.session.grants.asking import Asking
from cellwall.session.grants.limit_grants import LimitGrants
from cellwall.session.grants.waiting import failure_for
from cellwall.session.outside.network import Network
from cellwall.store.home import Home
from cellwall.workspace.files import Workspace
from cellwall.workspace.rules.project import model_cache
from cellwall.workspace.rules.sought import names_in_error, wants_a_model
from cellwall_guest.protocol.outside import hub_host

_LIMITS_BY_ERROR = {
    "No space left on device": "disk",
    "database or disk is full": "disk",
    "Too many open files": "open_files",
    "can't start new thread": "processes",
    "Resource temporarily unavailable": "processes",
}
_NEARLY_ALL = 0.85
_LONG_ENOUGH_TO_FILL = 0.02  # Seconds. After a shorter cell, memory is not worth measuring.


class Refusals:
    def __init__(
        self,
        home: Home,
        settings: Settings,
        session: Session,
        workspace: Workspace,
        asking: Asking,
        limits: LimitGrants,
        display: CellDisplay,
        running: RunningCells,
        network: Network,
    ) -> None:
        self._network = network
        self._images = home.images
        self._profile = settings.profile
        self._session = session
        self._mailbox = session.mailbox
        self._in_force = settings.limits
        self._workspace = workspace
        self._asking = asking
        self._limits = limits
        self._display = display
        self._running = running
        self._warned_at: int | None = None

    def before_code(self, cell: Cell, guest: Guest) -> None:
        """Say so before a cell runs old code."""
        workspace = self._workspace
        for stop in workspace.stops.take() if not self._running.in_guest() else ():
            self._mailbox.tell(
                f"Since the last cell, a program was refused a file: {stop.why}. {stop.advice}"
            )
        if not workspace.editable.sources or workspace.rules.nothing:
            return
        live = str(workspace.project) if workspace.has_project else None
        for module in workspace.editable.newly_outdated(
            self._images / guest.launch.origin.image / "root", live
        ):
            is_near = is_within(module, str(workspace.project))
            self._mailbox.tell(
                f"This kernel runs an older copy of {module!r}, which was edited since. "
                + ("Share the project to make its source live, or restart" if is_near else "Restart")
                + " the kernel to seal it again."
            )
            if is_near:
                self._mailbox.wish(Wish(READ, str(workspace.project)))

    def fail_if_stopped(self, cell: Cell) -> None:
        """A cell that was refused a file has not given what it would have, even if it swallowed the error."""
        request, earlier = cell.request, cell.request.stopped_for
        for wish in cell.awaited if not request.interrupted else ():  # Its program has given up waiting.
            request.note_lack(wish)
        has_failed = request.reply is None or request.reply.content.get("status") != "ok"
        has_stops = bool(self._workspace.stops.met)  # Those say more.
        if (
            request.lacks
            and not (has_stops or cell.must_stop.done())
            and (request.will_be_failed or not has_failed)
        ):
            raise failure_for(request.lacks)
        if (stops := self._workspace.stops.take()) and (
            earlier is None or earlier.code == ErrorCode.NOT_ALLOWED
        ):
            self._mailbox.wish(*(stop.wish for stop in stops))
            more = f" So it is with {len(stops) - 1} more." if len(stops) > 1 else ""
            message = f"{stops[0].why}, so the cell was stopped.{more} {stops[0].advice}"
            raise SandboxError(ErrorCode.NOT_ALLOWED, message)

    def watch_memory(self, finished: Cell | None = None) -> None:
        """Warn once for each limit."""
        guest = self._session.guest
        if guest is None or self._warned_at == (limit := self._in_force.memory):
            return
        share = guest.memory_share or guest.instance.memory_used() / limit
        if share < _NEARLY_ALL or (self._profile.backend == "microvm" and guest.memory_share is None):
            return
        self._warned_at = limit
        self._mailbox.tell(
            f"The sandbox uses {share:.0%} of its {format_size(limit)} of memory. At the limit it is "
            "replaced, and its variables are gone."
        )
        self._mailbox.wish(self._limits.wish_for("memory"))
        for cell in [finished] if finished else self._running.in_guest():
            self._display.show_notices(cell)

    def before_reply(self, cell: Cell, reply: dict[str, Any]) -> None:
        if not cell.is_seen:
            return
        workspace, code = self._workspace, cell.message.content.get("code")
        code = code if isinstance(code, str) and cell.request.sent else ""
        own = cell.request.reply.content if cell.request.lacks and cell.request.reply else reply
        error = (str(own.get("ename", "")), str(own.get("evalue", ""))[:2000])
        if time.monotonic() - cell.began > _LONG_ENOUGH_TO_FILL:
            self.watch_memory(cell)
        wishes = [*cell.request.lacks, *filter(None, map(workspace.wish_for, names_in_error(*error)))]
        if wants_a_model(*error) or Wish(NETWORK, hub_host({})) in cell.request.lacks:
            wishes.append(Wish(READ, model_cache()))
        outside, notes = self._network.after_cell(code, ": ".join(error) if error[0] else "")
        for wish in (*self._mailbox.take_wishes(), *outside):
            wishes += filter(
                None, [self._limits.wish_for(*parse_subject(wish.subject)) if wish.kind == LIMIT else wish]
            )
        wishes += filter(None, map(self._limits.wish_for, self._limits_reached(cell, error[1])))
        workspace.room.is_full = False
        if wishes:
            requests, more = self._asking.ask(wishes, cell.id, reply["status"] != "ok")
            cell.requests, notes = [each.brief() for each in requests], notes + more
            cell.request_card = (
                request_card([self._asking.describe(each) for each in requests]) if requests else None
            )
        cell.files.notes += [note for note in notes if note not in cell.notices]

    def _limits_reached(self, cell: Cell, error: str) -> list[str]:
        keys = [key for text, key in _LIMITS_BY_ERROR.items() if text in error]
        if self._workspace.room.follows_disk and "disk" in keys and self._workspace.ledger.layout.is_served:
            keys.remove("disk")  # Unless it is /tmp that is full, the machine has no more.
        if self._workspace.room.is_full:
            keys.append("disk")
        if cell.budget.cut:
            keys.append("output_limit")
        match cell.error and cell.error.code:
            case ErrorCode.MEMORY_LIMIT:
                keys.append("memory")
            case ErrorCode.CELL_TIMEOUT if cell.timeout == self._in_force.cell_timeout:
                keys.append("cell_timeout")
            case ErrorCode.QUOTA_EXCEEDED if "`files`" in error:
                keys.append("files")
        return keys
