"""The sealed frame, where charts are drawn and script runs.

It is two frames. Both are sandboxed without `allow-same-origin`, so neither reaches Jupyter's page or
cookies. The outer one, the shell, runs only the host's script, and asks before it opens the inner one, the
room. A policy cannot stop the room from navigating itself, but its parent's can.

Their scripts are compiled from labextension/frames.
"""

import json
import re
from dataclasses import dataclass
from functools import cache
from html import unescape
from importlib import resources
from typing import Any

from cellwall.outputs.allowance import Allowance
from cellwall.outputs.message import as_dict

LEAST_HEIGHT, MOST_HEIGHT = 40, 2000
QUESTION_HEIGHT = 36

# By kind of output, its scripts in the room.
_SCRIPTS = {
    "page": (),
    "javascript": ("javascript",),
    "anywidget": ("anywidget",),
    "plotly": ("guard", "plotly"),
    "vega": ("vega_worker", "vega"),
    "matplotlib": ("matplotlib",),
}
_GUESTS_SCRIPT = ("page", "javascript", "anywidget")

_POLICY = (
    "default-src 'none'; script-src {}; worker-src blob:; style-src 'unsafe-inline'; img-src data: blob:; "
    "font-src data:; media-src data: blob:; form-action 'none'; base-uri 'none'"
)
_ANY_SCRIPT = "'unsafe-inline' 'unsafe-eval' blob:"
# The shell puts a random number in. Vega and plotly's WebGL traces compile code of their own.
_HOSTS_SCRIPT = "'nonce-NONCE' 'unsafe-eval'"
_STYLE = (
    ":root{color-scheme:light dark}[hidden]{display:none!important}"
    "body{margin:0;display:flow-root;position:relative;color:var(--jp-content-font-color1,CanvasText);"
    "font:var(--jp-ui-font-size1,13px) var(--jp-ui-font-family,system-ui,sans-serif)}"
    ".note{font-size:12px;line-height:1.6;color:var(--jp-ui-font-color2,GrayText)}"
    ".bar{display:flex;flex-wrap:wrap;gap:4px 8px;align-items:center;padding:4px 0}"
    ".bar button{font:inherit;color:inherit;padding:3px 10px;border-radius:2px;cursor:pointer;"
    "border:1px solid var(--jp-border-color1,GrayText);background:var(--jp-layout-color2,ButtonFace)}"
    "#once,.bar [aria-pressed=true]{background:var(--jp-brand-color1,#1976d2);color:#fff}"
)
# matplotlib's player takes its buttons' icons from a font on a CDN.
_ICONS = {
    "minus": "−", "fast-backward": "|◀◀", "step-backward": "|◀", "play": "▶", "play.fa-flip-horizontal": "◀",
    "pause": "❚❚", "step-forward": "▶|", "fast-forward": "▶▶|", "plus": "+",
}  # fmt: skip
_PLAYER_STYLE = ".anim-buttons .fa{font-style:normal;font-size:10px;white-space:nowrap}" + "".join(
    f".anim-buttons .fa-{name}:before{{content:'{text}\ufe0e'}}" for name, text in _ICONS.items()
)
# For plotly's FigureWidget in its default look. A change of its layout would reach the kernel's figure.
_DARK_STYLE = (
    "[data-theme=dark] .js-plotly-plot:has(.bg[style*='229, 236, 246']){"
    ".main-svg[style*='background: white']{background:none!important}"
    ".bg[style*='229, 236, 246']{fill:#252a33!important}.legend .bg{fill:none!important}"
    "text[style*='42, 63, 95']{fill:#e0e0e0!important}"
    ".crisp[style*='255, 255, 255']{stroke:#444b57!important}}"
)
_SHELL_STYLE = (
    "html{height:100%}iframe{position:fixed;border:0;width:100%;height:100%}#waiting{display:flow-root}"
    "#still{max-height:600px;overflow:auto}#still img{max-width:100%}"
)
_CHART_STYLE = (
    "#chart canvas[role]{display:block}.tooltip{position:fixed;pointer-events:none;font-size:11px;"
    "background:var(--jp-layout-color1,Canvas);box-shadow:0 0 3px gray;white-space:nowrap}"
    ".save{position:absolute;top:0;right:0;opacity:0}#chart:hover .save,.save:focus-within{opacity:1}"
    ".tooltip:empty{display:none}.tooltip th{text-align:right;font-weight:400;opacity:.7}"
)
_QUESTION = (
    "<div id=waiting><div id=question class=bar hidden>"
    "<button id=once disabled>Run interactive output</button>"
    "<button id=always disabled hidden>Always for this kernel</button>"
    "<span class=note>Its script cannot reach Jupyter or your files, but could leak what the cell knew "
    "to the network.</span></div><div id=said class=note></div><div id=still></div></div>"
)
# A page that does not trust the notebook removes the frame, and shows this.
_UNTRUSTED = "Cellwall: trust this notebook, or run this cell again, to see its interactive output."
_START = '<div class="cellwall-frame"'
_OVER = 'style="position:absolute;top:0;left:0;max-width:100%;background:#fff"'
_NO_LIBRARY = '&lt;script type=application/json id=library&gt;""'
_ORDER_START, _ORDER_END = "&lt;script type=application/json id=order&gt;", "&lt;/script&gt;"


@dataclass(frozen=True)
class Order:
    """What a frame is to show."""

    kind: str
    content: Any = None
    still: str = ""  # Sanitised HTML, for as long as it waits.
    height: int = 0  # A guess, for a page that cannot hear the frame's own measure.
    least: int = 0
    library: str = ""


def asks_first(kind: str, allowance: Allowance) -> bool:
    return kind in _GUESTS_SCRIPT and allowance.scripts != "frame"


def shell(order: Order, allowance: Allowance, packed: str = "") -> str:
    """The outer frame's document. `packed` is the library, unless the page supplies it. Raises TooComplex."""
    told = _json({**vars(order), "asks": asks_first(order.kind, allowance)})
    # Escaping makes these characters five times as long.
    allowance.spend(characters=len(told) + len(packed) + 4 * sum(map(told.count, "&'>")), steps=200)
    parts = {"order": told, "library": f'"{packed}"', "room": _room(order.kind)}
    stored = "".join(
        f"<script type=application/json id={name}>{text}</script>" for name, text in parts.items()
    )
    return (
        f"{_head(_ANY_SCRIPT, _SHELL_STYLE)}{_QUESTION}{stored}<script>{_script('theme', 'shell')}</script>"
    )


def framed(order: Order, allowance: Allowance, packed: str = "", picture: str = "") -> str:
    """As HTML for a cell's output. `picture` is an `img`, for where it cannot draw. Raises TooComplex."""
    document = shell(order, allowance, packed)
    document = document.replace("&", "&amp;").replace("'", "&#39;").replace("<", "&lt;").replace(">", "&gt;")
    # With its library, the frame pushes the picture out of view. Without, the picture lies over it.
    picture = picture if packed else picture.replace("<img", f"<img {_OVER}", 1)
    height = order.height + (QUESTION_HEIGHT if asks_first(order.kind, allowance) else 0)
    height = min(max(height, LEAST_HEIGHT), MOST_HEIGHT)
    return (
        f'{_START} style="height:{height}px;resize:vertical;overflow:hidden;position:relative">'
        '<iframe sandbox="allow-scripts" referrerpolicy="no-referrer" title="Sealed output" '
        'style="display:block;width:100%;height:100%;border:0" '
        f"srcdoc='{document}'>{_UNTRUSTED}</iframe>{picture}</div>"
    )


def order_in(markup: str, allowance: Allowance) -> dict[str, Any]:
    """What a frame was made from. An Output widget sends its outputs to the guest, which sends them back.

    That is the guest's word like any other, and must be checked again. Raises TooComplex.
    """
    if not is_frame(markup):
        return {}
    told = markup.partition(_ORDER_START)[2].partition(_ORDER_END)[0]
    allowance.spend(steps=told.count("&") // 4 + len(told) // 256)
    try:
        return as_dict(json.loads(unescape(told)))
    except (ValueError, RecursionError):
        return {}


def is_frame(markup: str) -> bool:
    return markup.startswith(_START)


def with_library(markup: str, packed: str) -> str:
    """A chart's frame that needs no page to supply its library."""
    whole = markup.replace(_NO_LIBRARY, f'{_NO_LIBRARY[:-1]}{packed}"', 1)
    return whole if whole == markup else whole.replace(f"<img {_OVER}", "<img", 1)


def _json(value: object) -> str:
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")


def _head(scripts: str, style: str) -> str:
    return (
        f'<!doctype html><meta http-equiv="Content-Security-Policy" content="{_POLICY.format(scripts)}">'
        f'<meta http-equiv="x-dns-prefetch-control" content="off"><style>{_STYLE}{style}</style>'
    )


@cache
def _room(kind: str) -> str:
    head = (
        _head(f"{_ANY_SCRIPT}; webrtc 'block'", _PLAYER_STYLE + _DARK_STYLE)
        if kind in _GUESTS_SCRIPT
        else _head(_HOSTS_SCRIPT, _CHART_STYLE)
    )
    return _json(f"{head}<script nonce=NONCE>{{{_script('theme', 'room', *_SCRIPTS[kind])}}}</script>")


@cache
def _script(*names: str) -> str:
    folder = resources.files(__package__) / "frame_scripts"
    return re.sub(r"(?m)^ +", "", "".join((folder / f"{name}.js").read_text() for name in names))
