"""A guest and its agent, as the workspace calls them."""

from typing import Protocol

from cellwall.workspace.inbound.fuse import Fuse
from cellwall_guest.protocol.calls import Call, Result


class AgentError(Exception):
    """The agent could not do what was asked. The message is the guest's, cut short."""

    def __init__(self, message: str, errno: int | None = None) -> None:
        super().__init__(message)
        self.errno = errno


class Agent(Protocol):
    async def call(self, call: Call[Result], patience: float | None = ...) -> Result:
        """The result has its type, but is hostile. Raises `AgentError`, or `SandboxError` at a loss."""

    def offers(self, capability: str) -> bool:
        """The guest of an older checkpoint lacks some calls."""

    async def violated(self, what: str) -> Exception:
        """End a sandbox whose answer broke the protocol. Gives the error to raise."""


class Running(Protocol):
    @property
    def agent(self) -> Agent: ...

    @property
    def files(self) -> Fuse | None:
        """What serves it the tree. None where nothing can."""

    async def mirror(self) -> None:
        """Carry the staged files to it, if it is on another machine."""

    async def let_go(self) -> None:
        """Have the interpreter take up anew the files that it holds by names that are gone."""
