"""One linear pass that makes HTML cheap to parse. Safety does not rest on it: nh3 runs afterwards.

An HTML parser takes quadratic time over deep nesting or many attributes, and it copies unclosed
formatting tags into every later block. So nh3 is given only known tags, balanced, and paid for.
"""

import re
from collections.abc import Set
from dataclasses import dataclass, field

from cellwall.outputs import css, media
from cellwall.outputs.allowance import Allowance, TooComplex
from cellwall.outputs.text import without_surrogates

MAX_DEPTH = 128
MAX_ATTRIBUTES = 64

_MARKUP = re.compile(r"<(?:(/?)([A-Za-z][^\s/>]*+)|!--|[!?/])")
_ATTRIBUTE = re.compile(r"""[\s/]*+(?:>|\Z|([^\s/>][^\s/>=]*+)(?:\s*+=\s*+("[^"]*+"|'[^']*+'|[^\s>]*+))?)""")
_SVG_EDGE = re.compile(r"<svg\b|</svg\s*+>", re.IGNORECASE)
_RAW_TEXT_END = {
    name: re.compile(rf"</{name}\s*+>", re.IGNORECASE)
    for name in ("script", "style", "title", "iframe", "template", "textarea")
}
_VOID = frozenset({"br", "col", "hr", "img", "input", "source"})
_FORMATTING = frozenset(
    {"a", "b", "big", "code", "em", "font", "i", "s", "small", "strike", "strong", "tt", "u"}
)
_DRAWING_ATTRIBUTES = frozenset({"class", "style", "width", "height"})
_TABLE_PARTS = frozenset({"thead", "tbody", "tfoot", "tr", "td", "th"})
_LOADERS = frozenset({"iframe", "frame", "object", "embed", "link"})
_ENDED_BY = {
    "p": {"p"},
    "li": {"p", "li"},
    "dt": {"p", "dt", "dd"},
    "dd": {"p", "dt", "dd"},
    "td": {"p", "td", "th"},
    "th": {"p", "td", "th"},
    "tr": {"p", "td", "th", "tr"},
}


@dataclass
class Outline:
    markup: str = ""
    stylesheets: list[str] = field(default_factory=list)
    had_script: bool = False
    had_loader: bool = False


def outline(source: str, tags: Set[str], allowance: Allowance) -> Outline:
    """Raises TooComplex."""
    allowance.spend(characters=len(source), steps=20)
    source = without_surrogates(source.replace("\0", ""))
    allowance.spend(steps=sum(map(source.count, '&<>"\r\\')) // 16)
    # For each of these characters, nh3's serialiser may scan all the text that follows.
    rescans = source.count("&") + (0 if source.isascii() else source.encode().count(0xC2))
    allowance.spend(steps=rescans * len(source) // 300_000)
    return _Reader(source, tags, allowance).read()


class _Reader:
    def __init__(self, source: str, tags: Set[str], allowance: Allowance) -> None:
        self._source = source
        self._tags = tags
        self._allowance = allowance
        self._position = 0
        self._parts: list[str] = []
        # Each open tag, with the size of all the formatting tags that are open inside and around it.
        self._open: list[tuple[str, int]] = []
        self._in_tables = 0
        self._result = Outline()

    def read(self) -> Outline:
        while found := _MARKUP.search(self._source, self._position):
            self._allowance.spend(steps=1, characters=self._formatting_size())
            self._text(found.start())
            self._position = found.end()
            if found[2] is None:
                self._skip_past("-->" if found[0] == "<!--" else ">")
                continue
            name, attributes = found[2].lower(), self._attributes()
            if found[1]:
                self._close(name)
            elif name == "svg":
                self._drawing(found.start(), attributes)
            else:
                self._element(name, attributes)
        self._text(len(self._source))
        self._close_down_to(0)
        self._result.markup = "".join(self._parts)
        return self._result

    def _formatting_size(self) -> int:
        return self._open[-1][1] if self._open else 0

    def _text(self, end: int) -> None:
        self._parts.append(self._source[self._position : end].replace("<", "&lt;"))

    def _skip_past(self, marker: str) -> None:
        end = self._source.find(marker, self._position)
        self._position = len(self._source) if end < 0 else end + len(marker)

    def _attributes(self) -> dict[str, str]:
        attributes: dict[str, str] = {}
        for _ in range(MAX_ATTRIBUTES):
            found = _ATTRIBUTE.match(self._source, self._position)
            assert found, "the pattern matches any text"
            self._position = found.end()
            if found[1] is None:
                return attributes
            self._allowance.spend(steps=1)
            value = found[2] or ""
            attributes.setdefault(found[1].lower(), value[1:-1] if value.startswith(("'", '"')) else value)
        raise TooComplex

    def _element(self, name: str, attributes: dict[str, str]) -> None:
        if name == "script" or any(key.startswith("on") for key in attributes):
            self._result.had_script = True
        if name in _LOADERS:
            self._result.had_loader = True
        if name in _RAW_TEXT_END:
            end = _RAW_TEXT_END[name].search(self._source, self._position)
            if name == "style" and end:
                self._result.stylesheets.append(self._source[self._position : end.start()])
            self._position = end.end() if end else len(self._source)
        elif name in self._tags and (name != "input" or attributes.get("type") in ("checkbox", "radio")):
            self._start(name, attributes)

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        while self._open and self._open[-1][0] in _ENDED_BY.get(name, ()):
            self._close_down_to(len(self._open) - 1)
        if self._in_tables or name == "table":
            # Anything misplaced in a table is moved before it, by a search through its siblings.
            self._in_tables += name == "table" or name not in _TABLE_PARTS
            self._allowance.spend(steps=self._in_tables // 5000)
        tag = f"<{name}"
        for key, value in attributes.items():
            if key in ("style", "class"):
                css.charge(value, self._allowance)
            if key.isalpha():
                tag += ' {}="{}"'.format(key, value.replace('"', "&quot;"))
        self._parts.append(tag + ">")
        if name not in _VOID:
            if len(self._open) >= MAX_DEPTH:
                raise TooComplex
            # Every copy of a formatting tag costs a node, and has its attributes checked again.
            size = 200 + len(tag) * (20 if "style" in attributes else 2) if name in _FORMATTING else 0
            self._open.append((name, self._formatting_size() + size))

    def _close(self, name: str) -> None:
        for depth in reversed(range(len(self._open))):
            if self._open[depth][0] == name:
                self._close_down_to(depth)
                return
        self._allowance.spend(steps=len(self._open) // 16)

    def _close_down_to(self, depth: int) -> None:
        while len(self._open) > depth:
            self._parts.append(f"</{self._open.pop()[0]}>")

    def _drawing(self, start: int, attributes: dict[str, str]) -> None:
        """Inline SVG becomes an image, which spares the sanitiser a second markup language."""
        depth, end = 0, len(self._source)
        for edge in _SVG_EDGE.finditer(self._source, start):
            self._allowance.spend(steps=1)
            depth += -1 if edge[0][1] == "/" else 1
            if depth == 0:
                end = edge.end()
                break
        self._position = max(end, self._position)
        if "img" in self._tags:
            kept = {key: value for key, value in attributes.items() if key in _DRAWING_ATTRIBUTES}
            self._start("img", {"src": media.svg_url(self._source[start:end].encode()), **kept})
