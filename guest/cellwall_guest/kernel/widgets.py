"""Shows a page the widgets of a restored interpreter, through ipywidgets' public names alone."""

import sys
from collections.abc import Mapping
from typing import Any

_TARGET = "jupyter.widget"

Place = list[str | int]


def resend_widgets(comms: Mapping[str, Any], known_comms: list[str]) -> None:
    """After a rewind, show the page each widget as the checkpoint has it."""
    if (ipywidgets := sys.modules.get("ipywidgets")) is None:
        return
    known = set(known_comms)
    for comm_id, comm in list(comms.items()):
        widget = ipywidgets.widget_serialization["from_json"](f"IPY_MODEL_{comm_id}", None)
        if comm.target_name != _TARGET or not isinstance(widget, ipywidgets.Widget):
            continue
        if comm_id in known:
            widget.send_state()
        else:
            buffers: list[tuple[Place, Any]] = []
            state = _without_buffers(widget.get_state(), [], buffers)
            comm.open(
                data={"state": state, "buffer_paths": [place for place, _ in buffers]},
                metadata={"version": ipywidgets.__protocol_version__},
                buffers=[data for _, data in buffers],
            )


def _without_buffers(value: Any, place: Place, buffers: list[tuple[Place, Any]]) -> Any:
    """The widget protocol sends binary values beside the JSON, each with the place where it belongs."""
    if isinstance(value, bytes | bytearray | memoryview):
        buffers.append((place, value))
        return None
    if isinstance(value, dict):
        return {key: _without_buffers(each, [*place, key], buffers) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_without_buffers(each, [*place, index], buffers) for index, each in enumerate(value)]
    return value
