"""The sealed frame, where output that needs script runs.

Both frames are sandboxed without `allow-same-origin`, so script has no access to Jupyter's page or
cookies. The policy lets the inner one load nothing. A policy cannot stop a frame from navigating
itself, but its parent's can: that is what the outer frame is for.
"""

import json
import re

from cellwall.outputs import notes
from cellwall.outputs.allowance import Allowance

DEFAULT_HEIGHT = 400
SCRIPT_HEIGHT = 60

POLICY = (
    "default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval'; style-src 'unsafe-inline'; "
    "img-src data: blob:; font-src data:; media-src data: blob:; form-action 'none'; base-uri 'none'; "
    "webrtc 'block'"
)
_HEAD = (
    f'<!doctype html><meta http-equiv="Content-Security-Policy" content="{POLICY}">'
    '<meta http-equiv="x-dns-prefetch-control" content="off">'
)
_OUTER_STYLE = "<style>html,body,iframe{display:block;margin:0;border:0;width:100%;height:100%}</style>"
_INNER_STYLE = "<style>body{margin:4px;font:14px system-ui,sans-serif}</style>"
# Chromium ignores the `webrtc` directive. This stops the plain use, though not script in a child frame.
_NO_WEBRTC = "<script>delete self.RTCPeerConnection; delete self.webkitRTCPeerConnection</script>"

_NEEDS_SCRIPT = re.compile(r"<script[\s>]", re.IGNORECASE)
_REMOTE_SOURCE = re.compile(r"""<(?:script|img|link)\s[^<>]{0,200}?(?:src|href)=["']?(?:https?:)?//""")
_STATED_HEIGHT = re.compile(r"""(?<![\w-])height(?::\s?|=["']?)(\d{2,4})(?:px|["'\s>])""")
# A page states its size and its libraries near its start or its end, around any inlined bulk.
_EDGE = 20_000


def needs_script(source: str) -> bool:
    return bool(_NEEDS_SCRIPT.search(source))


def frame_html(source: str, allowance: Allowance, height: int = 0) -> str:
    """Raises TooComplex."""
    edges = source if len(source) <= 2 * _EDGE else source[:_EDGE] + source[-_EDGE:]
    allowance.spend(steps=len(edges) // 16)
    if not height:
        stated = max(map(int, _STATED_HEIGHT.findall(edges)), default=0)
        height = stated + 24 if stated >= 100 else DEFAULT_HEIGHT
    framed = _seal(source, min(max(height, 40), 2000), allowance)
    return framed + notes.as_html(notes.REMOTE) if _REMOTE_SOURCE.search(edges) else framed


def frame_javascript(source: str, allowance: Allowance) -> str:
    """As in JupyterLab, the script finds its output's node in `element`. Raises TooComplex."""
    allowance.spend(characters=len(source))
    literal = json.dumps(source).replace("</", "<\\/").replace("<!", "<\\u0021")
    page = f"<div></div><script>Function('element',{literal})(document.querySelector('div'))</script>"
    return _seal(page, SCRIPT_HEIGHT, allowance) + notes.as_html(notes.SCRIPT_FRAMED)


def _seal(page: str, height: int, allowance: Allowance) -> str:
    # Escaping twice makes these characters up to nine times as long.
    allowance.spend(characters=len(page) + 8 * sum(map(page.count, "&\"'<>")))
    inner = (_HEAD + _INNER_STYLE + _NO_WEBRTC + page).replace("&", "&amp;").replace("'", "&#39;")
    outer = f"{_HEAD}{_OUTER_STYLE}<iframe sandbox=allow-scripts srcdoc='{inner}'></iframe>"
    outer = outer.replace("&", "&amp;").replace('"', "&quot;").replace("<", "&lt;").replace(">", "&gt;")
    return (
        f'<div class="cellwall-frame" style="height:{height}px;resize:vertical;overflow:hidden">'
        '<iframe sandbox="allow-scripts" referrerpolicy="no-referrer" title="Sealed output" '
        f'style="display:block;width:100%;height:100%;border:0;background:#fff" srcdoc="{outer}">'
        "</iframe></div>"
    )
