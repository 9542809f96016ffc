"""The supervisor's record of one request that the guest has been sent. Only its methods change it.

A guest is hostile, so it may say anything in any order. What `_STAGES` has no row for is passed over.
"""

import asyncio
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any

from cellwall.model.errors import SandboxError
from cellwall.model.grants import Wish
from cellwall.model.messages import ClientMessage
from cellwall.sandbox.guest_json import GuestMessage
from cellwall.session.records.fingerprint import Fingerprint

_REPLY_LAG = 3.0
_MOST_LACKS = 50


class Stage(Enum):
    NEW = auto()
    SENT = auto()
    BEGUN = auto()  # The guest has said that it is busy.
    RUNNING = auto()  # It has reached the cell's code, and so obeys an interrupt.
    IDLE = auto()


_STAGES = {
    Stage.NEW: (Stage.SENT,),
    Stage.SENT: (Stage.BEGUN, Stage.RUNNING, Stage.IDLE),
    Stage.BEGUN: (Stage.RUNNING, Stage.IDLE),
    Stage.RUNNING: (Stage.IDLE,),
    Stage.IDLE: (),
}


@dataclass
class Budget:
    """How much more output may pass, for one cell or for the time between cells."""

    left: int
    cut: bool = False
    error_passed: bool = False


@dataclass(frozen=True)
class Reply:
    content: dict[str, Any]
    buffers: list[bytes]
    asks_to_exit: bool  # The cell called `exit()`.
    wrote_nothing: bool  # By the guest's word.


@dataclass(eq=False)
class Request:
    message: ClientMessage
    budget: Budget | None = None  # Only cells have their own.
    wants_raw: bool = False  # The supervisor's own request: its reply is for no page, and is not filtered.
    is_unseen: bool = False  # A cell that an undo runs again. Only its widgets' messages are published.
    fingerprint: Fingerprint | None = None  # Of its output, if that is wanted.
    kept: list[GuestMessage] | None = None  # Likewise, all of it, unfiltered.
    reached: str | None = None  # What it has used of the outside, in words.
    stage: Stage = Stage.NEW
    in_subshell: bool = False
    reply: Reply | None = None
    loss: SandboxError | None = None
    awaits_input: bool = False
    interrupted: bool = False
    # Set when the supervisor stops a cell. The guest's traceback is then kept, to be shown with it.
    stopped_for: SandboxError | None = None
    # What the cell reached for and went on without, though nobody had said no. It fails for that.
    lacks: list[Wish] = field(default_factory=list)
    traceback: list[str] = field(default_factory=list)
    _has_partner: bool = False
    _changed: asyncio.Event = field(default_factory=asyncio.Event)

    @property
    def is_comm(self) -> bool:
        return self.message.type.startswith("comm_") and self.message.type != "comm_info_request"

    @property
    def sent(self) -> bool:
        return self.stage is not Stage.NEW

    @property
    def is_at_work(self) -> bool:
        return self.stage in (Stage.BEGUN, Stage.RUNNING)

    @property
    def will_be_failed(self) -> bool:
        """By the supervisor, whose error takes the place of the guest's."""
        return self.stopped_for is not None or (bool(self.lacks) and not self.interrupted)

    @property
    def idle(self) -> bool:
        return self.stage is Stage.IDLE

    @property
    def has_run_its_course(self) -> bool:
        was_stopped = self.interrupted or self.stopped_for or self.lacks or (self.budget and self.budget.cut)
        return self.reply is not None and not (self.reply.asks_to_exit or was_stopped or self.in_subshell)

    @property
    def is_repeatable(self) -> bool:
        """Whether it ran to its end by itself, with nobody and nothing outside taking part."""
        return self.has_run_its_course and not self._has_partner

    def keep_output(self) -> None:
        self.kept, self.fingerprint = [], Fingerprint()

    def keep(self, output: GuestMessage) -> None:
        if self.kept is not None:
            self.kept.append(replace(output, parent={}))

    def advance(self, stage: Stage) -> bool:
        """Gives whether it could."""
        if stage not in _STAGES[self.stage]:
            return False
        self.stage = stage
        self._changed.set()
        return True

    def note_sent(self, *, in_subshell: bool) -> None:
        self.advance(Stage.SENT)
        self.in_subshell = in_subshell
        if self.is_comm:  # It may stay open for long, and needs only its header.
            self.message = replace(self.message, content={}, buffers=[])

    def note_question(self, *, is_open: bool) -> None:
        self.awaits_input = is_open
        self.note_partner("input()")

    def note_partner(self, reached: str | None = None) -> None:
        """It has dealt with something that is not in a snapshot: a person, a new widget, a host's file."""
        self._has_partner, self.reached = True, reached or self.reached

    def note_output(self, msg_type: str, content: dict[str, Any]) -> None:
        if msg_type == "comm_open":
            self.note_partner()
        elif self.fingerprint is not None:
            self.fingerprint.add(msg_type, content)

    def note_interrupt(self) -> None:
        self.interrupted = True

    def note_traceback(self, traceback: list[str]) -> None:
        self.traceback = traceback

    def note_lack(self, wish: Wish) -> None:
        if wish not in self.lacks and len(self.lacks) < _MOST_LACKS:
            self.lacks.append(wish)

    def stop_for(self, error: SandboxError) -> None:
        self.stopped_for = error

    def answer(self, reply: Reply) -> None:
        self.reply = reply
        self._changed.set()

    def lose(self, error: SandboxError) -> None:
        self.loss = error
        self._changed.set()

    async def finished(self) -> dict[str, Any] | None:
        """Wait for the guest's idle and its reply. ipykernel sends no reply when a handler fails."""
        while self.loss is None and not (self.idle and self.reply is not None):
            self._changed.clear()
            lag = _REPLY_LAG / 10 if self.interrupted else _REPLY_LAG
            try:
                async with asyncio.timeout(lag if self.idle else None):
                    await self._changed.wait()
            except TimeoutError:
                break
        if self.loss is not None:
            raise self.loss
        return self.reply.content if self.reply else None
