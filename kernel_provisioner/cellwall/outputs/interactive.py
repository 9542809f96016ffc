"""Outputs that need the sealed frame: charts, which are drawn from their data, and the guest's own script."""

import re
from contextlib import suppress
from dataclasses import replace
from typing import Any

from cellwall.outputs import frame, notes
from cellwall.outputs.allowance import Allowance, TooComplex
from cellwall.outputs.frame import Order
from cellwall.outputs.markup import clean_html
from cellwall.outputs.message import as_dict, as_int, as_text

_PAGE_HEIGHT, _SCRIPT_HEIGHT, _PLOTLY_HEIGHT = 400, 60, 450
_CHART_TYPE = re.compile(r"application/vnd\.(plotly|vega)(?:-?lite)?\.v\d{1,2}[+.]json")
_NEEDS_SCRIPT = re.compile(r"<script[\s>]", re.IGNORECASE)
_REMOTE_SOURCE = re.compile(r"""<(?:script|img|link)\s[^<>]{0,200}?(?:src|href)=["']?(?:https?:)?//""")
_PLAYERS_FONT = re.compile(r'<link rel="stylesheet"\s+href="[^"]*/font-awesome\.min\.css">')
_STATED_HEIGHT = re.compile(r"""(?<![\w-])height(?::\s?|=["']?)(\d{2,4})(?:px|["'\s>])""")
# A page states its size and its libraries near its start or its end, around any inlined bulk.
_EDGE = 20_000
_STEPS_FOR_A_STILL = 20_000


def chart_kind(mime: str) -> str | None:
    return found[1] if (found := _CHART_TYPE.fullmatch(mime)) else None


def needs_script(source: str) -> bool:
    return bool(_NEEDS_SCRIPT.search(source))


def chart(kind: str, spec: object, height: int, allowance: Allowance, picture: str = "") -> str | None:
    """None if the host lacks the library. Raises TooComplex."""
    if (library := allowance.libraries(kind)) is None:
        return None
    if kind == "plotly":
        height = as_int(as_dict(as_dict(spec).get("layout")).get("height")) or _PLOTLY_HEIGHT
    order = Order(kind, as_dict(spec), height=height or _PAGE_HEIGHT, library=library[0])
    return frame.framed(order, allowance, "" if allowance.page_helps else library[1], picture)


def page(source: str, least: int, still: str, allowance: Allowance) -> str:
    """`still` is sanitised HTML. Without one, the page is shown without its script. Raises TooComplex."""
    source = _PLAYERS_FONT.sub("", source[:200], 1) + source[200:]
    edges = source if len(source) <= 2 * _EDGE else source[:_EDGE] + source[-_EDGE:]
    allowance.spend(steps=len(edges) // 16)
    stated = max(map(int, _STATED_HEIGHT.findall(edges)), default=0)
    height = least or (stated + 24 if stated >= 100 else _PAGE_HEIGHT)
    still = (still or _still_of(source, allowance)) if frame.asks_first("page", allowance) else ""
    framed = frame.framed(Order("page", source, still, height, least), allowance)
    return framed + notes.as_html(notes.REMOTE) if _REMOTE_SOURCE.search(edges) else framed


def javascript(source: str, allowance: Allowance) -> str:
    """Raises TooComplex."""
    framed = frame.framed(Order("javascript", source, height=_SCRIPT_HEIGHT), allowance)
    return framed + notes.as_html(notes.SCRIPT_FRAMED)


def framed_again(markup: str, allowance: Allowance) -> str | None:
    """For what claims to be a frame of the host's, a new one of the same content. Raises TooComplex."""
    order: dict[str, Any] = frame.order_in(markup, allowance)
    match order.get("kind"), order.get("content"):
        case "page", str(source):
            still = _still_of(as_text(order.get("still")), allowance)
            return page(source, as_int(order.get("least")), still, allowance)
        case "javascript", str(source):
            return javascript(source, allowance)
        case "plotly" | "vega" as kind, spec:
            return chart(kind, spec, as_int(order.get("height")), allowance)
    return None


def _still_of(source: str, allowance: Allowance) -> str:
    """A page that is too much to sanitise has none, and can still be run."""
    given = min(allowance.steps // 2, _STEPS_FOR_A_STILL)
    share, still = replace(allowance, steps=given), ""
    with suppress(TooComplex):
        still = clean_html(source, share, script_note=None)
    allowance.spend(steps=given - share.steps)
    return still
