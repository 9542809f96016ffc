"""How far a kernel's run is clean: a new interpreter, and then only cells that succeeded, one at a time."""

import re
from collections.abc import Mapping
from functools import cached_property

from cellwall.model.mailbox import Mailbox
from cellwall.model.messages import CELL_TAGS, ClientMessage
from cellwall.session.core import events
from cellwall.session.core.cell import Cell
from cellwall.store.home import Home
from cellwall.store.images import key_of
from cellwall.store.notebooks.cell_records import START, CellRecords
from cellwall.workspace.claim import Claim
from cellwall.workspace.files import Workspace

ALWAYS_RUN, REUSE = "always-run", "reuse"
_FIRST_LINE = re.compile(
    rf"\s*#[ \t]*cellwall[ \t]*:[ \t]*({ALWAYS_RUN}|{REUSE})[ \t]*(\r|\n|$)", re.IGNORECASE
)


class Chain:
    def __init__(
        self, home: Home, claim: Claim, workspace: Workspace, mailbox: Mailbox, is_set: bool
    ) -> None:
        self.is_recording = self.is_reusing = workspace.recorded.trace.is_on = is_set
        self.is_asked_for = False  # By a page, for this kernel's run.
        self.ids: list[str] = []  # Of the records of its cells.
        self.expected: str | None = None  # The request of the cell that is next in it.
        self.is_catching_up = False
        self._is_new = True
        self._reason: str | None = None  # Why reuse has ended, until a cell has said so.
        self._tags: Mapping[str, object] = {}
        self._home = home
        self._claim = claim
        self._workspace = workspace
        self._mailbox = mailbox

    @property
    def last(self) -> str:
        return self.ids[-1] if self.ids else START

    @cached_property
    def records(self) -> CellRecords:
        """A notebook has its own. So has each folder, for the kernels that do not know their notebook."""
        return CellRecords(self._home, key_of(str(self._claim.folder), self._claim.key))

    @property
    def owner(self) -> str:
        """Of the snapshots."""
        return self._claim.key or f"records-{self.records.name}"

    def ask(self, message: ClientMessage) -> None:
        """A page is about to run its notebook. It gives the tags of the cells, by id."""
        self.is_asked_for, tags = True, message.content.get("tags")
        self._tags = tags if isinstance(tags, dict) else {}
        if self._is_new:
            self.is_recording = self.is_reusing = self._workspace.recorded.trace.is_on = True
        elif not self.is_reusing:
            self._reason = "the interpreter had been used before it"

    def tag_of(self, cell: Cell) -> str | None:
        given = cell.message.metadata.get(CELL_TAGS) or self._tags.get(cell.id or "")
        tags = list(given) if isinstance(given, list) else []
        if found := _FIRST_LINE.match(str(cell.message.content.get("code"))):
            tags.append(f"cellwall-{found[1].lower()}")
        return next((each for each in (ALWAYS_RUN, REUSE) if f"cellwall-{each}" in tags), None)

    def key_of(self, cell: Cell) -> str:
        content = cell.message.content
        asked = content.get("user_expressions") or None, bool(content.get("allow_stdin"))
        return key_of(content.get("code"), *asked, self.tag_of(cell))

    def stop_reusing(self, why: str | None) -> None:
        if self.is_reusing:
            self.is_reusing, self._reason = False, why

    def end(self, why: str | None = None) -> None:
        self.stop_reusing(why)
        self._is_new = False
        if self.is_recording:
            self.is_recording = False
            self._workspace.recorded.trace.stop()

    def tell_reason(self, cell: Cell) -> None:
        if self._reason is not None and cell.counts:
            note, self._reason = f"Not reused, so the run goes on from here: {self._reason}.", None
            if self._claim.is_kernel:
                self._mailbox.tell(note)
            else:  # In the SDK, a notice would take the place of a cell's first result.
                cell.files.notes.append(note)

    def hear(self, event: events.Event, was_used: bool) -> None:
        """Every event of the session's."""
        if self.is_catching_up or not (self.is_recording or self._is_new):
            return
        match event:
            case events.CodeSent(run) if run is not None and run.request == self.expected:
                self._is_new = False
            case events.CodeSent() | events.Used():
                self.end("a widget, a program or hidden code has used the interpreter")
            case events.Restored() | events.Emptied():
                self.end("the interpreter was taken back to an earlier state")
            case events.Lost() | events.Released() if was_used:
                self.end("the interpreter was replaced")
