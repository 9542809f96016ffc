"""Requests and grants, as values. A cell may ask for more, and only a person may give it."""

import os
import re
import time
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from fnmatch import fnmatchcase
from typing import Any

from cellwall.model import environments
from cellwall.model.legible import shown as shown
from cellwall.model.requirements import name_of
from cellwall_guest.protocol import outside

READ, WRITE, LIMIT, PACKAGE, NETWORK = "read", "write", "limit", "package", "network"
VARIABLE, TOOL, ENVIRONMENT = "variable", "tool", "environment"
TRUST = "project"  # Reading the project, and applying its data files.
KINDS = (READ, WRITE, LIMIT, PACKAGE, NETWORK, VARIABLE, TOOL, ENVIRONMENT, TRUST)
FORBIDDABLE = (*KINDS, "ask")
KERNEL, PROJECT = "kernel", "project"
ALL = "all:"  # Before a folder or a glob that may be written: code and configuration too.


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


@dataclass(frozen=True)
class Wish:
    """What a refusal shows to be lacking.

    The subject is a resolved host path, `limit=value`, a destination, requirements with spaces between, a
    program's name, one of `environments`, or a variable's name, which for a secret ends in @ and its host.
    """

    kind: str
    subject: str
    # For a write: of one file that a host program would run or obey. For a read: of what the notebook with
    # this path has left pending.
    is_active: bool = False

    @property
    def path(self) -> str:
        return self.subject.removeprefix(ALL)

    @property
    def covers_code(self) -> bool:
        return self.kind == WRITE and self.subject.startswith(ALL)

    @property
    def parts(self) -> list["Wish"]:
        """What granting it amounts to."""
        return [Wish(READ, self.subject), Wish(WRITE, self.subject)] if self.kind == TRUST else [self]

    def covers(self, other: "Wish") -> bool:
        if self.kind != other.kind:
            return False
        if self.kind == ENVIRONMENT:
            mine, theirs = environments.split(self.subject), environments.split(other.subject)
            return mine[0] == theirs[0] and mine[1] >= theirs[1]
        if self.covers_code:
            return is_within(other.path, self.path)
        if self.kind == WRITE and not (self.is_active or other.is_active):
            return is_within(other.subject, self.subject)
        return self == other

    def answers(self, other: "Wish") -> bool:
        """Whether a yes or a no to it is one to the other too."""
        if self.kind == other.kind == VARIABLE:
            return self.subject.partition("@")[0] == other.subject.partition("@")[0]
        if self.kind == other.kind == ENVIRONMENT:
            return environments.split(self.subject)[0] == environments.split(other.subject)[0]
        if self.kind == other.kind == PACKAGE:
            return {*map(name_of, self.subject.split())} >= {*map(name_of, other.subject.split())}
        return any(mine.covers(theirs) for mine in self.parts for theirs in other.parts)


@dataclass(frozen=True)
class Grant:
    kind: str
    subject: str
    scope: str
    is_active: bool = False
    id: str = field(default_factory=lambda: f"g{os.urandom(3).hex()}")
    created: float = field(default_factory=time.time)

    @property
    def wish(self) -> Wish:
        return Wish(self.kind, self.subject, self.is_active)

    def to_json(self, note: str | None = None) -> dict[str, Any]:
        fields = asdict(self) | {"shown": shown(self.subject), "note": note}
        if fields.pop("is_active") and note is None:
            fields["note"] = (
                "A program on the host may run or obey this file, so read it before one does."
                if self.kind == WRITE
                else "This is for the changes that it has left pending."
            )
        elif self.wish.covers_code:
            fields["note"] = "Cells may write code and configuration there, which this machine may then run."
        return fields


class Forbidden:
    """A policy's `forbid`. A pattern that matches a folder also forbids all that is in it."""

    def __init__(self, rules: Iterable[str]) -> None:
        self._rules = [(rule, *rule.partition(":")[::2]) for rule in rules]

    def rule_against(self, kind: str, subject: str = "") -> str | None:
        """Without a subject, only a rule against the whole kind."""
        names = _names_in(kind, subject) if subject else []
        for rule, ruled, pattern in self._rules:
            if ruled == kind and (not pattern or any(_matches(each, pattern) for each in names)):
                return rule
        return None

    def withholds(self, path: str) -> bool:
        """Whether a pattern keeps this path out, even of a folder that is shared."""
        return any(kind == READ and pattern and _matches(path, pattern) for _, kind, pattern in self._rules)

    def rule_within(self, folder: str) -> str | None:
        """A rule against reading anything that this folder could hold."""
        for rule, kind, pattern in self._rules:
            fixed = re.split(r"[*?\[]", pattern)[0]
            is_open_ended = fixed != pattern and f"{folder}/".startswith(fixed)
            if kind == READ and (is_open_ended or is_within(fixed, folder)):
                return rule
        return self.rule_against(READ, folder)


def _names_in(kind: str, subject: str) -> list[str]:
    """Those that a pattern is held against."""
    if kind == NETWORK:
        host, port = outside.split(subject)
        return [outside.join(host, each) for each in (0, *([port] if port else outside.WEB_PORTS))]
    if kind == PACKAGE:
        return [name_of(each) for each in subject.split()]
    if kind == ENVIRONMENT:
        return [os.path.basename(environments.split(subject)[0])]
    if kind == VARIABLE:
        return [subject.partition("@")[0]]
    return [subject.partition("=")[0] if kind == LIMIT else subject.removeprefix(ALL)]


def _matches(subject: str, pattern: str) -> bool:
    subject, pattern = subject.lower(), pattern.lower()
    return subject == pattern or fnmatchcase(subject, pattern) or fnmatchcase(subject, f"{pattern}/*")
