"""Stands in for the interpreter in a sandbox that has none, and runs only commands and file calls."""

import json
from collections.abc import Iterator
from typing import Any

from cellwall_guest.protocol import calls
from cellwall_guest.protocol.frames import Lane


def answers(lane: Lane, parts: list[bytes], why: str) -> Iterator[tuple[Lane, list[bytes]]]:
    """To one request. A cell is told `why`."""
    header, content = json.loads(parts[0]), json.loads(parts[3])

    def message(msg_type: str, **told: Any) -> list[bytes]:
        own = header | {"msg_type": msg_type, "msg_id": f"{header['msg_id']}-{msg_type}"}
        return [json.dumps(own).encode(), parts[0], b"{}", json.dumps(told).encode()]

    if not header["msg_type"].endswith("_request"):
        return
    reply: dict[str, Any] = {"status": "ok"}
    yield Lane.IOPUB, message("status", execution_state="busy")
    if header["msg_type"] == "execute_request" and not content.get("silent"):
        error = {"ename": "NoInterpreter", "evalue": why, "traceback": [why]}
        reply = {"status": "error", "execution_count": 0, **error}
        yield Lane.IOPUB, message("error", **error)
    yield lane, message(header["msg_type"].replace("_request", "_reply"), **reply)
    yield Lane.IOPUB, message("status", execution_state="idle")
    if header["msg_type"] == "shutdown_request":
        yield Lane.AGENT, calls.pack_call(None, calls.KernelExited(0))
