"""Parses the guest's JSON and Jupyter messages, under bounds on size, depth and number of values."""

import json
import math
import re
from dataclasses import dataclass
from typing import Any

MAX_DEPTH = 100
# Parsed, a two-byte `[]` takes sixty, so size alone does not bound memory.
MAX_VALUES = 1_000_000
_MAX_HEADER = 16 * 1024
_FEW = 100
_MAX_FIELD = 256
_HEADER_FIELDS = ("msg_id", "msg_type", "session", "username", "date", "version")
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)


def _finite(text: str) -> float | None:
    return value if math.isfinite(value := float(text)) else None


_DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)


def _count(data: bytes) -> int:
    return sum(_occurrences(data, mark) for mark in b",[{")


def _occurrences(data: bytes, mark: int) -> int:
    """A large message is mostly an image or text with few of these, and `find` is ten times as fast."""
    start = 0
    for found in range(_FEW if len(data) > MAX_VALUES else 0):
        if not (start := data.find(mark, start) + 1):
            return found
    return data.count(mark, start) + (_FEW if start else 0)


def _has_too_many_values(data: bytes) -> bool:
    if len(data) <= MAX_VALUES or (values := _count(data)) <= MAX_VALUES:
        return False
    for number, string in enumerate(_STRING.finditer(data)):
        if number > 2 * MAX_VALUES:
            return True
        values -= _count(string[0])
    return values > MAX_VALUES


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        inner = (each.values() if isinstance(each, dict) else each for each in level)
        level = [child for children in inner for child in children if isinstance(child, dict | list)]
        if not level:
            return False
    return True


def parse_object(data: bytes) -> dict[str, Any]:
    """Raises ValueError, whose message is fit to show."""
    if _has_too_many_values(data):
        raise ValueError(f"it has more than {MAX_VALUES:,} values")
    try:
        value = _DECODER.decode(data.decode(errors="replace"))
    except RecursionError:
        raise ValueError(f"it is nested more than {MAX_DEPTH} deep") from None
    except ValueError:
        raise ValueError("it is not JSON") from None
    if not isinstance(value, dict):
        raise ValueError("it is not a JSON object")
    if len(data) > 2 * MAX_DEPTH and _is_too_deep(value):
        raise ValueError(f"it is nested more than {MAX_DEPTH} deep")
    return value


def printable(text: object, most: int = 300) -> str:
    """Guest text, made fit to stand in one of Cellwall's own messages."""
    return "".join(each if each.isprintable() or each == "\n" else "?" for each in str(text)[:most])


@dataclass(frozen=True)
class GuestMessage:
    """Metadata and content stay unparsed until they are wanted: most of a flood never is."""

    type: str
    parent: dict[str, str]
    metadata: bytes
    content: bytes
    buffers: list[bytes]

    @property
    def parent_id(self) -> str:
        return self.parent.get("msg_id", "")

    @property
    def size(self) -> int:
        return len(self.metadata) + len(self.content) + sum(len(each) + 64 for each in self.buffers)


def _header(data: bytes) -> dict[str, str]:
    if len(data) > _MAX_HEADER:
        raise ValueError("it is too large")
    header = parse_object(data)
    values = ((name, header.get(name)) for name in _HEADER_FIELDS)
    return {name: value for name, value in values if isinstance(value, str) and len(value) <= _MAX_FIELD}


def parse_message(parts: list[bytes]) -> GuestMessage:
    """Raises ValueError."""
    if len(parts) < 4:
        raise ValueError("a message has too few parts")
    try:
        header, parent = _header(parts[0]), _header(parts[1])
    except ValueError as error:
        raise ValueError(f"a message's header cannot be read: {error}") from None
    # Clients index these fields without looking, so a parent is whole or absent.
    whole = all(name in parent for name in ("msg_id", "msg_type"))
    parent = {"session": "", "username": "", "version": "5.3"} | parent if whole else {}
    return GuestMessage(header.get("msg_type", ""), parent, parts[2], parts[3], parts[4:])
