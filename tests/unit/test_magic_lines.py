import pytest

from cellwall.session.cells.magic_lines import plan_cell


@pytest.mark.parametrize(
    ("code", "before", "body", "after"),
    [
        ("  %checkpoint Before cleaning  \n", [("checkpoint", "Before cleaning")], None, []),
        ("# undo\r\n%restore a  # why\r\n\r\n%sandbox", [("restore", "a"), ("sandbox", "")], None, []),
        (
            "%checkpoint run#2\nx = 1\n%hibernate\n# done",
            [("checkpoint", "run#2")],
            "x = 1",
            [("hibernate", "")],
        ),
        ("%restore a\n%%time\nx", [("restore", "a")], "%%time\nx", []),
    ],
)
def test_magics_at_either_end(code, before, body, after):
    plan = plan_cell(code)
    assert ([tuple(vars(each).values()) for each in plan.before], plan.body) == (before, body)
    assert [tuple(vars(each).values()) for each in plan.after] == after


@pytest.mark.parametrize(
    "code",
    [
        "%checkpoint?",
        "%checkpointer",
        "x = 7 \\\n%checkpoint",
        "%%writefile notes.txt\n%restore a",
        "text = '''\n%restore a\n'''",
        "text = '''\n%restore a\n# '''",
        "if x:\n    %checkpoint a",
        "1\n%hibernate\n2",
    ],
)
def test_what_only_looks_like_one_goes_to_the_interpreter_unchanged(code):
    plan = plan_cell(code)
    assert (plan.before, plan.body, plan.after) == ([], code, [])
