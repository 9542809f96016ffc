"""The phases of a supervisor's sandbox, and the moves between them.

Clients see AWAKE as idle or busy. EMPTY is a kernel whose interpreter was lost, or ended unused: like
a hibernated one it has no sandbox, and the next request that needs one starts it from the template.
"""

from enum import Enum, auto


class Phase(Enum):
    AWAKE = auto()
    HIBERNATED = auto()
    EMPTY = auto()
    STOPPED = auto()


class Event(Enum):
    STARTED = auto()  # From the template, a checkpoint, or its own sleep.
    SAVED = auto()
    LOST = auto()
    STOPPED = auto()


_MOVES = {
    (Phase.AWAKE, Event.STARTED): Phase.AWAKE,
    (Phase.AWAKE, Event.SAVED): Phase.HIBERNATED,
    (Phase.AWAKE, Event.LOST): Phase.EMPTY,
    (Phase.HIBERNATED, Event.STARTED): Phase.AWAKE,
    (Phase.HIBERNATED, Event.LOST): Phase.EMPTY,
    (Phase.EMPTY, Event.STARTED): Phase.AWAKE,
    # It died after the snapshot was taken, so nothing was lost after all.
    (Phase.EMPTY, Event.SAVED): Phase.HIBERNATED,
}


def next_phase(phase: Phase, event: Event) -> Phase:
    return Phase.STOPPED if event is Event.STOPPED else _MOVES[phase, event]
