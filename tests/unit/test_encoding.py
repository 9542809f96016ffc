import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellwall.sandbox.encoding import encode
from cellwall_guest.kernel.packing import pack
from cellwall_guest.protocol.long_text import LONG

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


@pytest.mark.parametrize(
    ("more", "expected"),
    [({"a": "\udc80"}, {"a": "\ufffd"}), ({1: {(2, 3): b"x"}}, {"1": {"(2, 3)": "eA=="}}), ({"a": {1: 2}}, {"a": {"1": 2}})],
)  # fmt: skip
def test_the_kernel_writes_what_is_not_quite_json_beside_a_long_string(more, expected):
    written = json.loads(pack({"data": {"text/plain": '"' * LONG + "\udc80", **more}}))
    assert written == {"data": {"text/plain": '"' * LONG + "\ufffd", **expected}}
