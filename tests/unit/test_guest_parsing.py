import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellwall.sandbox.guest_json import MAX_DEPTH, MAX_VALUES, parse_message, parse_object
from cellwall.workspace.carried.report import parse_report
from cellwall.workspace.rules.kinds import why_unusable
from cellwall_guest.protocol.calls import ChangeReport
from cellwall_guest.protocol.shapes import checked

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.dictionaries(st.sampled_from(["msg_id", "msg_type", "entries", "more"]), inner)
    ),
)


@given(st.lists(st.binary() | values.map(lambda value: json.dumps(value).encode()), max_size=5))
def test_any_message_is_parsed_to_strict_json_or_refused(parts):
    with suppress(ValueError):
        message = parse_message(parts)
        assert all(isinstance(value, str) for value in message.parent.values())
        content = parse_object(message.content)
        assert "NaN" not in json.dumps(content) or "NaN" in message.content.decode()
        assert json.loads(json.dumps(content), parse_constant=pytest.fail) == content


def test_depth_and_number_of_values_are_bounded():
    def nested(depth):
        return b'{"a":' * (depth - 1) + b"{}" + b"}" * (depth - 1)

    assert parse_object(nested(MAX_DEPTH))
    for data in (nested(MAX_DEPTH + 1), nested(100_000)):
        with pytest.raises(ValueError, match="nested"):
            parse_object(data)
    with pytest.raises(ValueError, match="values"):
        parse_object(b'{"a":[' + b"[]," * MAX_VALUES + b"1]}")
    assert len(parse_object(b'{"text":"' + b'[,\\"' * MAX_VALUES + b'"}')["text"]) == 3 * MAX_VALUES


@given(values)
def test_any_report_of_changes_is_typed_or_refused(report):
    with suppress(ValueError):
        changes, more = parse_report(checked(report, ChangeReport))
        assert more >= 0 and all(isinstance(each.path, str) for each in changes)


@pytest.mark.parametrize(
    "path",
    ["../x", "a/../../x", "/etc/passwd", "", "a//b", "./a", "a\0", "a\nb", "\udcff", "a\u202etxt", "x" * 256],
)
def test_paths_that_a_guest_may_not_report(path):
    assert why_unusable(path)
    assert why_unusable("a/résumé 1..csv") is None
