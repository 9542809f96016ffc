"""Which requests wake a sleeping kernel, and the supervisor's own replies to those that do not. No I/O."""

import fnmatch
import os
from collections.abc import Mapping
from enum import Enum, auto
from typing import Any

from cellwall.model.messages import ClientMessage
from cellwall_guest.protocol import paths

HISTORY_KEPT = 1000
WIDGET = "jupyter.widget"
WIDGET_HANDSHAKE = "jupyter.widget.control"


class Treatment(Enum):
    WAKES = auto()  # Needs the interpreter, and restarts the idle clock.
    PASSIVE = auto()  # What a page sends when it loads. The guest answers only if it is awake anyway.
    IGNORED = auto()  # Gets busy and idle and no reply, as from ipykernel.


_TREATMENTS = {
    "execute_request": Treatment.WAKES,
    "complete_request": Treatment.WAKES,
    "inspect_request": Treatment.WAKES,
    "is_complete_request": Treatment.WAKES,
    "debug_request": Treatment.WAKES,
    "comm_open": Treatment.WAKES,
    "comm_msg": Treatment.WAKES,
    "comm_close": Treatment.WAKES,
    "kernel_info_request": Treatment.PASSIVE,
    "history_request": Treatment.PASSIVE,
    "comm_info_request": Treatment.PASSIVE,
    "usage_request": Treatment.PASSIVE,
}


def treatment_of(message: ClientMessage, comms: Mapping[str, str]) -> Treatment:
    content = message.content
    if message.type == "debug_request" and content.get("command") == "debugInfo":
        return Treatment.PASSIVE
    if message.type in ("comm_open", "comm_msg", "comm_close"):
        target = (
            content.get("target_name")
            if message.type == "comm_open"
            else comms.get(str(content.get("comm_id")))
        )
        has_widgets = WIDGET in comms.values()
        if target is None or (
            target == WIDGET_HANDSHAKE and (not has_widgets or message.type == "comm_close")
        ):
            return Treatment.PASSIVE
    return _TREATMENTS.get(message.type, Treatment.IGNORED)


def answer(message: ClientMessage, known: Mapping[str, Any], comms: Mapping[str, str]) -> dict[str, Any]:
    """The reply to a passive request. `known` has what the guest said before it slept."""
    content = message.content
    match message.type:
        case "kernel_info_request":
            return dict(known["kernel_info"])
        case "debug_request":
            return {**known["debug_info"], "request_seq": content.get("seq")}
        case "history_request":
            lines = known.get("raw_history" if content.get("raw", True) else "history", [])
            return {"status": "ok", "history": _select_history(lines, content)}
        case "comm_info_request":
            wanted = content.get("target_name")
            found = {
                each: {"target_name": target} for each, target in comms.items() if wanted in (None, target)
            }
            return {"status": "ok", "comms": found}
    usage = {"pid": 0, "kernel_cpu": 0.0, "kernel_memory": 0, "cpu_count": os.cpu_count()}
    return {"hostname": paths.HOSTNAME, **usage, "host_virtual_memory": {}}


def _select_history(lines: list[Any], query: Mapping[str, Any]) -> list[Any]:
    """`lines` are [session, number, code], as IPython gives them, oldest first."""
    lines = [line for line in lines if isinstance(line[2], str)]
    count = query.get("n")
    match query.get("hist_access_type"):
        case "range":
            session, start, stop = query.get("session", 0), query.get("start") or 1, query.get("stop")
            end = lines[-1][1] + 1 if lines else 1
            start, stop = (
                (start + end if start < 0 else start),
                (stop + end if stop and stop < 0 else stop or end),
            )
            # IPython calls the present session 0 here, whatever number it was asked by.
            lines = [[0, *line[1:]] for line in lines if session in (0, line[0]) and start <= line[1] < stop]
            count = None
        case "search":
            lines = [line for line in lines if fnmatch.fnmatchcase(line[2], query.get("pattern") or "*")]
            if query.get("unique"):
                lines = sorted({line[2]: line for line in lines}.values())
        case "tail":
            pass
        case _:
            return []
    if isinstance(count, int):
        lines = lines[max(0, len(lines) - count) :]
    return [[*line[:2], [line[2], None]] for line in lines] if query.get("output") else lines
