"""Carries a question about something withheld to the host, and its answer back: a line of JSON each way."""

TYPE_CHECKING = False  # Importing `typing` would slow every start.
if TYPE_CHECKING:
    from typing import Any

_MOST_REMEMBERED = 10_000
_refused: set[tuple[str, str]] = set()  # During this cell.


def ask(what: str, name: str) -> "Any":
    """Waits for as long as the host does. None if it is not given."""
    if (what, name) in _refused:
        return None
    import _socket
    import json

    from cellwall_guest.protocol import outside

    desk, answer = _socket.socket(_socket.AF_UNIX), b""
    try:
        desk.settimeout(None)
        desk.connect(outside.ASK_DESK)
        desk.sendall(json.dumps({"what": what, "name": name}).encode() + b"\n")
        while not answer.endswith(b"\n") and (data := desk.recv(1 << 16)):
            answer += data
        value = json.loads(answer)["value"]
    except (OSError, ValueError):
        value = None
    finally:
        desk.close()
    if value is None and len(_refused) < _MOST_REMEMBERED:
        _refused.add((what, name))
    return value


def ask_again() -> None:
    _refused.clear()
