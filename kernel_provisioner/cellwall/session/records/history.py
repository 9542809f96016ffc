"""What has been done to the interpreter, and which of its states were kept as steps. No I/O.

The trail lists the actions that led to the present state, oldest first. A step holds the trail of its
moment, so it lies on the way back if its last action is in the present trail. An undo makes a step's trail
the present one. The steps that came after it stay, off the way back, until they are the oldest.
"""

import time
from dataclasses import dataclass, field
from typing import Any

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.units import counted
from cellwall.store.checkpoints.manifests import CheckpointManifest

_LONGEST_TRAIL = 1000
_MOST_EXPORTS = 20


@dataclass(eq=False)
class Action:
    """A cell, or what counts as one for an undo: a program's command or file call, a restore, a loss."""

    line: str
    count: int | None = None  # None unless it is a cell.
    cell_id: str | None = None
    exported: list[str] = field(default_factory=list)  # Host files that it wrote, which an undo leaves.
    sent_to: list[str] = field(default_factory=list)  # Destinations behind the gate.

    def __str__(self) -> str:
        return self.line if self.count is None else f"cell [{self.count}]"


@dataclass(eq=False)
class Step:
    id: str
    trail: tuple[Action, ...]
    created: float = field(default_factory=time.time)
    manifest: CheckpointManifest | None = None  # None while it is being packed, and for a blank one.
    # A blank step is a new interpreter. The template holds that, so only its ledger is kept.
    blank: dict[str, Any] | None = None


class History:
    def __init__(self) -> None:
        self.trail: tuple[Action, ...] = (Action("the start"),)
        self.steps: list[Step] = []  # Oldest first.
        self.present: Step | None = None  # None once anything has reached the interpreter since.
        self._ways_back: list[Step] = []

    def act(self, action: Action) -> None:
        self.trail, self.present = (*self.trail[1 - _LONGEST_TRAIL :], action), None

    def note_exports(self, paths: list[str]) -> None:
        known = self.trail[-1].exported
        known += [path for path in dict.fromkeys(paths) if path not in known][: _MOST_EXPORTS - len(known)]

    def note_sending(self, destination: str) -> None:
        known = self.trail[-1].sent_to
        if destination not in known and len(known) < _MOST_EXPORTS:
            known.append(destination)

    def add(self, step: Step) -> None:
        self.steps.append(step)
        self.present = step

    def remove(self, step: Step) -> None:
        self.steps = [each for each in self.steps if each is not step]
        self._ways_back = [each for each in self._ways_back if each is not step]
        self.present = None if self.present is step else self.present

    def surplus(self, most: int, needed: Step | None) -> list[Step]:
        """The oldest, beyond `most`. The present one stays, with those that one undo or redo leads to."""
        nearest = self.nearest(1)
        kept = (needed, self.present, nearest and nearest[1], self.way_back)
        return [each for each in self.steps if each not in kept][: max(0, len(self.steps) - most)]

    def on_the_way_back(self) -> dict[int, Step]:
        """By how many actions ago. Of two steps after one action, the later counts."""
        ago = {action: number for number, action in enumerate(reversed(self.trail))}
        return {ago[each.trail[-1]]: each for each in self.steps if each.trail[-1] in ago}

    @property
    def has_step(self) -> bool:
        """Whether there is one since the last action."""
        return any(each.trail[-1] is self.trail[-1] for each in self.steps)

    @property
    def way_back(self) -> Step | None:
        """The state that the last undo left."""
        return self._ways_back[-1] if self._ways_back else None

    def nearest(self, least: int) -> tuple[int, Step] | None:
        steps = self.on_the_way_back()
        ago = min((each for each in steps if each >= least), default=None)
        return None if ago is None else (ago, steps[ago])

    def before(self, count: int) -> Step:
        """The state before the last `count` actions. It never goes further back than it was asked to."""
        steps = self.on_the_way_back()
        if count in steps:
            return steps[count]
        if (further := self.nearest(count)) is not None:
            action = self.trail[-count]
            problem = f"There is no step from just before {action}. The nearest is {further[0]} cells back: "
            problem += f"{self._offer(further[0])}."
        elif oldest := max(steps, default=0):
            problem = f"The steps reach only {counted(oldest, 'cell')} back: {self._offer(oldest)}."
        else:
            problem = "There is no earlier step, so there is nothing to undo."
        raise SandboxError(ErrorCode.STEP_NOT_FOUND, f"Nothing was undone. {problem}")

    def _offer(self, ago: int) -> str:
        return f"`%undo{f' {ago}' if ago > 1 else ''}` returns to just before {self.trail[-ago]}"

    def advice(self) -> str:
        """A sentence to end the report of a loss with. It may be empty."""
        if (found := self.nearest(1)) is None:
            return ""
        return f" {self._offer(found[0])}{f', {found[0]} cells back' if found[0] > 1 else ''}."

    def find(self, step_id: str) -> Step:
        for step in self.steps:
            if step.id == step_id:
                return step
        message = f"This kernel has no step {step_id[:100]!r}. %steps lists them."
        raise SandboxError(ErrorCode.STEP_NOT_FOUND, message)

    def return_to(self, step: Step, left: Step | None, *, is_redo: bool) -> list[Action]:
        """`left` holds the state that is given up. Gives the actions that are taken back."""
        kept = set(step.trail)
        undone = [each for each in self.trail if each not in kept]
        self.trail, self.present = step.trail, step
        if is_redo:
            del self._ways_back[-1:]
        elif left is not None and left is not step:
            self._ways_back = [*self._ways_back[-_LONGEST_TRAIL:], left]
        return undone
