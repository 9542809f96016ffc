"""Does with a cell's changes what is due: keeps artifacts, applies what is granted, exports, and asks."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from cellwall.model.grants import LIMIT, Grant, Wish
from cellwall.model.limit_subjects import subject_of
from cellwall.model.settings import Settings
from cellwall.store.changes.log import State
from cellwall.store.disk import locked
from cellwall.store.home import Home
from cellwall.workspace.claim import Claim
from cellwall.workspace.inbound.file_system import Access, FileSystem
from cellwall.workspace.inbound.tree import IN_PROJECT, Tree
from cellwall.workspace.outbound.applying import Outcome
from cellwall.workspace.outbound.collecting import Collecting, Collection, Notes
from cellwall.workspace.outbound.granted import Granted
from cellwall.workspace.outbound.review import Review
from cellwall.workspace.rules import databases
from cellwall.workspace.rules.coverage import NO_GRANT
from cellwall.workspace.rules.kinds import is_scratch

# While a cell runs, its changes are applied once it has made none for this long, or at least this often.
_QUIET, _LONGEST_UNAPPLIED = 0.5, 3.0
_RETRY_AFTER = 3.0


class Settling:
    """It does blocking I/O. `allow` comes first."""

    def __init__(self, home: Home, settings: Settings, claim: Claim, tree: Tree, access: Access) -> None:
        self.collecting = Collecting(home, settings, claim, tree)
        self.wishes: list[Wish] = []
        self.has_changed_any = False
        self.is_repeating = False
        self._home = home
        self._settings = settings
        self._tree = tree
        self._editor = access.editor
        self._room = access.room
        self._outcome = Outcome()
        self._replaced: list[str] = []  # Since the last collection.
        self._unapplied_since: float | None = None
        self._applied_at, self._took = 0.0, 0.0
        self._is_due = False

    def allow(self, grants: Sequence[Grant]) -> None:
        assert self._tree.shared is not None
        policy = self._settings.policy
        self.granted = Granted(self._tree, self._settings, grants)
        self.review = Review(self._tree.shared, policy.storage_quota, policy.rules, self.granted.is_shown)
        self.look_again()

    @contextmanager
    def repeating(self) -> Iterator[None]:
        """Cells are being run again. Their files were kept and asked about before, and are applied later."""
        self.is_repeating = True
        try:
            yield
        finally:
            self.is_repeating = False
            self.look_again()

    def look_again(self) -> None:
        """Something that a grant covers may be pending, though no cell has changed it."""
        log = self.review.pending.log
        self._is_due = bool(self.granted) and (bool(log.changes) or log.is_behind())

    @property
    def has_news(self) -> bool:
        """Needs no lock, like the next two."""
        return bool(self._editor.changed or self._editor.written)

    @property
    def has_work(self) -> bool:
        has_notes = bool(self._room.refusal or self._replaced or self.review.pending.superseded)
        return self.has_news or has_notes or self._editor.has_closed or self._is_due or self._outcome.may_pass

    @property
    def is_due(self) -> bool:
        """Whether to apply what is granted now, with no cell having ended."""
        now, editor = time.monotonic(), self._editor
        if not self.granted or self.is_repeating or now < self._applied_at + 2 * self._took:
            return False
        if editor.last_change < self._applied_at and not editor.has_closed:
            return self._is_due or (
                self._outcome.may_pass and now > self._applied_at + _RETRY_AFTER + 20 * self._took
            )
        self._unapplied_since = self._unapplied_since or now
        return now > editor.last_change + _QUIET or now > self._unapplied_since + _LONGEST_UNAPPLIED

    def apply(self) -> Outcome:
        with self._tree.lock:
            began, self._editor.has_closed, self._is_due = time.monotonic(), False, False
            self._outcome = self.granted.apply(self._editor.cell) if self.granted else Outcome()
            self._replaced += self._outcome.replaced
            self.review.waiting = self._outcome.waiting
            self._applied_at, self._unapplied_since = time.monotonic(), None
            self._took = self._applied_at - began
        return self._outcome

    def settle(self, files: FileSystem | None) -> Collection:
        """`files` is that of a guest that lives, whose open files are taken as they are now."""
        tree, editor, notes = self._tree, self._editor, Notes()
        assert tree.shared is not None
        with locked(self._home.common.locks / "store", shared=True), tree.lock:
            if editor.changed or (files and files.written):
                with editor.changing():
                    for node in list(files.written) if files else ():
                        assert files is not None
                        files.finish(node)
                    editor.note_building_on()
            tree.catch_up()
            changed, written, editor.changed, editor.written = editor.changed, editor.written, set(), set()
            editor.was_read, self.has_changed_any = set(), self.has_changed_any or bool(changed)
            if self.is_repeating:
                editor.keep_databases_whole(changed)
                editor.has_closed, self._room.refusal = False, None
                return Collection()
            changes = tree.shared.log.changes
            refused = {
                below: why
                for below in changed | written
                if below in changes and (why := self.granted.why_not(below, changes[below]))
            }
            # A database's artifact has its log in it.
            for below in filter(None, map(databases.main_file, written & refused.keys())):
                refused.setdefault(below, NO_GRANT)
            kept = self.collecting.keep(written, written - refused.keys(), notes)
            outcome = self.apply()
            outcome.refused |= refused
            editor.keep_databases_whole(changed)
            removed = [below for below in changed - written if tree.find(IN_PROJECT + below) is None]
            self._tell(notes, changed)
            collection = self.collecting.publish(kept, outcome, removed, notes)
            for below in kept if self._settings.profile.outputs == "in_place" else ():
                tree.shared.current(below)  # An export in place has applied it.
            self._ask(changed, outcome, collection)
        return collection

    def catch_up(self) -> Collection:
        """Apply what is granted now, and keep the files that a higher artifact_limit has room for."""
        notes, limit = Notes(), self._settings.limits.artifact_limit
        with locked(self._home.common.locks / "store", shared=True), self._tree.lock:
            self._tree.catch_up()
            fitting = [below for below, needed in self.collecting.too_large.items() if needed <= limit]
            kept, outcome = self.collecting.keep(fitting, (), notes), self.apply()
            outcome.refused |= dict.fromkeys(
                kept.keys() - {*outcome.applied, *outcome.waiting, *outcome.refused}, NO_GRANT
            )
            for below in outcome.applied:
                notes.add("Applied: {}.", self.collecting.shown(below))
            self._tell(notes, set(outcome.waiting))
            return self.collecting.publish(kept, outcome, (), notes)

    def _tell(self, notes: Notes, changed: set[str]) -> None:
        assert self._tree.shared is not None
        shown, pending = self.collecting.shown, self._tree.shared
        for below in sorted(self._outcome.waiting.keys() & changed):
            notes.add(f"Not applied: {{}} ({self._outcome.waiting[below]}).", shown(below))
        for below in dict.fromkeys(self._replaced):
            notes.add("The host's earlier version of {} is kept as an artifact.", shown(below))
        for below in pending.superseded:
            notes.add(
                "You changed {} on the host, and cells now see that. Their version is kept as an artifact.",
                shown(below),
            )
        if self._room.refusal is not None:
            notes.add(self._room.refusal, "")
        self._replaced, pending.superseded, self._room.refusal = [], [], None

    def _ask(self, changed: set[str], outcome: Outcome, collection: Collection) -> None:
        assert self._tree.shared is not None
        changes, folder = self._tree.shared.log.changes, self._tree.me.folder
        # A chart beside the notebook is exported, and needs no question.
        exported = {
            os.path.join(folder, each.path)
            for each in collection.artifacts
            if each.exported and "/" not in each.path
        }
        settled = {each for each in exported & changes.keys() if changes[each].base is None}
        asked = sorted(
            each for each in changed - settled if each in changes and changes[each].state == State.READY
        )
        outcome.obstacles = outcome.obstacles if changed else set()
        self.wishes += self.granted.wishes(asked, outcome)
        too_large = self.collecting.too_large
        if needed := [
            too_large[each]
            for each in changed & too_large.keys()
            if outcome.refused.get(each) == NO_GRANT and not is_scratch(each)
        ]:
            self.wishes.append(Wish(LIMIT, subject_of("artifact_limit", 1 << (max(needed) - 1).bit_length())))
