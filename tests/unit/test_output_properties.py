"""Seeded searches for input that makes the filter raise, or lets something active through."""

import pytest
from hypothesis import HealthCheck, given, seed, settings
from hypothesis import strategies as st

from fuzz import fuzz_filter as rules

searching = settings(max_examples=500, deadline=None, database=None, suppress_health_check=list(HealthCheck))

modes = st.sampled_from(["ask", "frame", "block"])
markup = st.lists(st.sampled_from(rules.FRAGMENTS) | st.text(max_size=2), min_size=3, max_size=30).map(
    "".join
)
keys = st.sampled_from(rules.KEYS)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(rules.WORDS) | markup,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=5),
    max_leaves=10,
)


@seed(1)
@searching
@given(markup, modes)
def test_no_markup_comes_out_active(text, scripts):
    rules.try_markup(text, scripts)


@seed(2)
@searching
@given(st.dictionaries(keys, values, max_size=6), modes)
def test_any_json_gives_passive_well_formed_messages(content, scripts):
    rules.try_content(content, scripts)


@pytest.mark.parametrize(
    "html",
    [
        "<script></script>",
        "<img src=//host/a>",
        "<b onclick=f()>",
        "<a href=javascript:f()>",
        "<p style='background:url(a)'>",
        "<style>body { color: red }</style>",
        "<style>.cellwall-0 ~ p { color: red }</style>",
        "<iframe></iframe>",
    ],
)
def test_the_rules_notice_active_html(html):
    with pytest.raises(AssertionError):
        rules.check_html(html, frames_allowed=False)
