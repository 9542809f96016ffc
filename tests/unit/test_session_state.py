"""The session's table, under any order of events, and the page that shows it."""

from dataclasses import FrozenInstanceError
from functools import reduce
from typing import get_args

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.session.core import events
from cellwall.session.core.events import Move
from cellwall.session.core.state import TRANSITIONS, IllegalEvent, Phase, SessionState, next_state
from cellwall.session.records.lineage import CellRun, Lineage

SLEEP = object()  # The table never looks inside a manifest.


def an_error():
    return SandboxError(ErrorCode.SANDBOX_DIED, "It ended.", state_lost=True)


def after(*sent):
    return reduce(next_state, sent, SessionState())


def during(move, *sent):
    return (move, *sent, events.MoveEnded())


STARTED = during(Move.STARTING, events.Started({}))


def every_event(count, owed, owed_before_move):
    run = CellRun(count, f"cell-{count % 3}", "request", "x = 1")
    return [
        *Move,
        events.MoveEnded(),
        events.Started({}),
        events.Woke(),
        events.Restored(Lineage(count), {}, count),
        events.Emptied(),
        events.Slept(SLEEP, owed_before_move),
        events.Released(),
        events.Lost(an_error()),
        events.LossReported(owed or an_error()),
        events.LossReported(an_error()),
        events.LossUnheard(an_error()),
        events.CodeSent(run),
        events.CodeSent(None),
        events.Used(),
        events.CellNoted(CellRun(count, "magics", "request")),
        events.CountReached(count),
        events.FilesCounted(count),
        events.PreludeGiven("import os"),
        events.StopAsked(an_error()),
        events.Stopped(),
    ]


def allowed(state, candidates):
    for event in candidates:
        try:
            yield event, next_state(state, event)
        except IllegalEvent:
            continue


def weight(event, before, state):
    """Many events are allowed at any time, so a walk is steered to those that lead somewhere."""
    if isinstance(event, events.Stopped):
        return 1
    if state.phase is not before.phase or isinstance(event, events.CodeSent | events.MoveEnded):
        return 12
    return 5 if isinstance(event, Move) else 1


@seed(1)
@settings(max_examples=100, deadline=None, database=None)
@given(st.randoms(use_true_random=True))
def test_every_allowed_sequence_of_events_keeps_the_promises(random):
    state = SessionState()
    owed = owed_before_move = None  # The loss that the user has yet to hear of, by this test's own account.
    for _ in range(80):
        before = state
        options = list(allowed(before, every_event(random.randint(1, 50), owed, owed_before_move)))
        for event, state in options:
            check_step(before, event, state)
            # A loss is reported before any code runs without its variables.
            assert not (owed and isinstance(event, events.CodeSent))
        # No state is a dead end: a move can always be ended, and the session can always be stopped.
        assert (events.MoveEnded() if before.moves else Move.STOPPING) in [event for event, _ in options]
        [(event, state)] = random.choices(options, [weight(each, before, then) for each, then in options])
        match event:
            case events.Lost(error) | events.LossUnheard(error):
                owed = error
            case events.LossReported(error) if error is owed:
                owed = None
            case events.Restored() | events.Emptied():
                owed = None
            case events.Slept() if before.phase is Phase.EMPTY:
                owed = owed_before_move
            case Move.HIBERNATING:
                owed_before_move = owed
        assert state.loss is owed


def check_step(before, event, state):
    assert before.phase is not Phase.STOPPED or state.phase is Phase.STOPPED
    assert (state.sleep is not None) == (state.phase is Phase.ASLEEP)
    assert len(state.moves) < 2 or state.moves in [(Move.SAVING, Move.STARTING), (Move.SAVING, Move.WAKING)]
    assert state.cell_count >= before.cell_count and state.was_rewound >= before.was_rewound
    assert before.stop_cause is None or state.stop_cause is before.stop_cause
    # An interpreter arrives only in a move, which requests wait for.
    assert state.phase in (before.phase, Phase.EMPTY) or state.moves
    if isinstance(event, events.CodeSent | events.Used):
        # Otherwise hibernation would drop the interpreter unsaved.
        assert state.phase is Phase.AWAKE and state.used
    if before.used and not state.used:
        assert before.phase is Phase.EMPTY or isinstance(event, events.Emptied)
    if before.phase is Phase.ASLEEP and state.phase is Phase.EMPTY:
        assert state.loss is not None or isinstance(event, events.Emptied)
    if state.phase is Phase.EMPTY:
        assert state.lineage.count == 0
    if state.lineage.count < before.lineage.count and not isinstance(event, events.CodeSent):
        assert state.was_rewound


def test_every_event_has_a_row_and_is_tried():
    kinds = {*get_args(events.Event), *Move} - {Move}
    tried = {each if isinstance(each, Move) else type(each) for each in every_event(1, None, None)}
    assert set(TRANSITIONS) == kinds == tried


def test_a_loss_outlasts_a_new_interpreter_and_its_sleep():
    loss = an_error()
    slept = during(Move.HIBERNATING, events.Slept(SLEEP, loss))
    state = after(
        *STARTED, events.Lost(loss), *STARTED, events.Used(), *slept, *during(Move.WAKING, events.Woke())
    )
    with pytest.raises(IllegalEvent):
        next_state(state, events.CodeSent(None))
    assert reduce(next_state, [events.LossReported(loss), events.CodeSent(None)], state).loss is None


@pytest.mark.parametrize("earlier", [None, an_error()])
def test_a_death_just_after_the_snapshot_is_no_loss_and_hides_no_earlier_one(earlier):
    state = after(*STARTED, *during(Move.HIBERNATING, events.Lost(an_error()), events.Slept(SLEEP, earlier)))
    assert (state.phase, state.loss) == (Phase.ASLEEP, earlier)


def test_a_state_that_was_read_never_changes():
    state = after(*STARTED, events.CodeSent(CellRun(1, "a", "first", "x = 1")))
    later = next_state(state, events.CodeSent(CellRun(2, "a", "second", "x = 2")))
    assert (state.lineage.cells, later.lineage.cells) == ({"a": 1}, {"a": 2})
    with pytest.raises(FrozenInstanceError):
        state.used = False
