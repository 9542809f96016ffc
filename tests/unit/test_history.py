"""Which step an undo goes to, which steps are dropped, and how often one is afforded."""

import pytest

from cellwall.model.errors import SandboxError
from cellwall.session.records.actions import Action, Recording, Step
from cellwall.session.records.history import History
from cellwall.session.records.step_pace import Pace


def history_of(pattern, most=20):
    """A digit is a cell with that count, and `s` is a step, whose id is the count of the cell before it.

    A `q` makes the cell before it a quick one, which may be run again.
    """
    history = History(most)
    for letter in pattern:
        if letter == "s":
            history.add(Step(str(history.trail[-1].count), history.trail))
        elif letter == "q":
            history.trail[-1].recording = Recording(None, 0.1, 0, {})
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
    assert [each.id for each in history_of("1s2s3s4s5s", 3).surplus(None)] == ["1", "2"]
    history = history_of("1s2s3s4s5s", 2)
    history.return_to(history.before(3), history.present, is_redo=False)
    assert [each.id for each in history.surplus(None)] == ["3", "4"]


def test_a_state_is_derived_only_through_quick_cells_and_keeps_its_base():
    history = history_of("1s2q3q45q6s7q8")
    way = {ago: [each.count for each in step.reruns] for ago, step in history.on_the_way_back().items()}
    assert way == {1: [7], 2: [], 5: [2, 3], 6: [2], 7: []}
    assert [each.id for each in history_of("1s2s3s4q5q6q7s", 2).surplus(None)] == ["1", "2"]


def test_the_state_before_a_loss_is_kept_through_a_second_loss_that_had_nothing_to_lose():
    history = history_of("1s2q3", 2)
    history.note_loss()
    history.add(Step("blank", history.trail, blank={}))
    history.act(Action("code", 4))
    history.note_loss()
    for count in (5, 6, 7):
        history.act(Action("code", count))
        history.add(Step(str(count), history.trail))
    assert (history.before_loss.trail[-1].count, history.before_loss.base.id) == (2, "1")
    assert [each.id for each in history.surplus(None)] == ["blank", "5"]


@pytest.mark.parametrize("cost", [0.05, 2, 30])
def test_steps_cost_a_tenth_of_the_time_at_most_and_cheap_ones_are_never_put_off(cost):
    now = taken = 0
    pace = Pace(lambda: now)
    for now in range(20_000):  # noqa: B007
        if not pace.wait():
            pace.spend(cost, is_new_step=True)
            taken += 1
    assert taken == 20_000 if cost < 0.1 else 0.09 < taken * cost / 20_000 < 0.102
