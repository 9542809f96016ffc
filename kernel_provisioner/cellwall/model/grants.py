"""Requests and grants, as values. A cell may ask for more, and only a person may give it."""

import os
import time
from dataclasses import asdict, dataclass, field
from typing import Any

from cellwall.model import environments
from cellwall.model.legible import shown as shown
from cellwall.model.requirements import name_of

READ, WRITE, LIMIT, PACKAGE, NETWORK = "read", "write", "limit", "package", "network"
VARIABLE, TOOL, ENVIRONMENT = "variable", "tool", "environment"
PORT = "port"  # Showing a server of the sandbox's in the browser.
TRUST = "project"  # Reading the project, and applying its data files.
KINDS = (READ, WRITE, LIMIT, PACKAGE, NETWORK, VARIABLE, TOOL, ENVIRONMENT, PORT, TRUST)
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
