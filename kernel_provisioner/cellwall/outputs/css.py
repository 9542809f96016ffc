"""A small subset of CSS, which can fetch nothing and select nothing outside its own output.

The input is split naively and each piece must then match a strict grammar with no escapes, comments
or unbalanced brackets. Output is built from matching pieces alone, so where a browser would have
split the input differently, styling is lost but nothing gets through.
"""

import re

from cellwall.outputs.allowance import Allowance

MAX_PIECE = 2000

# fmt: off
_FUNCTIONS = frozenset({
    "", "calc", "clamp", "max", "min", "var", "fit-content", "minmax", "repeat", "counter", "rect", "inset",
    "rgb", "rgba", "hsl", "hsla", "hwb", "lab", "lch", "oklab", "oklch", "color-mix", "light-dark",
    "linear-gradient", "radial-gradient", "conic-gradient", "repeating-linear-gradient",
    "rotate", "scale", "scalex", "scaley", "translate", "translatex", "translatey", "cubic-bezier",
})
# fmt: on
_STRING = r""""[^"'\\<>;{}()\[\]\x00-\x1f]*+"|'[^"'\\<>;{}()\[\]\x00-\x1f]*+'"""
_VALUE = re.compile(rf"(?:[\w \t\r\n#%.,()+*/!-]|{_STRING})*+")
_CALL = re.compile(r"(?<![\w-])([\w-]*+)\(")
_PROPERTY = re.compile(r"-{0,2}[A-Za-z][\w-]*")
_ATTRIBUTE_TEST = r"""\[[\w-]++(?:[~|^$*]?=(?:[\w-]++|"[\w -]*+"|'[\w -]*+'))?\]"""
_SELECTOR = re.compile(rf"(?![>+~])(?:[\w \t\r\n#.:*>+~()-]|{_ATTRIBUTE_TEST})++")
_MEDIA = re.compile(r"@media[\w \t\r\n:,.()-]{1,200}")
_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)", re.DOTALL)
_BRACE = re.compile(r"([{}])")
_URL = re.compile(r"""url\((?!["']?(?:data:|#))""")
_ID = re.compile(r"#([\w-]+)")


def own_id(name: str) -> str:
    """Keep an element from shadowing one of the page's, or from becoming a global that script reads."""
    return name if name.startswith("T_") else f"cw-{name}"  # pandas Styler's ids are public


def names_url(text: str) -> bool:
    """Only decides whether a note is due."""
    return bool(_URL.search(text))


def is_safe_value(value: str) -> bool:
    if len(value) > MAX_PIECE or not _VALUE.fullmatch(value) or "/*" in value:
        return False
    return _is_balanced(value) and all(name.lower() in _FUNCTIONS for name in _CALL.findall(value))


def clean_declarations(text: str) -> str:
    kept = []
    for declaration in _COMMENT.sub(" ", text).split(";"):
        name, _, value = declaration.partition(":")
        name, value = name.strip(), value.strip()
        if value and _PROPERTY.fullmatch(name) and is_safe_value(value):
            kept.append(f"{name}: {value}")
    return "; ".join(kept)


def charge(text: str, allowance: Allowance) -> None:
    allowance.spend(steps=len(text) // 64 + sum(map(text.count, "{};,(#")))


def clean_stylesheet(text: str, scope: str) -> str:
    """Keep plain rules, also inside `@media`, and confine them to the element of class `scope`."""
    rules = []
    preludes: list[str] = []
    pieces = _BRACE.split(_COMMENT.sub(" ", text))
    for before, brace in zip(pieces[::2], pieces[1::2], strict=False):
        if brace == "{":
            preludes.append(before.rpartition(";")[2].strip())
        elif preludes:
            prelude = preludes.pop()
            if not preludes:
                rules.append(_rule(prelude, before, scope))
            elif len(preludes) == 1 and _MEDIA.fullmatch(preludes[0]) and _is_balanced(preludes[0]):
                rule = _rule(prelude, before, scope)
                rules.append(rule and f"{preludes[0]} {{ {rule} }}")
    return "\n".join(filter(None, rules))


def _rule(prelude: str, body: str, scope: str) -> str:
    selectors = [
        _scoped(selector, scope)
        for selector in map(str.strip, prelude.split(","))
        if len(selector) <= MAX_PIECE and _SELECTOR.fullmatch(selector) and _is_balanced(selector)
    ]
    declarations = clean_declarations(body)
    return f"{', '.join(selectors)} {{ {declarations} }}" if selectors and declarations else ""


def _scoped(selector: str, scope: str) -> str:
    if selector in (":root", "html", "body"):
        return f".{scope}"
    return f".{scope} " + _ID.sub(lambda found: "#" + own_id(found[1]), selector)


def _is_balanced(text: str) -> bool:
    depth = 0
    for bracket in re.findall(r"[()]", text):
        depth += 1 if bracket == "(" else -1
        if depth < 0:
            return False
    return depth == 0
