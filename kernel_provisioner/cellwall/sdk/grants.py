"""What a sandbox's code has asked for, and what its owner has given."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self


@dataclass(frozen=True)
class Request:
    """Left by a refusal that a grant could lift. The sandbox's code chose the subject, so judge it."""

    id: str
    kind: str  # read, write, limit, package, network, variable, tool, environment or port.
    subject: str  # A resolved host path, "memory=8 GiB", requirements, a destination or a variable's name.

    @classmethod
    def _from(cls, fields: Mapping[str, Any]) -> Self:
        return cls(fields["id"], fields["kind"], fields["subject"])


@dataclass(frozen=True)
class Grant:
    id: str
    kind: str
    subject: str
    scope: str  # kernel, or project for one that is remembered.
    note: str | None  # A warning, such as that it applies only from the next start.

    @classmethod
    def _from(cls, fields: Mapping[str, Any]) -> Self:
        return cls(fields["id"], fields["kind"], fields["subject"], fields["scope"], fields["note"])
