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
    from markdown_it.token import Token

# However it is parsed, it leads to the web.
_PLAIN_URL = r"https?://[\w.~:/?#=&%+,-]{1,2000}+"
# Tags, other links, images, entities, diagrams, and JupyterLab's placeholders for math.
_ACTIVE = re.compile(rf"<[A-Za-z/!?]|\](?::|\((?!{_PLAIN_URL}\)))|!\[|&#?\w++;|@@|(?i:mermaid)", re.ASCII)
# JupyterLab pastes math, and a code fence's language, into attributes without escaping quotes.
_PASTED = re.compile(r"[$\\]|```|~~~")
_QUOTED_FENCE = re.compile(r'(?:```|~~~)[^\n"]{0,200}+(?!\n|\Z)')
_TASK = re.compile(r"(<li>\s?(?:<p>)?)\[([ xX])\] ")
_BARE_LINK = re.compile(r"https?://[\w.~:/?#=&%+,@-]{0,2000}[\w/]", re.ASCII)
_MATH = re.compile(
    r"\$\$[^$]{1,4000}+\$\$|\$[^$\n]{1,1000}+\$|\\begin\{([a-z]{1,20}\*?)\}.{0,4000}?\\end\{\1\}", re.DOTALL
)
_DIAGRAM = re.compile(r"^```mermaid\n([^`]*+)```$", re.MULTILINE)
_RULER = re.compile(r"[\s>|:-]+")
_PUNCTUATION = "\n\\`*_[]<>&!$|~-+#\r"


def is_inert(source: str) -> bool:
    """Whether any Markdown parser would make only formatted text of this."""
    may_break_out = '"' in source and ("$" in source or "\\" in source or _QUOTED_FENCE.search(source))
    return not (_ACTIVE.search(source) or may_break_out)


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
    for inline in (each.children for each in tokens if each.children):
        _link_addresses(inline)
    markup = parser.renderer.render(tokens, parser.options, found)
    boxed = _TASK.sub(
        lambda task: f'{task[1]}<input type="checkbox" disabled{" checked" * (task[2] != " ")}> ', markup
    )
    return clean_html(boxed, allowance)


def _link_addresses(tokens: "list[Token]") -> None:
    depth = 0
    for token in tokens:
        depth += token.type == "link_open" or token.content[:3].lower() == "<a "
        depth -= token.type == "link_close" or token.content.lower() == "</a>"
        if token.type == "text" and depth <= 0 and _BARE_LINK.search(token.content):
            parts = _BARE_LINK.split(token.content), [*_BARE_LINK.findall(token.content), ""]
            pairs = ((escape(text, False), escape(url)) for text, url in zip(*parts, strict=True))
            token.content = "".join(text + (url and f'<a href="{url}">{url}</a>') for text, url in pairs)
            token.type = "html_inline"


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
