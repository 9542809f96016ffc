"""Rebuilds a widget's state, field by field.

Even fields that are never shown are checked: when a view fails, ipywidgets writes the exception's
text into the page as HTML, and exceptions quote the value that caused them.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from html import escape
from typing import Any

from cellwall.outputs import css, media, notes
from cellwall.outputs.allowance import Allowance, TooComplex
from cellwall.outputs.bundle import WIDGET_ID, with_note
from cellwall.outputs.cells import clean_cell_output
from cellwall.outputs.markup import clean_html, clean_label
from cellwall.outputs.message import as_dict, as_list, as_text, is_number
from cellwall.outputs.text import math_safe
from cellwall.outputs.widget_models import LINK_MODELS, MEDIA_MODELS, Kind, identity, kind_of

MAX_LABEL = 10_000

_WORDS = re.compile(r"(?!(?:.* )?(?:jp|lm|cellwall)-)[A-Za-z0-9_ -]{0,200}")
_FORMAT = re.compile(r"(?!.*<[A-Za-z/!?])[ -~]{0,20}")
_REFERENCE = re.compile(rf"IPY_MODEL_({WIDGET_ID.pattern})")
_DATE_PARTS = frozenset({"year", "month", "date", "hours", "minutes", "seconds", "milliseconds"})

_CHECKS: dict[Kind, Callable[[str], object]] = {
    Kind.TEXT: lambda text: True,
    Kind.MATH: lambda text: len(text) <= MAX_LABEL,
    Kind.CSS: css.is_safe_value,
    Kind.WORDS: _WORDS.fullmatch,
    Kind.FORMAT: _FORMAT.fullmatch,
    Kind.REFERENCE: _REFERENCE.fullmatch,
}


@dataclass
class WidgetState:
    fields: dict[str, Any]
    value: bytes | None = None  # a media widget's content, which travels as a buffer
    note: str | None = None
    buffers: list[tuple[list[Any], bytes]] = field(
        default_factory=list
    )  # a sealed widget's, with their places

    @property
    def binary(self) -> list[tuple[list[Any], bytes]]:
        return self.buffers if self.value is None else [(["value"], self.value)]


def placeholder(note: str) -> WidgetState:
    """Stands in for a widget that is withheld, so that a box around it still draws."""
    return WidgetState({**identity("HTMLModel"), "value": notes.as_html(note)})


def clean_state(
    model: str, state: WidgetState, model_of: Callable[[str], str], allowance: Allowance
) -> WidgetState:
    """`model_of` gives the model of another open widget. Raises TooComplex."""
    allowance.spend(steps=1 + len(state.fields) // 4)
    cleaned = WidgetState(identity(model) if "_model_name" in state.fields else {})
    if model in LINK_MODELS:
        _add_link(cleaned, state.fields, model == "LinkModel", model_of)
        return cleaned
    for key, value in state.fields.items():
        if kind := kind_of(model, key):
            cleaned.fields.update(_field(kind, key, value, allowance))
    if model in MEDIA_MODELS and state.value is not None:
        _add_media(cleaned, state.value, is_image=model == "ImageModel")
    return cleaned


def _field(kind: Kind, key: str, value: object, allowance: Allowance) -> dict[str, Any]:
    if kind is Kind.HTML:
        try:
            return {key: clean_html(as_text(value), allowance)}
        except TooComplex:
            return {key: notes.as_html(notes.TOO_COMPLEX)}
    if kind is Kind.LABEL:
        return {key: clean_label(as_text(value)[:MAX_LABEL], allowance)}
    if kind is Kind.OUTPUTS:
        return {key: _outputs(as_list(value), allowance)}
    if kind is Kind.UPLOADS:
        # The browser sent these files. All it needs to hear is that they were cleared.
        return {} if value else {key: []}
    if isinstance(value, list):
        allowance.spend(steps=len(value) // 2)
        items = [item for item in value if _is_allowed(kind, item, allowance)]
        return {key: [item and math_safe(item) for item in items] if kind is Kind.MATH else items}
    if not _is_allowed(kind, value, allowance):
        return {}
    return {key: math_safe(value) if kind is Kind.MATH and isinstance(value, str) else value}


def _is_allowed(kind: Kind, value: object, allowance: Allowance) -> bool:
    if value is None:
        return True
    if kind is not Kind.NUMERIC:
        if not isinstance(value, str):
            return False
        if kind in (Kind.CSS, Kind.MATH):
            allowance.spend(steps=len(value) // 16)
        return bool(_CHECKS[kind](value))
    if isinstance(value, dict):
        return value.keys() <= _DATE_PARTS and all(map(is_number, value.values()))
    return is_number(value) or value == "any"


def _outputs(outputs: list[Any], allowance: Allowance) -> list[dict[str, Any]]:
    kept = []
    for output in map(as_dict, outputs):
        kind = as_text(output.get("output_type"))
        try:
            allowance.spend(steps=_output_cost(output))
        except TooComplex:
            kept.append(
                {"output_type": "display_data", "data": with_note({}, notes.TOO_COMPLEX), "metadata": {}}
            )
            break
        if content := clean_cell_output(kind, output, allowance):
            kept.append({"output_type": kind, **content})
    return kept


def _output_cost(output: dict[str, Any]) -> int:
    parts = [output.get("text"), output.get("traceback"), *as_dict(output.get("data")).values()]
    parts += as_dict(output.get("metadata")).values()
    return 4 + len(parts) + sum(len(part) for part in parts if isinstance(part, list | dict)) // 4


def _add_media(cleaned: WidgetState, value: bytes, is_image: bool) -> None:
    """The format is worked out from the bytes, because `url` would make the browser fetch them."""
    found = media.image_format(value) if is_image else media.recording_format(value)
    is_embedded = media.is_embedded_image if is_image else media.is_embedded_recording
    if found or not value:
        cleaned.fields["format"], cleaned.value = found or "png", value
    elif is_embedded(value[:100].decode("latin-1")):
        cleaned.fields["format"], cleaned.value = "url", value
    elif is_image:
        # As a blob, SVG would have the page's origin, and run script if opened in a tab.
        svg = value if b"<svg" in value[:2000] else _note_picture(notes.REMOTE)
        cleaned.fields["format"], cleaned.value = "url", media.svg_url(svg).encode()
    else:
        cleaned.fields["format"], cleaned.value, cleaned.note = "wav", b"", notes.MEDIA


def _note_picture(note: str) -> bytes:
    text = f'<text y="15" font-size="12" font-family="sans-serif" fill="#777">{escape(notes.as_plain(note))}'
    return f'<svg width="600" height="20">{text}</text></svg>'.encode()


def _add_link(
    cleaned: WidgetState, fields: dict[str, Any], two_way: bool, model_of: Callable[[str], str]
) -> None:
    """A link copies values inside the browser, unseen, so both ends must accept the same things."""
    if "source" not in fields and "target" not in fields:
        return
    source, target = (_link_end(fields.get(end), model_of) for end in ("source", "target"))
    same = source is target and source in (Kind.NUMERIC, Kind.TEXT, Kind.CSS, Kind.MATH)
    shows_number = not two_way and source is Kind.NUMERIC and target in (Kind.TEXT, Kind.MATH, Kind.HTML)
    if same or shows_number:
        cleaned.fields.update(source=fields["source"], target=fields["target"])
    else:
        cleaned.note = notes.WIDGET_LINK


def _link_end(end: object, model_of: Callable[[str], str]) -> Kind | None:
    match end:
        case [str(reference), str(key)] if found := _REFERENCE.fullmatch(reference):
            return kind_of(model_of(found[1]), key)
    return None
