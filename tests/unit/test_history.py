"""Which step an undo goes to, which steps are dropped, and how often one is afforded."""

import pytest

from cellwall.model.errors import SandboxError
from cellwall.session.records.history import Action, History, Step
from cellwall.session.records.step_pace import Pace


def history_of(pattern):
    """A digit is a cell with that count, and `s` is a step, whose id is the count of the cell before it."""
    history = History()
    for letter in pattern:
        if letter == "s":
            history.add(Step(str(history.trail[-1].count), history.trail))
        else:
            history.act(Action("code", int(letter)))
    return history


def test_an_undo_goes_no_further_than_asked_and_says_what_there_is():
    history = history_of("1s2s345s")
    assert [history.before(count).id for count in (3, 4)] == ["2", "1"]
    with pytest.raises(SandboxError, match=r"before cell \[5\].*3 cells back: `%undo 3` .* cell \[3\]"):
        history.before(1)
    with pytest.raises(SandboxError, match=r"reach only 4 cells back"):
        history.before(5)


def test_a_state_that_was_undone_is_off_the_way_back_until_a_redo():
    history = history_of("1s2s3s")
    assert [each.count for each in history.return_to(history.before(2), history.present, is_redo=False)] == [
        2,
        3,
    ]
    history.act(Action("code", 4))
    assert {ago: step.id for ago, step in history.on_the_way_back().items()} == {1: "1"}
    assert [each.count for each in history.return_to(history.way_back, None, is_redo=True)] == [4]
    assert (history.before(1).id, history.way_back) == ("2", None)


def test_the_oldest_go_but_never_those_of_the_next_undo_and_redo():
    history = history_of("1s2s3s4s5s")
    assert [each.id for each in history.surplus(3, None)] == ["1", "2"]
    history.return_to(history.before(3), history.present, is_redo=False)
    assert [each.id for each in history.surplus(2, None)] == ["3", "4"]


@pytest.mark.parametrize("cost", [0.05, 2, 30])
def test_steps_cost_a_tenth_of_the_time_at_most_and_cheap_ones_are_never_put_off(cost):
    now = taken = 0
    pace = Pace(lambda: now)
    for now in range(20_000):  # noqa: B007
        if not pace.wait():
            pace.spend(cost, is_new_step=True)
            taken += 1
    assert taken == 20_000 if cost < 0.1 else 0.09 < taken * cost / 20_000 < 0.102
