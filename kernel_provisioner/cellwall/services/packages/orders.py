"""What is asked of the programs that fetch packages, and how they refuse."""

import re
from dataclasses import dataclass, field

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.rules import Rule

_MOST_SAID = 3000


@dataclass(frozen=True)
class Target:
    """Whom packages are for."""

    python: str  # The environment's interpreter, on the host.
    version: str  # Such as 3.11.7.
    is_trusted: bool  # Whether the host may run it.
    project: str | None
    rules: list[Rule]
    quota: int
    platform: str = ""  # As uv names it, if it is an OCI image's Python and so not this machine's.

    @property
    def release(self) -> str:
        return self.version.rpartition(".")[0]

    @property
    def kind(self) -> str:
        """Of the Pythons that its packages fit."""
        return f"{self.release} {self.platform}".strip()


@dataclass(frozen=True)
class Order:
    """What is to be resolved."""

    requirements: list[str]
    bounds: list[str] = field(
        default_factory=list
    )  # Versions that packages must keep to, if they are needed.
    hashes: dict[str, list[str]] = field(default_factory=dict)  # By name, the only files that will do.
    upgrade: bool = False
    is_alone: bool = False  # Without what they depend on.
    is_isolated: bool = True  # Whether a build gets packages of its own, and not those that are present.
    sites: list[str] = field(default_factory=list)  # Folders of the packages that are present.
    present: dict[str, str] = field(default_factory=dict)  # The versions of those that may have no record.


def unavailable(cause: str) -> SandboxError:
    return SandboxError(ErrorCode.PACKAGE_UNAVAILABLE, f"Nothing was installed. {cause[:_MOST_SAID]}")


def without_addresses(text: str) -> str:
    return re.sub(r"\b[a-z+]+://[^\s`)']*", "the index", text)
