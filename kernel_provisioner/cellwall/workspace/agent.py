"""The guest agent, as the workspace calls it."""

from typing import Any, Protocol


class AgentError(Exception):
    """The agent could not do what was asked. The message is the guest's, cut short."""


class Agent(Protocol):
    """Results are hostile. Calls raise `AgentError`, or `SandboxError` when the sandbox is lost."""

    async def call(self, name: str, /, **arguments: Any) -> Any: ...

    async def transfer(self, name: str, data: bytes | None, /, **arguments: Any) -> bytes:
        """A call that sends or returns file contents, on a lane that delays nothing else."""

    async def violated(self, what: str) -> Exception:
        """End a sandbox whose answer broke the protocol. Gives the error to raise."""
