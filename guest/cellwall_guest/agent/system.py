"""What differs between a sandbox whose root is the sealed environment and one whose root is an image."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from cellwall_guest import linux
from cellwall_guest.agent.kernel_process import Interpreter
from cellwall_guest.agent.packages import PackageSets
from cellwall_guest.agent.platform import Platform
from cellwall_guest.agent.view import View
from cellwall_guest.protocol import calls, paths
from cellwall_guest.protocol.users import User

# Each takes its call's fields as arguments, and gives its result.
Handlers = dict[type[calls.Call[Any]], Callable[..., object]]


@dataclass(frozen=True)
class Program:
    """How a shell command is started."""

    shell: list[str]
    variables: dict[str, str]
    user: User | None = None  # If it is not whoever starts it.
    hears_cells: bool = True  # Whether it gets the variables that cells have set.


class Identity(Protocol):
    """For a child of the agent. A user is named as a caller typed it, or is None for the sandbox's own."""

    def enter(self) -> None:
        """Leave the agent's powers, for the view and the most that a user there may do."""

    def settle(self) -> None:
        """Then become the sandbox's user, for good."""

    def act_as(self, typed: str | None) -> None:
        """Or a user, until the next such call. Raises LookupError."""

    def program(self, typed: str | None) -> Program:
        """Raises LookupError."""


class _OneUser:
    def __init__(self, platform: Platform) -> None:
        self._platform = platform

    def enter(self) -> None:
        self._platform.become_user()
        linux.drop_capabilities()

    def settle(self) -> None:
        """It is that user already."""

    def act_as(self, typed: str | None) -> None:
        if typed not in (None, paths.USER, str(paths.UID)):
            raise LookupError(f"without an image, a sandbox has only the user {paths.USER!r}")

    def program(self, typed: str | None) -> Program:
        self.act_as(typed)
        return Program(["/bin/bash"], dict(os.environ))


@dataclass(frozen=True)
class System:
    view: View
    packages: PackageSets
    identity: Identity
    interpreter: Interpreter | None
    scratch: tuple[str, str]  # Where the disk has what is written in /tmp and in the home folder.
    why_none: str = ""  # What a cell is told if there is no interpreter.
    handlers: Handlers = field(default_factory=dict)


def sealed_system(platform: Platform, preload: list[str]) -> System:
    view, interpreter = View(), Interpreter([sys.executable], "kernel", preload, None)
    scratch = f"{paths.DISK}/tmp", f"{paths.DISK}/home"
    return System(view, PackageSets(view), _OneUser(platform), interpreter, scratch)
