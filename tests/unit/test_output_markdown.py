"""Markdown with links, and a style that has nothing to apply to."""

import pytest

from cellwall.outputs.allowance import Allowance
from cellwall.outputs.bundle import HTML, clean_bundle

MARKDOWN = "text/markdown"


def shown(mime, text):
    return clean_bundle({"data": {mime: text}}, Allowance("ask"))["data"]


def test_a_plain_web_link_leaves_markdown_to_the_page():
    text = '[a](https://example.com/a?b=1#c)\n```python\nprint("a")\n```'
    assert shown(MARKDOWN, text) == {MARKDOWN: text}


@pytest.mark.parametrize(
    "text",
    [
        "![a](https://example.com/a)",
        "[a](javascript:go)",
        '[a](https://example.com/"b)',
        "[a](https://example.com/$a$)",
        "[a]: https://example.com",
        '```a"b\n```',
    ],
)
def test_anything_else_is_rendered_on_the_host(text):
    assert MARKDOWN not in shown(MARKDOWN, text)


def test_the_host_keeps_task_lists_and_bare_links():
    markup = shown(
        MARKDOWN, "<b>x</b>\n\n- [x] see https://example.com/a?b&c, 1 < 2\n- [ ] [https://d.example](e.md)"
    )[HTML]
    assert (markup.count("<input"), markup.count("checked"), markup.count("<a ")) == (2, 1, 2)
    assert 'href="https://example.com/a?b&amp;c"' in markup and "1 &lt; 2" in markup


def test_a_style_by_itself_says_that_it_does_nothing():
    assert "only inside its own output" in shown(HTML, "<style>.big { color: red }</style>")[HTML]
    assert "Cellwall:" not in shown(HTML, "<style>b { color: red }</style><b>a</b>")[HTML]
