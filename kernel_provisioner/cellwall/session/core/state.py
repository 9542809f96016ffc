"""A session's state, and the one table that says how it may change. No I/O.

A session outlives its sandboxes. Its phase says where the interpreter is:

    EMPTY    nowhere; the next request that needs one starts it from the template
    AWAKE    in a running sandbox
    ASLEEP   in the store; the next request that needs it wakes it
    STOPPED  nowhere, for good

Going from one phase to another takes time, and is done in a move. Moves take turns, except that saving
first starts or wakes the sandbox if there is none. Only an ending needs no move, since a sandbox can die
at any moment. An ending that the user did not ask for leaves an unreported loss. The loss stays through
every phase, and no cell's code is sent until a cell has reported it or a restore has made it moot.

An event that the table does not allow is a fault in Cellwall, and raises `IllegalEvent`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import assert_never

from cellwall.model.errors import SandboxError
from cellwall.session.core import events
from cellwall.session.core.events import Event, Move
from cellwall.session.records.lineage import Lineage
from cellwall.store.checkpoints.manifests import CheckpointManifest


class Phase(Enum):
    EMPTY = auto()
    AWAKE = auto()
    ASLEEP = auto()
    STOPPED = auto()


@dataclass(frozen=True)
class SessionState:
    phase: Phase = Phase.EMPTY
    moves: tuple[Move, ...] = ()  # Those under way, outermost first.
    sleep: CheckpointManifest | None = None  # Where the interpreter is stored while it is asleep.
    loss: SandboxError | None = None  # A loss of variables that no cell has reported yet.
    is_lost: bool = False  # Whether the latest interpreter was lost, and none has taken its place.
    stop_cause: SandboxError | None = None
    used: bool = False  # Whether the latest interpreter got anything that the template lacks.
    was_rewound: bool = False  # Whether cells have run that the present state does not come from.
    lineage: Lineage = field(default_factory=Lineage)
    all_runs: Lineage = field(default_factory=Lineage)  # As if nothing had been lost or taken back.
    cell_count: int = 0
    files_used: int = 0
    guest_limits: Mapping[str, int] = field(default_factory=dict)  # Set inside the guest at its start.
    prelude: str | None = None  # A client's set-up code, which every new interpreter runs.

    @property
    def move(self) -> Move | None:
        return self.moves[-1] if self.moves else None

    @property
    def status(self) -> str:
        """The control API's word for this state. It tells idle from busy by other means."""
        if self.phase is Phase.AWAKE:
            return "idle"
        return "stopped" if self.phase is Phase.STOPPED or self.loss or self.is_lost else "hibernated"


class IllegalEvent(RuntimeError):
    """The table does not allow this event in this state."""


Condition = Callable[[SessionState], bool]


@dataclass(frozen=True)
class Rule:
    phases: tuple[Phase, ...]  # Those in which the event may happen.
    next_phase: Phase | None = None  # None leaves the phase as it is.
    only: Condition | None = None


def _during(*moves: Move | None) -> Condition:
    """None is the time between moves."""
    return lambda state: state.move in moves


def _has_no_loss(state: SessionState) -> bool:
    return state.loss is None


EMPTY, AWAKE, ASLEEP, STOPPED = ANY = tuple(Phase)
_AT_REST, _AT_REST_OR_SAVING, _MOVING = _during(None), _during(None, Move.SAVING), _during(*Move)

TRANSITIONS: Mapping[type | Move, Rule] = {
    Move.STARTING: Rule((EMPTY,), None, _AT_REST_OR_SAVING),
    Move.WAKING: Rule((ASLEEP,), None, _AT_REST_OR_SAVING),
    Move.HIBERNATING: Rule((AWAKE,), None, _AT_REST),
    Move.SAVING: Rule(ANY, None, _AT_REST),
    Move.RESTORING: Rule(ANY, None, _AT_REST),
    Move.STOPPING: Rule(ANY, None, _AT_REST),
    events.MoveEnded: Rule(ANY, None, _MOVING),
    events.Started: Rule((EMPTY,), AWAKE, _during(Move.STARTING)),
    events.Woke: Rule((ASLEEP,), AWAKE, _during(Move.WAKING)),
    events.Restored: Rule((EMPTY, AWAKE, ASLEEP), AWAKE, _during(Move.RESTORING)),
    events.Emptied: Rule((EMPTY, AWAKE, ASLEEP), EMPTY, _during(Move.RESTORING)),
    # From EMPTY if the sandbox died just after its snapshot was taken, in which case nothing was lost.
    events.Slept: Rule((EMPTY, AWAKE), ASLEEP, _during(Move.HIBERNATING)),
    # These two happen in EMPTY if the sandbox died while it was being ended on purpose.
    events.Released: Rule((EMPTY, AWAKE), EMPTY),
    events.Lost: Rule((EMPTY, AWAKE, ASLEEP), EMPTY),
    events.Stopped: Rule(ANY, STOPPED, _during(Move.STOPPING)),
    events.CodeSent: Rule((AWAKE,), None, _has_no_loss),
    events.Used: Rule((AWAKE,)),
    events.LossReported: Rule(ANY),
    events.LossUnheard: Rule(ANY),
    events.CellNoted: Rule(ANY),
    events.CountReached: Rule(ANY),
    events.FilesCounted: Rule(ANY),
    events.PreludeGiven: Rule(ANY),
    events.StopAsked: Rule(ANY),
}


def next_state(state: SessionState, event: Event) -> SessionState:
    kind = event if isinstance(event, Move) else type(event)
    rule = TRANSITIONS[kind]
    if state.phase not in rule.phases or not (rule.only is None or rule.only(state)):
        # The event's fields stay out of the message, since they may hold a cell's text.
        raise IllegalEvent(f"{kind} cannot happen in {state.phase} with the moves {state.moves}")
    state = _with_facts_of(event, state)
    return state if rule.next_phase is None else replace(state, phase=rule.next_phase)


def _with_facts_of(event: Event, state: SessionState) -> SessionState:
    """All that an event changes besides the phase. Those of an ordinary cell come first."""
    match event:
        case events.CodeSent(run):
            return replace(state, used=True, lineage=state.lineage.after(run) if run else state.lineage)
        case events.CountReached(count):
            return replace(state, cell_count=count) if count > state.cell_count else state
        case events.CellNoted(run, is_rerun):
            all_runs = state.all_runs if is_rerun else state.all_runs.after(run)
            return replace(state, lineage=state.lineage.after(run), all_runs=all_runs)
        case events.Used():
            return replace(state, used=True)
        case Move():
            return replace(state, moves=(*state.moves, event))
        case events.MoveEnded():
            return replace(state, moves=state.moves[:-1])
        case events.Started(guest_limits):
            return replace(state, used=False, is_lost=False, guest_limits=guest_limits)
        case events.Woke() | events.Stopped():
            return replace(state, sleep=None)
        case events.Restored(lineage, guest_limits, cell_count):
            return replace(
                state,
                sleep=None,
                loss=None,
                is_lost=False,
                used=True,
                was_rewound=True,
                lineage=lineage,
                guest_limits=guest_limits,
                cell_count=max(state.cell_count, cell_count),
            )
        case events.Slept(sleep, earlier_loss):
            return replace(
                state, sleep=sleep, loss=earlier_loss if state.phase is EMPTY else state.loss, is_lost=False
            )
        case events.Released():
            return _without_interpreter(state)
        case events.Emptied():
            return replace(
                _without_interpreter(state), loss=None, is_lost=False, used=False, was_rewound=True
            )
        case events.Lost(error):
            return replace(_without_interpreter(state), loss=error, is_lost=True)
        case events.LossReported(error):
            return replace(state, loss=None) if error is state.loss else state
        case events.LossUnheard(error):
            return replace(state, loss=error)
        case events.FilesCounted(count):
            return replace(state, files_used=count)
        case events.PreludeGiven(code):
            return replace(state, prelude=code)
        case events.StopAsked(error):
            return replace(state, stop_cause=state.stop_cause or error)
    assert_never(event)


def _without_interpreter(state: SessionState) -> SessionState:
    was_rewound = state.was_rewound or state.lineage.count > 0
    return replace(state, sleep=None, lineage=Lineage(), was_rewound=was_rewound)
