"""Which changes may be applied with nobody looking: those that a grant or `writable` covers.

A folder or a glob covers data. With `all:` before it, it covers code and configuration too. A file's own
path covers that file, whatever it is, unless it is part of a repository's history.
"""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from cellwall.model.credentials import is_credential_name
from cellwall.model.grants import WRITE, Wish, is_within
from cellwall.model.rules import Restrictions
from cellwall.store.changes.applications import STAGING_PREFIX
from cellwall.store.changes.log import FILE, FOLDER, GONE, LINK, Change
from cellwall.workspace.rules import databases, kinds
from cellwall.workspace.rules.project import is_too_wide, may_be_offered
from cellwall.workspace.rules.sharing import ENVIRONMENT_MARKS, Rules, is_ignore_file

NO_GRANT = "no grant covers it"
_HISTORIES = frozenset({".git", ".hg", ".jj", ".svn"})
_STRENGTH = re.compile(r"\s*(!?)\s*all\s*:\s*", re.IGNORECASE)


class Rule(NamedTuple):
    matches: Callable[[str], bool]
    covers_code: bool


def _is_in(folder: str, path: str) -> bool:
    return not folder or is_within(path, folder)


def folder_rule(folder: str, covers_code: bool) -> Rule:
    return Rule(partial(_is_in, folder), covers_code)


def is_folder(change: Change) -> bool:
    return change.kind == FOLDER or (
        change.kind == GONE and change.base is not None and change.base.is_folder
    )


class Coverage:
    """Paths start at the project."""

    def __init__(
        self, project: Path, forbidden: Restrictions, pending_names: Callable[[str], Iterable[str]]
    ) -> None:
        """`pending_names` gives those that have a change in a folder."""
        self.project = project
        self.rules: list[Rule] = []
        self.files: set[str] = set()
        self.notices: list[str] = []
        self._forbidden = forbidden
        self._pending_names = pending_names
        self._environments: dict[str, bool] = {}

    def add_globs(self, globs: Sequence[str]) -> None:
        plain = [_STRENGTH.sub(r"\1", each, count=1) if _STRENGTH.match(each) else each for each in globs]
        strong = [
            bare
            for each, bare in zip(globs, plain, strict=True)
            if bare != each or each.lstrip().startswith("!")
        ]
        for listed, covers_code in ((plain, False), (strong, True)):
            if listed:
                rules = Rules(self.project, listed, "writable")
                self.rules.append(Rule(rules.has_glob_for, covers_code))
                self.notices = self.notices or rules.notices
        self.files |= {each.strip().replace("\\", "/").removeprefix("./").lstrip("/") for each in plain}

    def add_grants(self, wishes: Iterable[Wish]) -> None:
        for wish in wishes:
            below = wish.path[len(str(self.project)) :].lstrip("/")
            if wish.is_active:
                self.files.add(below)
            else:
                self.rules.append(folder_rule(below, wish.covers_code))

    def __bool__(self) -> bool:
        return bool(self.rules or self.files)

    def look_afresh(self) -> None:
        self._environments.clear()

    def covers_folder(self, folder: str) -> bool:
        return any(rule.matches(f"{folder}/any".lstrip("/")) for rule in self.rules)

    def holds_up(self, refused: str, other: str) -> bool:
        """A folder that has a grant of its own does not wait for what lies outside it."""
        is_apart = self.covers_folder(os.path.dirname(other)) and not self.covers_folder(
            os.path.dirname(refused)
        )
        return not (is_apart or kinds.is_scratch(refused))

    def why_not(self, path: str, change: Change) -> str | None:
        named = f"{path}/any" if is_folder(change) else path
        if (
            (main := databases.main_file(path))
            and change.kind in (FILE, GONE)
            and not self.why_not(main, change)
        ):
            return self.why_never(path)
        rules = [rule for rule in self.rules if rule.matches(named)]
        if not rules and change.kind == LINK:  # As `runs/**` is meant for a link `runs/latest`.
            rules = [rule for rule in self.rules if rule.matches(f"{path}/any")]
        if not rules and path not in self.files:
            return self._why_forbidden(path) or NO_GRANT
        if why := self.why_never(path):
            return why
        if path not in self.files and (why := self._why_not_by(rules, named, change)):
            return why
        return self._why_not_linked(rules, path, change) if change.kind == LINK else None

    def _why_forbidden(self, path: str) -> str | None:
        return self._forbidden.why_refused(WRITE, f"{self.project}/{path}")

    def why_never(self, path: str) -> str | None:
        if why := self._why_forbidden(path):
            return why
        if "." in path and any(
            part.lower().rstrip(". ") in _HISTORIES or part.startswith(STAGING_PREFIX)
            for part in path.split("/")
        ):
            return "it lies where a repository or Cellwall keeps its own files"
        return None

    def _why_not_by(self, rules: list[Rule], path: str, change: Change | None) -> str | None:
        name = path.rpartition("/")[2]
        if is_credential_name(name) or is_ignore_file(name):
            return "a credential or an ignore file needs a grant of its own"
        if any(rule.covers_code for rule in rules) or not (why := self.why_active(path, change)):
            return None
        return f"it is {why}, which needs a grant of its own"

    def _why_not_linked(self, rules: list[Rule], path: str, change: Change) -> str | None:
        """Only a target's first parts may lead up, or another link could change its meaning."""
        leaves = "the link leads out of what is granted"
        if ".." in re.sub(r"^(\.\.?/+)*(\.\.$)?", "", change.target).split("/"):
            return leaves
        typed = os.path.normpath(os.path.join(self.project, os.path.dirname(path), change.target))
        for target in {typed, os.path.realpath(typed)}:
            below = target[len(str(self.project)) :].lstrip("/")
            within = [
                each for each in rules if each.matches(below) or each.matches(f"{below}/any".lstrip("/"))
            ]
            if not (is_within(target, str(self.project)) and within) or self.why_never(below):
                return leaves
            if below and self._why_not_by(within, below, None):
                return "the link leads to a file that needs a grant of its own"
        return None

    def why_active(self, path: str, change: Change | None = None) -> str | None:
        """What kind of file this is, if a program on the host may run or obey it."""
        folder = path.rpartition("/")[0]
        if self._is_in_environment(folder):
            return "part of a Python environment"
        if change is not None:
            before = change.base.mode if change.base and change.base.is_file else 0
            after = change.mode if change.kind == FILE else 0
            # Some file systems show every file as executable.
            if after & ~before & 0o111 or (before & 0o111 and not kinds.has_passive_suffix(path)):
                return "a program"
        why = kinds.why_active(path)
        return None if why and kinds.is_store_metadata(path, partial(self._names_in, folder)) else why

    def _names_in(self, folder: str) -> list[str]:
        names = list(self._pending_names(folder))
        with suppress(OSError):
            names += os.listdir(self.project / folder)
        return names

    def _is_in_environment(self, folder: str) -> bool:
        if folder and folder not in self._environments:
            is_one = any(os.path.exists(f"{self.project}/{folder}/{mark}") for mark in ENVIRONMENT_MARKS)
            self._environments[folder] = is_one or self._is_in_environment(folder.rpartition("/")[0])
        return self._environments.get(folder, False)

    def wish_for(self, path: str, change: Change, is_users_folder: Callable[[str], bool]) -> Wish | None:
        """The narrowest grant that spares a person one request for each file."""
        if self.why_never(path):
            return None
        if self.why_active(f"{path}/any" if is_folder(change) else path, change):
            is_offered = may_be_offered(f"{self.project}/{path}", self.project) and not is_folder(change)
            return Wish(WRITE, f"{self.project}/{path}", True) if is_offered else None
        parts = path.split("/")
        folders = ["/".join(parts[:end]) for end in range(len(parts) - 1, 0, -1)]
        # The deepest that the user has; runs often make a new folder each time.
        folder = f"{self.project}/{next(filter(is_users_folder, folders), parts[0])}"
        return (
            Wish(WRITE, folder) if may_be_offered(folder, self.project) and not is_too_wide(folder) else None
        )
