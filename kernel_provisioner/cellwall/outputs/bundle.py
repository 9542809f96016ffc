"""MIME bundles: which representations pass, which are rewritten and which are withheld."""

import re
from html import escape
from itertools import islice
from typing import Any

from cellwall.outputs import interactive, media, mermaid, notes
from cellwall.outputs.allowance import Allowance, TooComplex
from cellwall.outputs.markdown import has_plain_diagrams, is_inert, render_markdown
from cellwall.outputs.markup import clean_html
from cellwall.outputs.message import as_dict, as_int, as_text, as_texts, is_number
from cellwall.outputs.text import math_safe, terminal_safe, without_surrogates

HTML = "text/html"
PLAIN = "text/plain"
WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
WIDGET_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")

MAX_ENTRIES = 32

_RASTER = frozenset({"image/png", "image/jpeg", "image/gif", "image/webp", "image/bmp"})
_JAVASCRIPT = frozenset({"application/javascript", "text/javascript"})
_BLOCKED = notes.as_html(notes.SCRIPT_BLOCKED)
_WORDS = re.compile(r"[\w .+-]{0,200}")
_METADATA_KEY = re.compile(r"[A-Za-z][\w./+-]{0,100}")
# `isolated` asks for a frame of the page's own origin; nbconvert takes `filenames` as image URLs.
_RESERVED_METADATA = re.compile(r"cellwall|application/vnd\.cellwall|isolated$|filenames$", re.IGNORECASE)


def clean_bundle(holder: dict[str, Any], allowance: Allowance) -> dict[str, Any]:
    """The `data` and `metadata` of a display, a result, a pager page or an inspection."""
    metadata = _clean_metadata(holder.get("metadata"), depth=2)
    height = as_int(as_dict(metadata.get(HTML)).get("height"))
    source = as_dict(holder.get("data"))
    data: dict[str, Any] = {}
    note = None
    # HTML wins over any other type that was rewritten as HTML, and a chart's data over that.
    for mime in sorted(
        islice(source, MAX_ENTRIES), key=lambda mime: (bool(interactive.chart_kind(mime)), mime == HTML)
    ):
        try:
            kept = _representation(mime, source[mime], height, _picture_in(data), allowance)
        except TooComplex:
            kept = notes.TOO_COMPLEX
        if isinstance(kept, str):
            note = kept
        else:
            data.update(kept)
    if (picture := _picture_in(data)) and (
        data.get(HTML, "").endswith(_BLOCKED) or note == notes.SCRIPT_BLOCKED
    ):
        # A chart without its script is blank, and would hide its own still picture.
        data[HTML] = picture + _BLOCKED
    markdown = as_text(source.get("text/markdown"))
    if note and data.keys() <= {PLAIN}:
        data = with_note(data, note)
    elif markdown and "text/markdown" not in data and _is_placeholder(data.get(PLAIN, "")):
        # For a terminal or a model, the source says more than the name of IPython's class.
        data[PLAIN] = terminal_safe(markdown)
    return {"data": data, "metadata": metadata}


def with_note(data: dict[str, Any], note: str) -> dict[str, Any]:
    plain = data.get(PLAIN, "")
    if _is_placeholder(plain):
        return {PLAIN: notes.as_plain(note), HTML: notes.as_html(note)}
    shown = math_safe(escape(plain[:2000], quote=False))
    return {PLAIN: plain, HTML: f"<pre>{shown}</pre>{notes.as_html(note)}"}


def _picture_in(data: dict[str, Any]) -> str:
    mime = next((each for each in ("image/png", "image/jpeg") if each in data), None)
    return f'<img src="data:{mime};base64,{data[mime]}">' if mime else ""


def _is_placeholder(plain: str) -> bool:
    return not plain or plain.startswith("<IPython.")


def _representation(
    mime: str, value: object, height: int, still: str, allowance: Allowance
) -> dict[str, Any] | str:
    """What to publish for one entry, or else a note on why not."""
    if mime == "application/json":
        return {mime: value}
    if mime == WIDGET_VIEW:
        model_id = as_text(as_dict(value).get("model_id"))
        view = {"version_major": 2, "version_minor": 0, "model_id": model_id}
        return {mime: view} if WIDGET_ID.fullmatch(model_id) else {}
    if kind := interactive.chart_kind(mime):
        if allowance.scripts == "block":
            return notes.SCRIPT_BLOCKED
        drawn = interactive.chart(kind, value, height, allowance, still)
        return {HTML: drawn} if drawn else notes.no_library(kind)

    # The notebook format also allows text as a list of lines.
    text = value if isinstance(value, str) else "".join(as_texts(value))
    if mime in (PLAIN, "text/csv"):
        return {mime: terminal_safe(text)}
    if mime in _RASTER:
        return {mime: text} if media.is_base64(text) else notes.MEDIA
    if mime == HTML:
        return {HTML: _html(text, height, still, allowance)}
    if mime in _JAVASCRIPT:
        if allowance.scripts == "block":
            return notes.SCRIPT_BLOCKED
        return {HTML: interactive.javascript(text, allowance)}
    if mime == mermaid.MIME:
        return {mime: text} if mermaid.is_plain_diagram(text, allowance) else notes.DIAGRAM
    if mime == "text/latex":
        allowance.spend(characters=len(text), steps=text.count("\\") // 4)
        return {mime: math_safe(text)}
    if mime == "text/markdown":
        allowance.spend(characters=4 * len(text), steps=text.count("\\") // 4)
        passes = is_inert(text) or has_plain_diagrams(text, allowance)
        return {mime: math_safe(text)} if passes else {HTML: render_markdown(text, allowance)}
    if mime == "image/svg+xml":
        allowance.spend(characters=len(text))
        if text.count("<") < allowance.steps * 4:
            allowance.spend(steps=text.count("<") // 4)
            if media.is_plain_drawing(text):
                return {mime: text}
        return {HTML: f'<img src="{media.svg_url(without_surrogates(text).encode())}">'}
    return notes.unknown_type(mime)


def _html(source: str, height: int, still: str, allowance: Allowance) -> str:
    if len(source) > allowance.characters:
        raise TooComplex
    if allowance.scripts != "block" and (framed := interactive.framed_again(source, allowance)):
        return framed
    if 'class="sk-top-container' in source:
        # scikit-learn's diagram folds by CSS alone, and in the page it can grow as it unfolds.
        # Its script would have picked the theme.
        themed = source.replace('class="sk-top-container', 'class="light sk-top-container', 1)
        return clean_html(themed, allowance, script_note=None)
    if allowance.scripts == "block":
        return clean_html(source, allowance, notes.SCRIPT_BLOCKED)
    if interactive.needs_script(source):
        return interactive.page(source, height, still, allowance)
    return clean_html(source, allowance)


def _clean_metadata(value: object, depth: int) -> dict[str, Any]:
    """Exporters paste metadata into markup, so only numbers, flags and plain words are kept."""
    kept: dict[str, Any] = {}
    for key, item in islice(as_dict(value).items(), MAX_ENTRIES):
        if not _METADATA_KEY.fullmatch(key) or _RESERVED_METADATA.match(key):
            continue
        if is_number(item) or (isinstance(item, str) and _WORDS.fullmatch(item)):
            kept[key] = item
        elif isinstance(item, dict) and depth > 1:
            kept[key] = _clean_metadata(item, depth - 1)
    return kept
