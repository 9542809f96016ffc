"""Applies the pending changes that one kernel's grants cover, and works out what to ask for the others."""

import os
from collections.abc import Iterable, Iterator, Sequence

from cellwall.model.grants import PROJECT, WRITE, Grant, Wish
from cellwall.model.rules import Restrictions
from cellwall.model.settings import Settings
from cellwall.store.changes.log import Change, State
from cellwall.workspace.inbound.tree import IN_PROJECT, Tree
from cellwall.workspace.outbound.applying import Applier, Choice, Outcome
from cellwall.workspace.rules.coverage import NO_GRANT, Coverage, is_folder
from cellwall.workspace.rules.kinds import is_scratch
from cellwall.workspace.rules.project import is_too_wide

_MOST_LOOKED_AT = 200
_MOST_CARDS = 2  # Past that, files at the top of the project are asked for together.


class Granted:
    """A grant for the project covers any notebook's changes. One for this kernel covers its notebook's."""

    def __init__(self, tree: Tree, settings: Settings, grants: Sequence[Grant]) -> None:
        assert tree.shared is not None
        self._tree, self._pending = tree, tree.shared
        self._applier = Applier(self._pending, settings.policy.storage_quota, self.is_shown)
        log, forbidden = self._pending.log, Restrictions(settings.policy.rules)
        self._own, self._anyones = (
            Coverage(log.root, forbidden, lambda folder: log.names.get(folder, ())) for _ in range(2)
        )
        self._own.add_globs(settings.profile.writable)
        self._own.add_grants(each.wish for each in grants if each.kind == WRITE)
        self._anyones.add_grants(each.wish for each in grants if each.kind == WRITE and each.scope == PROJECT)
        self._verdicts: dict[str, tuple[Change, str | None]] = {}
        self.notices = self._own.notices

    def __bool__(self) -> bool:
        return bool(self._own)

    def is_shown(self, below: str) -> bool:
        return self._tree.users.find(IN_PROJECT + below) is not None

    def why_not(self, below: str, change: Change) -> str | None:
        if (
            (known := self._verdicts.get(below)) is not None
            and known[0] is change
            and known[1] in (None, NO_GRANT)
        ):
            return known[1]
        is_own = self._pending.log.authors[change.by].has_notebook_of(self._tree.me)
        self._verdicts[below] = (
            change,
            (why := (self._own if is_own else self._anyones).why_not(below, change)),
        )
        return why

    def apply(self, batch: str) -> Outcome:
        self._own.look_afresh()
        self._anyones.look_afresh()
        outcome = self._applier.apply(Choice(self.why_not, self._own.holds_up), batch)
        self._verdicts = {below: each for below, each in self._verdicts.items() if below in outcome.refused}
        return outcome

    def wishes(self, paths: Iterable[str], outcome: Outcome) -> list[Wish]:
        """For those of `paths` that no grant covers, and for whatever holds others up."""
        wishes, root = list(dict.fromkeys(self._narrowest(paths, outcome))), str(self._pending.root)
        for_data = [each for each in wishes if not each.is_active]
        is_at_top = any(
            os.path.dirname(each.path) == root and not self._is_folder(each.path) for each in for_data
        )
        if len(for_data) > _MOST_CARDS and is_at_top and not is_too_wide(root):
            return [Wish(WRITE, root), *(each for each in wishes if each.is_active)]
        return wishes

    def _is_folder(self, host_path: str) -> bool:
        return os.path.basename(host_path) in self._pending.log.names or os.path.isdir(host_path)

    def _narrowest(self, paths: Iterable[str], outcome: Outcome) -> Iterator[Wish]:
        changes, folders = self._pending.log.changes, set()
        for below in (*sorted(outcome.obstacles), *paths):
            if below not in outcome.refused or (change := changes.get(below)) is None or is_scratch(below):
                continue
            if change.state != State.READY or (is_folder(change) and below in self._pending.log.names):
                continue
            like = below.rpartition("/")[0] or below, os.path.splitext(below)[1]
            if like in folders and not self._own.why_active(below, change):
                continue
            folders.add(like)
            if len(folders) > _MOST_LOOKED_AT:
                return
            is_shared = self._tree.users.admits(IN_PROJECT + below, is_folder(change))
            if is_shared and (wish := self._own.wish_for(below, change, self._is_users_folder)):
                yield wish

    def _is_users_folder(self, below: str) -> bool:
        return (found := self._tree.users.find(IN_PROJECT + below)) is not None and found[0].is_folder
