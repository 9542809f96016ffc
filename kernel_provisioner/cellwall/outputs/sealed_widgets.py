"""Widgets whose code runs in the sealed frame. In the page, a widget of our extension's stands for each.

Their state can hold anything, so the page must not act on it. Each field goes under a name that ipywidgets
does not know, and the extension only hands it to that widget's frame.
"""

import re
import secrets
from collections.abc import Iterable, Sequence
from typing import Any

from cellwall.outputs import frame
from cellwall.outputs.allowance import Allowance
from cellwall.outputs.message import as_list
from cellwall.outputs.widget_state import WidgetState, clean_state

# By a model's module and name, the kind of frame.
KINDS = {("anywidget", "AnyModel"): "anywidget", ("jupyter-matplotlib", "MPLCanvasModel"): "matplotlib"}
MODULES = {kind: module for (module, _), kind in KINDS.items()}

_PREFIX = "sealed:"
_FIELD = re.compile(r"(?!_(?:model|view)_(?:name|module))[\w-]{1,200}")
_OF_ITS_BOX = ("layout", "_dom_classes")
_MOST_DEPTH = 32
_IDENTITY = {
    **{f"_{part}_module": "cellwall-lab" for part in ("model", "view")},
    **{f"_{part}_module_version": "1.0.0" for part in ("model", "view")},
    "_model_name": "SealedModel",
    "_view_name": "SealedView",
}


def sealed_state(
    kind: str, fields: dict[str, Any], buffers: Iterable[tuple[object, bytes]], allowance: Allowance
) -> WidgetState:
    """`buffers` has each binary value with its place in `fields`. Raises TooComplex."""
    allowance.spend(steps=len(fields))
    box = WidgetState({key: fields[key] for key in _OF_ITS_BOX if key in fields})
    state = clean_state("BoxModel", box, lambda comm_id: "", allowance)
    state.fields |= {_PREFIX + key: value for key, value in fields.items() if _FIELD.fullmatch(key)}
    if "_model_name" in fields:
        # All of its state has come, as after a restore, so its frame starts again.
        state.fields |= {
            **_IDENTITY,
            "_edition": secrets.token_hex(8),
            "_shell": frame.shell(frame.Order(kind), allowance),
        }
    for path, buffer in buffers:
        allowance.spend(steps=4)
        if _is_place_in(fields, place := as_list(path)) and _FIELD.fullmatch(place[0]):
            state.buffers.append(([_PREFIX + place[0], *place[1:]], buffer))
    return state


def _is_place_in(value: object, path: Sequence[object]) -> bool:
    """The page follows a path unchecked, and could be led into a prototype."""
    if not 0 < len(path) <= _MOST_DEPTH:
        return False
    key, rest = path[0], path[1:]
    if isinstance(value, dict) and isinstance(key, str) and key != "__proto__":
        return _is_place_in(value.get(key), rest) if rest else value.get(key) is None
    if isinstance(value, list) and type(key) is int and 0 <= key < len(value):
        return _is_place_in(value[key], rest) if rest else value[key] is None
    return False
