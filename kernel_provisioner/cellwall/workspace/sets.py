"""Chooses the set of pending changes that a sandbox works on, and carries changes along when folders move."""

import os
from contextlib import closing, suppress
from pathlib import Path

from cellwall.store.changes.log import ChangeLog, own_folders, project_folder
from cellwall.store.home import Home
from cellwall.workspace.claim import Claim
from cellwall.workspace.inbound.file_system import Source
from cellwall.workspace.inbound.tree import IN_PROJECT
from cellwall.workspace.legacy import take_in_unwritten
from cellwall.workspace.pending import Pending
from cellwall.workspace.rules.sharing import Rules


def has_own_set(claim: Claim, rules: Rules) -> bool:
    """A project's set is for the notebook kernels that are shown some of its files."""
    return not claim.is_kernel or rules.nothing


def open_sets(home: Home, source: Source, claim: Claim, project: Path, rules: Rules, below: str) -> None:
    """`below` is the notebook's folder in the project. The tree's `me` still has the one from before."""
    tree, (own, caches), is_own = source.tree, own_folders(home, claim.id), has_own_set(claim, rules)
    is_narrow = rules.nothing or rules.by_glob

    def sees(path: str) -> bool:
        return not (is_own and is_narrow) or tree.users.admits(IN_PROJECT + path)

    with tree.lock:
        old, was_below = tree.shared, tree.me.folder
        log = ChangeLog(own if is_own else project_folder(home, project), project, tree.lock)
        tree.shared = new = Pending(home, log, sees)
        if tree.caches is not None:
            tree.caches.log.close()
        tree.caches = Pending(home, ChangeLog(caches, project, tree.lock), lambda path: False)
        for each in (new, tree.caches):
            each.log.on_applied = source.note_applied
            each.log.catch_up()
        if old is not None:
            with closing(old.log):
                is_same = old.log.folder == log.folder
                if old.log.changes and (was_below != below or not is_same):
                    new.take_over(log if is_same else old.log, was_below, below)
        if not is_own:
            take_in_unwritten(new)
            _take_over_inner(home, new, below)


def _take_over_inner(home: Home, pending: Pending, below: str) -> None:
    """A folder was its own project until a marker such as `.git` appeared above it."""
    while below:
        if (folder := project_folder(home, pending.root / below)).exists():
            with closing(ChangeLog(folder, pending.root / below)) as inner:
                pending.take_over(inner, "", below)
        below = os.path.dirname(below)


def leave_own_set(home: Home, sandbox: str, successor: str) -> None:
    with suppress(OSError):
        own_folders(home, sandbox)[0].rename(own_folders(home, successor)[0])


def inherit_own_set(home: Home, pending: Pending, successor: str) -> None:
    if (left := own_folders(home, successor)[0]).exists():
        with closing(ChangeLog(left, pending.root)) as log:
            pending.take_over(log)
