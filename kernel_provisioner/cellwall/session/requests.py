"""The supervisor's record of one request that the guest has been sent."""

import asyncio
from dataclasses import dataclass, field
from typing import Any

from cellwall.model.errors import SandboxError
from cellwall.model.messages import ClientMessage


@dataclass
class Budget:
    """How much more output may pass, for one cell or for the time between cells."""

    left: int
    cut: bool = False
    error_passed: bool = False


@dataclass(eq=False)
class Request:
    message: ClientMessage
    budget: Budget | None = None  # Only cells have their own.
    sent: bool = False
    in_subshell: bool = False
    begun: bool = False  # The guest has said busy.
    running: bool = False
    idle: bool = False
    reply: dict[str, Any] | None = None
    wants_raw: bool = False  # The supervisor's own request: its reply is for no page, and is not filtered.
    buffers: list[bytes] = field(default_factory=list)
    loss: SandboxError | None = None
    awaits_input: bool = False
    interrupted: bool = False
    asks_to_exit: bool = False  # The cell called `exit()`.
    wrote_nothing: bool = False  # By the guest's word.
    # Set when the supervisor stops a cell. The guest's traceback is then kept, to be shown with it.
    stopped_for: SandboxError | None = None
    traceback: list[str] = field(default_factory=list)
    changed: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def is_comm(self) -> bool:
        return self.message.type.startswith("comm_") and self.message.type != "comm_info_request"

    async def finished(self) -> dict[str, Any] | None:
        """Wait for the guest's idle and its reply. ipykernel sends no reply when a handler fails."""
        while self.loss is None and not (self.idle and self.reply is not None):
            self.changed.clear()
            try:
                async with asyncio.timeout(
                    _REPLY_LAG / (10 if self.interrupted else 1) if self.idle else None
                ):
                    await self.changed.wait()
            except TimeoutError:
                break
        if self.loss is not None:
            raise self.loss
        return self.reply


_REPLY_LAG = 3.0
