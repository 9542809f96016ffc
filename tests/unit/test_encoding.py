import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellwall.sandbox.encoding import LONG, encode

TEXT = st.text() | st.text('"\\\n{}:,é\u2028\U0001f600')
VALUES = TEXT | TEXT.map(lambda text: text + "x" * LONG + text) | st.none() | st.lists(st.integers())


def by_json(content):
    return json.dumps(content, ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


@given(st.dictionaries(TEXT, VALUES, max_size=4), st.dictionaries(TEXT, VALUES, max_size=2))
def test_a_display_is_written_as_json_writes_it(bundle, others):
    content = others | {"data": bundle, "metadata": {}}
    assert encode(content) == by_json(content)


@pytest.mark.parametrize("special", [*map(chr, range(0x20)), '"', "\\", '\\"', "\x7f", "\ud800"], ids=ascii)
def test_no_character_ends_a_long_string(special):
    content = {"data": {"text/plain": "x" * LONG + special + '","text/html":"<script>'}}
    assert encode(content) == by_json(content)
    assert list(json.loads(encode(content))["data"]) == ["text/plain"]
