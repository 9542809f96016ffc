"""Replies on the shell, control and stdin channels, each rebuilt from the fields of its type."""

import re
from collections.abc import Mapping
from itertools import islice
from typing import Any

from cellwall.outputs import notes
from cellwall.outputs.allowance import Allowance
from cellwall.outputs.bundle import PLAIN, clean_bundle
from cellwall.outputs.cells import clean_error
from cellwall.outputs.message import as_dict, as_int, as_list, as_text, as_texts, is_number
from cellwall.outputs.text import terminal_safe

MAX_PAYLOADS = 16
MAX_EXPRESSIONS = 256

_OFFER = "application/vnd.cellwall.offer+json"
_VERSION = re.compile(r"\d[A-Za-z0-9.+]{0,30}")
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_. -]{0,63}")
# JupyterLab opens a help link inside its own window, so only ipykernel's usual ones are kept.
_HELP_URL = re.compile(
    r"https://(?:docs\.python\.org/3\.\d{1,2}|ipython\.org/documentation\.html"
    r"|docs\.scipy\.org/doc/(?:numpy|scipy)/reference/|matplotlib\.org/contents\.html"
    r"|docs\.sympy\.org/latest/index\.html|pandas\.pydata\.org/pandas-docs/stable/)"
)
_USAGE_NUMBERS = ("pid", "kernel_cpu", "kernel_memory", "host_cpu_percent", "cpu_count")


def clean_reply(
    msg_type: str, content: dict[str, Any], comms: Mapping[str, str], allowance: Allowance
) -> dict[str, Any]:
    if msg_type == "input_request":
        return {
            "prompt": terminal_safe(as_text(content.get("prompt"))),
            "password": bool(content.get("password")),
        }
    if msg_type == "debug_reply":
        return _debug_reply(content, allowance)
    if msg_type == "is_complete_reply":
        return _is_complete_reply(content)

    status = content.get("status", "ok")
    reply: dict[str, Any] = {"status": status if status in ("ok", "aborted") else "error"}
    if reply["status"] == "error":
        reply.update(clean_error(content))
    return reply | _fields(msg_type, content, comms, allowance)


def clean_debug_event(content: dict[str, Any]) -> dict[str, Any]:
    return {
        "seq": as_int(content.get("seq")),
        "type": "event",
        "event": as_text(content.get("event")),
        "body": as_dict(content.get("body")),
    }


def _fields(
    msg_type: str, content: dict[str, Any], comms: Mapping[str, str], allowance: Allowance
) -> dict[str, Any]:
    match msg_type:
        case "execute_reply":
            return _execute_reply(content, allowance)
        case "inspect_reply":
            return {"found": bool(content.get("found")), **clean_bundle(content, allowance)}
        case "complete_reply":
            return _complete_reply(content)
        case "kernel_info_reply":
            return _kernel_info_reply(content)
        case "history_reply":
            return {"history": list(filter(None, map(_history_entry, as_list(content.get("history")))))}
        case "comm_info_reply":
            listed = as_dict(content.get("comms"))
            return {
                "comms": {comm_id: {"target_name": comms[comm_id]} for comm_id in listed if comm_id in comms}
            }
        case "usage_reply":
            return _usage_reply(content)
        case "shutdown_reply":
            return {"restart": bool(content.get("restart"))}
        case "create_subshell_reply":
            return {"subshell_id": _matching(_NAME, content.get("subshell_id"), "")}
        case "list_subshell_reply":
            return {"subshell_id": list(filter(_NAME.fullmatch, as_texts(content.get("subshell_id"))))}
    return {}


def _matching(pattern: re.Pattern[str], value: object, default: str) -> str:
    return value if isinstance(value, str) and pattern.fullmatch(value) else default


def _execute_reply(content: dict[str, Any], allowance: Allowance) -> dict[str, Any]:
    payloads = (_payload(as_dict(item), allowance) for item in as_list(content.get("payload"))[:MAX_PAYLOADS])
    expressions = islice(as_dict(content.get("user_expressions")).items(), MAX_EXPRESSIONS)
    return {
        "execution_count": as_int(content.get("execution_count")),
        "payload": list(filter(None, payloads)),
        "user_expressions": {name: _expression(as_dict(value), allowance) for name, value in expressions},
    }


def _payload(payload: dict[str, Any], allowance: Allowance) -> dict[str, Any] | None:
    match payload.get("source"):
        case "page":
            data = clean_bundle(payload, allowance)["data"]
            return {"source": "page", "data": data, "start": as_int(payload.get("start"))}
        case "set_next_input":
            # Code written into the notebook could later be run by an unsandboxed kernel.
            text = terminal_safe(as_text(payload.get("text")))
            data = {PLAIN: f"{notes.as_plain(notes.NEXT_INPUT)}\n{text}"}
            if allowance.page_helps:
                data[_OFFER] = {"text": text, "replace": bool(payload.get("replace"))}
            return {"source": "page", "data": data, "start": 0}
        case "ask_exit":
            return {"source": "ask_exit", "keepkernel": bool(payload.get("keepkernel"))}
    return None


def _expression(result: dict[str, Any], allowance: Allowance) -> dict[str, Any]:
    if result.get("status") == "ok":
        return {"status": "ok", **clean_bundle(result, allowance)}
    return {"status": "error", **clean_error(result)}


def _is_complete_reply(content: dict[str, Any]) -> dict[str, Any]:
    status = content.get("status")
    if status == "incomplete":
        indent = as_text(content.get("indent"))
        return {"status": status, "indent": "" if indent.strip(" \t") else indent}
    return {"status": status if status in ("complete", "invalid") else "unknown"}


def _complete_reply(content: dict[str, Any]) -> dict[str, Any]:
    metadata = {}
    if (typed := as_dict(content.get("metadata")).get("_jupyter_types_experimental")) is not None:
        metadata["_jupyter_types_experimental"] = [
            {
                "start": as_int(item.get("start")),
                "end": as_int(item.get("end")),
                "text": as_text(item.get("text")),
                "type": _matching(_NAME, item.get("type"), "<unknown>"),
                "signature": as_text(item.get("signature")),
            }
            for item in map(as_dict, as_list(typed))
        ]
    return {
        "matches": as_texts(content.get("matches")),
        "cursor_start": as_int(content.get("cursor_start")),
        "cursor_end": as_int(content.get("cursor_end")),
        "metadata": metadata,
    }


def _kernel_info_reply(content: dict[str, Any]) -> dict[str, Any]:
    features = list(filter(_NAME.fullmatch, as_texts(content.get("supported_features"))))
    return {
        "protocol_version": _matching(_VERSION, content.get("protocol_version"), "5.3"),
        "implementation": _matching(_NAME, content.get("implementation"), "ipython"),
        "implementation_version": _matching(_VERSION, content.get("implementation_version"), "0"),
        # This is saved in the notebook, where nbconvert takes from it a class to import and a file name.
        "language_info": {
            "name": "python",
            "version": _matching(_VERSION, as_dict(content.get("language_info")).get("version"), "3"),
            "mimetype": "text/x-python",
            "codemirror_mode": {"name": "ipython", "version": 3},
            "pygments_lexer": "ipython3",
            "nbconvert_exporter": "python",
            "file_extension": ".py",
        },
        "banner": terminal_safe(as_text(content.get("banner"))),
        "help_links": [
            {"text": _matching(_NAME, link.get("text"), "Reference"), "url": link["url"]}
            for link in map(as_dict, as_list(content.get("help_links")))
            if _HELP_URL.fullmatch(as_text(link.get("url")))
        ],
        "supported_features": features,
        "debugger": bool(content.get("debugger")) or "debugger" in features,
    }


def _history_entry(entry: object) -> list[Any] | None:
    match entry:
        case [int(session), int(line), str(code)]:
            return [session, line, code]
        case [int(session), int(line), [str(code), str() | None as output]]:
            return [session, line, [code, output]]
    return None


def _usage_reply(content: dict[str, Any]) -> dict[str, Any]:
    memory = as_dict(content.get("host_virtual_memory"))
    return {
        "hostname": _matching(_NAME, content.get("hostname"), "sandbox"),
        **{key: content[key] if is_number(content.get(key)) else 0 for key in _USAGE_NUMBERS},
        "host_virtual_memory": {
            key: value for key, value in memory.items() if _NAME.fullmatch(key) and is_number(value)
        },
    }


def _debug_reply(content: dict[str, Any], allowance: Allowance) -> dict[str, Any]:
    body = as_dict(content.get("body"))
    # A client renders the answer to richInspectVariables whichever command the reply claims to answer.
    if "data" in body or "metadata" in body:
        body = clean_bundle(body, allowance)
    reply = {
        "seq": as_int(content.get("seq")),
        "type": "response",
        "request_seq": as_int(content.get("request_seq")),
        "success": bool(content.get("success")),
        "command": as_text(content.get("command")),
        "body": body,
    }
    if "message" in content:
        reply["message"] = as_text(content["message"])
    return reply
