"""Carries a question to the host's functions, and its answer back: a line of JSON each way."""

import json
import os
import socket
import threading
from typing import Any

from cellwall_guest.protocol import outside

_idle: list[socket.socket] = []
_turns = threading.BoundedSemaphore(outside.MOST_CALLS_AT_ONCE)


def _forget() -> None:
    global _turns
    _idle.clear()
    _turns = threading.BoundedSemaphore(outside.MOST_CALLS_AT_ONCE)


os.register_at_fork(after_in_child=_forget)


def plain(value: Any) -> Any:
    """For json's `default`."""
    if type(value).__module__ == "numpy":
        return value.tolist()
    raise TypeError(f"only JSON passes to the host, and a {type(value).__name__} is not JSON")


def _send(line: bytes) -> socket.socket:
    """A sleep or a restore closes the idle connections. One that takes nothing has run nothing."""
    while True:
        try:
            desk, is_new = _idle.pop(), False
        except IndexError:
            desk, is_new = socket.socket(socket.AF_UNIX), True
        try:
            if is_new:
                desk.settimeout(None)
                desk.connect(outside.FUNCTION_DESK)
            desk.sendall(line, socket.MSG_NOSIGNAL)
            return desk
        except BaseException as error:
            desk.close()
            if is_new or not isinstance(error, OSError):
                raise


def ask(question: dict[str, Any]) -> dict[str, Any]:
    line = json.dumps(question, allow_nan=False, default=plain).encode() + b"\n"
    if len(line) > outside.MOST_IN_A_CALL:
        raise ValueError(f"The arguments are over {outside.MOST_IN_A_CALL >> 20} MiB as JSON.")
    with _turns:
        desk, answer = _send(line), bytearray()
        try:
            while not answer.endswith(b"\n"):
                if not (data := desk.recv(1 << 16)):
                    raise ConnectionResetError
                answer += data
        except BaseException:
            desk.close()
            raise
        _idle.append(desk)
    return dict(json.loads(answer))
