"""Markdown. No two parsers agree on it, so whatever could hold a tag or a URL is rendered here."""

import re
from functools import cache
from html import escape
from typing import TYPE_CHECKING, Any

from cellwall.outputs.allowance import Allowance
from cellwall.outputs.markup import clean_html
from cellwall.outputs.mermaid import is_plain_diagram

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_inline import StateInline

# Tags, links, images, entities, diagrams, and JupyterLab's placeholders for math.
_ACTIVE = re.compile(r"<[A-Za-z/!?]|\][(:]|!\[|&#?\w++;|@@|(?i:mermaid)")
# JupyterLab pastes math, and a code fence's language, into attributes without escaping quotes.
_PASTED = re.compile(r"[$\\]|```|~~~")
_MATH = re.compile(
    r"\$\$[^$]{1,4000}+\$\$|\$[^$\n]{1,1000}+\$|\\begin\{([a-z]{1,20}\*?)\}.{0,4000}?\\end\{\1\}", re.DOTALL
)
_DIAGRAM = re.compile(r"^```mermaid\n([^`]*+)```$", re.MULTILINE)
_RULER = re.compile(r"[\s>|:-]+")
_PUNCTUATION = "\n\\`*_[]<>&!$|~-+#\r"


def is_inert(source: str) -> bool:
    """Whether any Markdown parser would make only formatted text of this."""
    return not _ACTIVE.search(source) and not ('"' in source and _PASTED.search(source))


def has_plain_diagrams(source: str, allowance: Allowance) -> bool:
    """Whether it is inert but for Mermaid diagrams, which are harmless as Markdown too. Raises TooComplex."""
    parts = _DIAGRAM.split(source)
    rest = "\n".join(parts[::2])
    is_plain = all(is_plain_diagram(each, allowance) for each in parts[1::2])
    return len(parts) > 1 and is_plain and is_inert(rest) and not _PASTED.search(rest)


def render_markdown(source: str, allowance: Allowance) -> str:
    """Sanitised HTML, with math left for MathJax. Raises TooComplex."""
    # The parser is pure Python, and its time goes on lines and punctuation.
    allowance.spend(steps=len(source) // 4)
    allowance.spend(steps=8 * sum(map(source.count, _PUNCTUATION)) + 40 * source.count("["))
    # Short table rows are padded to the width of the header.
    lines = source.splitlines()
    if rulers := [line.count("|") for line in lines if _RULER.fullmatch(line)]:
        allowance.spend(steps=max(rulers) * len(lines))
    parser = _parser()
    found: dict[str, Any] = {}
    tokens = parser.parse(source, found)
    # Each use of a reference repeats its definition.
    sizes = (len(link["href"]) + len(link["title"]) for link in found.get("references", {}).values())
    allowance.spend(characters=6 * max(sizes, default=0) * source.count("["))
    return clean_html(parser.renderer.render(tokens, parser.options, found), allowance)


def _keep_math(state: "StateInline", silent: bool) -> bool:
    found = _MATH.match(state.src, state.pos, state.posMax)
    if not found:
        return False
    if not silent:
        state.push("html_inline", "", 0).content = escape(found[0], quote=False)
    state.pos = found.end()
    return True


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    parser.inline.ruler.before("escape", "math", _keep_math)
    return parser
