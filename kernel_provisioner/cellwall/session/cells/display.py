"""What the supervisor itself sends to clients for a cell: status, notices, files, errors and the reply."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from cellwall.model.errors import SandboxError
from cellwall.reports.cards import ARTIFACTS_MIME, REQUESTS_MIME, Bundle, artifact_card, report, when
from cellwall.sandbox.guest import Guest
from cellwall.session.core import events
from cellwall.session.core.cell import Cell
from cellwall.session.core.clients import Clients
from cellwall.session.core.pages import Pages
from cellwall.session.core.session import Session
from cellwall.session.records.checkpoint_files import CheckpointFiles
from cellwall.session.records.transcripts import Transcripts
from cellwall.store.checkpoints.names import LAST_SESSION
from cellwall.workspace.claim import Claim
from cellwall.workspace.files import Collection


class CellDisplay:
    def __init__(
        self,
        clients: Clients,
        session: Session,
        checkpoints: CheckpointFiles,
        claim: Claim,
        pages: Pages,
    ) -> None:
        self.transcripts = Transcripts(pages.is_open)
        clients.keep = self.transcripts.hear
        self._pages = pages
        self._clients = clients
        self._session = session
        self._checkpoints = checkpoints
        self._claim = claim
        self._has_offered = False
        self.for_the_person: str | None = None

    def begin(self, cell: Cell, count: int) -> None:
        header = cell.message.header
        is_pages = cell.id is not None and self._pages.has_sent(cell.message)
        if self._claim.is_kernel and cell.counts and (is_pages or not cell.message.identities):
            self.transcripts.begin(cell.message, cell.id, count)
        self._clients.status("busy", header)
        if not cell.silent:
            content = {"code": cell.message.content.get("code"), "execution_count": count}
            self._clients.publish("execute_input", content, header)
        if self.for_the_person and cell.is_seen and cell.message.identities:
            self.show(cell, report("", notes=[self.for_the_person]))
            self.for_the_person = None

    def tell_person(self, notice: str | None) -> None:
        """Before the next cell that comes from a notebook. It takes the place of an earlier notice."""
        self.for_the_person = notice if self._claim.is_kernel else None

    def abort(self, cell: Cell) -> None:
        self._clients.status("busy", cell.message.header)
        self.answer(cell, {"status": "aborted"})

    def offer_last_session(self, cell: Cell, is_restoring_it: bool) -> None:
        """With the kernel's first cell, say that an earlier kernel's variables can be brought back."""
        if self._has_offered or not cell.counts:
            return
        self._has_offered = True
        claim, store = self._claim, self._checkpoints.store
        last = store.announce_last_session(claim.key, claim.id) if claim.is_kernel and claim.key else None
        if last is not None and not is_restoring_it and not self._session.state.was_rewound:
            text = f"This notebook's last session was kept at {when(last.created)}."
            text += f" %restore {LAST_SESSION} brings it back."
            if any(name.startswith(f"{LAST_SESSION}-") for name in self._checkpoints.names()):
                text += " %checkpoints also lists those of earlier kernels."
            self.show(cell, report(text))

    def before_code(self, cell: Cell, guest: Guest) -> None:
        self.show_notices(cell)

    def show_notices(self, cell: Cell) -> None:
        if cell.is_seen and (notices := self._session.mailbox.take_notices()):
            self.show(cell, report("", notes=notices))
            cell.notices += notices

    def show_files(self, cell: Cell, reply: dict[str, Any]) -> None:
        """The cell's own files, after any that were collected since the last cell that a person saw."""
        if not cell.is_seen:
            return
        files = self._session.take_unshown()
        again = {(each.root, each.path) for each in cell.files.artifacts}
        files.artifacts = [each for each in files.artifacts if (each.root, each.path) not in again]
        files.extend(cell.files)
        cell.files = files
        if files.artifacts or files.notes:
            card = artifact_card(files, self._claim.folder)
            if self._claim.in_vscode:
                # VS Code would pick Cellwall's own MIME type over the HTML, and has no renderer for it.
                del card[ARTIFACTS_MIME]
            self.show(cell, card)
        if (card := cell.request_card or {}) and self._claim.in_vscode:
            del card[REQUESTS_MIME]
        if card:
            self.show(cell, card)

    def show(self, cell: Cell, bundle: Bundle) -> None:
        if self._claim.wants_text and cell.message.identities:
            bundle = {"text/plain": bundle["text/plain"]}
        if not cell.silent:
            content = {"data": bundle, "metadata": {}, "transient": {}}
            self._clients.publish("display_data", content, cell.message.header)

    @contextmanager
    def progress(self, cell: Cell | None) -> Iterator[Callable[[str], None]]:
        """Gives a function that shows one line in the place of the last."""
        transient, kinds = {"display_id": os.urandom(8).hex()}, iter(["display_data"])

        def say(text: str) -> None:
            if cell is not None and self._claim.is_kernel:
                bundle = {"text/plain": text} if self._claim.wants_text else report(text)
                content = {"data": bundle, "metadata": {}, "transient": transient}
                self._clients.publish(next(kinds, "update_display_data"), content, cell.message.header)

        with cell.waiting() if cell else nullcontext():
            yield say

    def fail_for(self, cell: Cell, error: SandboxError) -> dict[str, Any]:
        cell.error = error
        if cell.is_seen:
            self._session.send(events.LossReported(error))
        traceback = [*cell.request.traceback, f"\x1b[31mSandboxError\x1b[39m: {error} [{error.code}]"]
        return self.fail(cell, {"ename": "SandboxError", "evalue": error.message, "traceback": traceback})

    def fail(self, cell: Cell, error: dict[str, Any]) -> dict[str, Any]:
        """Show the error, and give the reply that goes with it."""
        if not cell.silent:
            self._clients.publish("error", error, cell.message.header)
        return {"status": "error", "payload": [], "user_expressions": {}} | error

    def give_up(self, cell: Cell, error: SandboxError) -> dict[str, Any]:
        """The plainest ending, for a cell whose usual one has failed. Gives its reply."""
        if cell.reply is None:
            cell.error, cell.files, cell.requests = error, Collection(), []
            failure = {"ename": "SandboxError", "evalue": error.message, "traceback": [error.message]}
            self.answer(cell, self.fail(cell, failure) | {"execution_count": self._session.state.cell_count})
        assert cell.reply is not None
        return cell.reply

    def answer(self, cell: Cell, reply: dict[str, Any]) -> None:
        metadata = {"started": cell.started, "status": reply["status"], "cellwall": cell.summary()}
        self._clients.reply(cell.message, reply, metadata)
        cell.reply = reply
        self.transcripts.end(cell.message.id, reply.get("execution_count"))
        self._clients.status("idle", cell.message.header)
