"""Tells a name that is withheld from one that is absent, at the moment that a program reaches for it.

What an ignore file, a `share` glob or the policy keeps out is plainly absent, and so is a credential.
"""

import os
from collections.abc import Callable
from itertools import accumulate
from pathlib import Path

from cellwall.model.credentials import is_dotenv_name
from cellwall.model.grants import READ, Wish, is_within
from cellwall.store.changes.log import GONE
from cellwall.workspace.inbound.tree import IN_PROJECT, Tree, below_of, is_cache
from cellwall.workspace.inbound.users_files import UsersFiles
from cellwall.workspace.rules.branch import Branch
from cellwall.workspace.rules.project import is_too_wide, may_be_offered
from cellwall.workspace.rules.sharing import ENVIRONMENT_MARKS, HISTORY, OUTPUTS_FOLDER, may_be_asked_for
from cellwall_guest.protocol import paths


class Wanted(Exception):
    """The answer to a program depends on a person's."""

    def __init__(self, wish: Wish) -> None:
        self.wish = wish


class TryAgain(Exception):
    """From `Withheld.ask`: the guest has been made ready to repeat its call."""


class Withheld:
    """The caller of `check_name` and `check_listing` holds the tree's lock, and that of `ask` does not."""

    def __init__(self, tree: Tree) -> None:
        self.is_on = False
        self.ask: Callable[[Wish], bool] = lambda wish: False  # It may wait. Gives whether it was granted.
        self._tree = tree
        self._walked_by: object = None  # The author that last listed the project's top folder.

    @property
    def _branch(self) -> Branch:
        return self._tree.users.branches[paths.PROJECT]

    def check_name(self, path: str) -> None:
        """For a name that the tree does not have. Raises Wanted."""
        if not self.is_on or "/" not in path or path.partition("/")[0] not in self._tree.users.branches:
            return
        if subject := self._behind_link(path) or (path.startswith(IN_PROJECT) and self._behind(path)):
            raise Wanted(Wish(READ, subject))

    def check_listing(self, folder: str) -> None:
        """Raises Wanted if the folder would have more in it. Hidden names alone are no cause."""
        if not self.is_on or not f"{folder}/".startswith(IN_PROJECT):
            return
        branch, below = self._branch, below_of(folder)
        if below == HISTORY and not branch.has_root(HISTORY) and self._walked_by is not self._tree.me:
            raise Wanted(Wish(READ, branch.host_path(HISTORY)))  # A search through all folders does not.
        if not below:
            self._walked_by = self._tree.me
        if branch.is_on_the_way(below) and self._is_beyond_the_notebook(f"{below}/any".lstrip("/")):
            for name in self._with_grant("").listing(folder).keys() - self._tree.listing(folder).keys():
                if not name.startswith(".") and name != OUTPUTS_FOLDER and not self._is_deleted(below, name):
                    raise Wanted(Wish(READ, branch.base))

    def wish_at(self, path: str, *, is_listed: bool) -> Wish | None:
        """For a whole path, of which the host was not asked each name. Takes the lock itself."""
        with self._tree.lock:
            self._tree.catch_up()
            try:
                for above in accumulate(path.split("/"), os.path.join):
                    if self._tree.find(above) is None:
                        self.check_name(above)
                        return None
                if is_listed:
                    self.check_listing(path)
            except Wanted as wanted:
                return wanted.wish
        return None

    def _is_deleted(self, *parts: str) -> bool:
        assert self._tree.shared is not None
        change = self._tree.shared.log.changes.get(os.path.join(*parts))
        return change is not None and change.kind == GONE

    def _is_beyond_the_notebook(self, below: str) -> bool:
        """Whether only a grant of the project would show it."""
        own = self._tree.me.folder
        return bool(own) and not is_within(below, own) and not self._branch.has_root("")

    def _with_grant(self, below: str) -> UsersFiles:
        users = UsersFiles()
        users.branches[paths.PROJECT] = self._branch.with_only(below)
        return users

    def _behind_link(self, path: str) -> str | None:
        """A link in what is shared, such as `data`, may lead to another disk."""
        users, project = self._tree.users, self._branch.base
        if not os.path.islink(link := users.host_path(path)):
            return None
        if not (users.admits(path, True) or users.is_hidden_link(path)):
            return None
        if path.startswith(IN_PROJECT) and self._is_deleted(below_of(path)):
            return None
        if (below := self._branch.path_of(target := os.path.realpath(link))) is not None:
            return self._behind(IN_PROJECT + below) if below else project
        is_dotenv = is_dotenv_name(os.path.basename(link)) and is_dotenv_name(os.path.basename(target))
        is_offered = may_be_offered(f"{os.path.dirname(target)}/any" if is_dotenv else target, Path(project))
        return target if is_offered and not is_within(project, target) else None

    def _behind(self, path: str) -> str | None:
        assert self._tree.shared is not None
        branch, below = self._branch, below_of(path)
        is_pending = below in self._tree.shared.log.changes
        if not (is_pending or os.path.lexists(branch.host_path(below))):
            return None
        if is_cache(below) or self._is_deleted(below):
            return None
        if is_within(below, HISTORY):
            is_asked = branch.is_on_the_way(HISTORY) and not branch.has_root(HISTORY)
            return branch.host_path(HISTORY) if is_asked else None
        is_folder, whole = os.path.isdir(place := branch.host_path(below)), self._with_grant("")
        if whole.admits(path, is_folder) and not is_too_wide(branch.base):
            is_there = is_pending or os.path.islink(place) or whole.find(path)
            return branch.base if is_there and self._is_beyond_the_notebook(below) else None
        return place if self._is_worth_a_request(below, is_folder) else None

    def _is_worth_a_request(self, below: str, is_folder: bool) -> bool:
        """For what only a grant of its own name shows: a hidden file, or a folder in a home folder."""
        place, name = self._branch.host_path(below), os.path.basename(below)
        if is_too_wide(os.path.dirname(place)) and name.startswith(".") and not is_dotenv_name(name):
            return False
        if not may_be_asked_for(name, is_folder) or self._branch.ignores(below, is_folder):
            return False
        if os.path.islink(place) or any(os.path.lexists(f"{place}/{each}") for each in ENVIRONMENT_MARKS):
            return False
        is_by_name = name.startswith(".") or (is_folder and is_too_wide(os.path.dirname(place)))
        return is_by_name and self._with_grant(below).find(IN_PROJECT + below) is not None
