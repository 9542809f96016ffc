"""What has been done to the interpreter, and which of its states were kept as steps. No I/O.

The trail lists the actions that led to the present state, oldest first. A step holds the trail of its
moment, so it lies on the way back if its last action is in the present trail. An undo makes a step's trail
the present one. The steps that came after it stay, off the way back, until they are the oldest.

Only stored steps are kept here. A derived one is worked out when it is asked for: any state has one if only
recorded cells lie between it and a stored step.
"""

from collections.abc import Mapping

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.units import counted
from cellwall.session.records.actions import Action, Step

_LONGEST_TRAIL = 1000
_MOST_EXPORTS = 20


class History:
    def __init__(self, most: int) -> None:
        self.trail: tuple[Action, ...] = (Action("the start"),)
        self.steps: list[Step] = []  # Oldest first.
        self.present: Step | None = None  # None once anything has reached the interpreter since.
        self._most = most
        self._ways_back: list[Step] = []
        # The action that the latest loss ended, and the one whose state is on offer for it.
        self._loss: tuple[Action, Action] | None = None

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

    def surplus(self, needed: Step | None) -> list[Step]:
        """The oldest, beyond the most. Those stay that the last cells, one undo or redo, or a loss need."""
        if len(self.steps) <= self._most:
            return []
        way, nearest = self.on_the_way_back(), self.nearest(1)
        wanted = [each for ago, each in way.items() if ago < self._most or each.base]
        others = (needed, self.present, nearest and nearest[1], self.way_back, self.before_loss)
        kept = {each.stored for each in (*wanted, *others) if each}
        return [each for each in self.steps if each not in kept][: len(self.steps) - self._most]

    def _by_last_action(self) -> dict[Action, Step]:
        """Of two steps after one action, the later counts."""
        return {each.trail[-1]: each for each in self.steps}

    def _step_at(self, ago: int, stored: Mapping[Action, Step]) -> Step | None:
        end = len(self.trail) - ago
        for place in reversed(range(end)):
            if (base := stored.get(action := self.trail[place])) is not None:
                if not (reruns := self.trail[place + 1 : end]):
                    return base
                last = reruns[-1]
                assert last.recording is not None
                return Step(last.id, self.trail[:end], last.recording.ended, base=base, reruns=reruns)
            if action.recording is None:
                break
        return None

    def to_present(self) -> tuple[Action, ...] | None:
        """The cells that would be run again to get the present state. None if there is no way to it."""
        step = self._step_at(0, self._by_last_action())
        return step.reruns if step else None

    def on_the_way_back(self) -> dict[int, Step]:
        """By how many actions ago: each stored step, and derived ones before the last cells and a loss."""
        stored, offered, way = self._by_last_action(), self._loss and self._loss[1], {}
        for ago, action in enumerate(reversed(self.trail)):
            is_listed = action in stored or 0 < ago <= self._most or (ago and action is offered)
            if is_listed and (step := self._step_at(ago, stored)):
                way[ago] = step
        return way

    def note_loss(self) -> None:
        """The last action ended in one. If there was nothing to lose, an earlier offer stands."""
        if (found := self.nearest(1)) is not None and found[1].blank is None:
            self._loss = self.trail[-1], found[1].trail[-1]

    def forget_loss(self) -> None:
        self._loss = None

    @property
    def loss_id(self) -> str | None:
        return self._loss[0].id if self._loss else None

    @property
    def before_loss(self) -> Step | None:
        """The state to offer for the latest loss, however many cells have run since, until that is undone."""
        if self._loss is None or not all(each in self.trail for each in self._loss):
            return None
        return self._step_at(self.trail[::-1].index(self._loss[1]), self._by_last_action())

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
        return f"`%undo{f' {ago}' if ago > 1 else ''}` returns to just before {self.trail[-ago].name}"

    def advice(self) -> str:
        """A sentence to end the report of a loss with. It may be empty."""
        if (found := self.nearest(1)) is None:
            return ""
        advice = f" {self._offer(found[0])}{f', {found[0]} cells back' if found[0] > 1 else ''}."
        if found[1].blank is None:
            advice += f" Once other cells have run, `%undo --to {found[1].id}` does."
        return advice

    def find(self, step_id: str) -> Step:
        """A derived step's id still holds once that state has been stored."""
        for step in (*self.steps, *self.on_the_way_back().values()):
            if step_id in (step.id, step.trail[-1].id):
                return step
        message = f"This kernel has no step {step_id[:100]!r}. %steps lists them."
        raise SandboxError(ErrorCode.STEP_NOT_FOUND, message)

    def return_to(self, step: Step, left: Step | None, *, is_redo: bool) -> list[Action]:
        """`left` holds the state that is given up. Gives the actions that are taken back.

        For a derived step it returns to the base, and the caller acts its cells again.
        """
        kept = set(step.trail)
        undone = [each for each in self.trail if each not in kept]
        self.trail, self.present = step.stored.trail, step.stored
        if is_redo:
            del self._ways_back[-1:]
        elif left is not None and left is not step:
            self._ways_back = [*self._ways_back[-_LONGEST_TRAIL:], left]
        return undone
