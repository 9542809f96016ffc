"""Writes a message's parts as compact JSON, with a short cut for the long strings of a display."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

LONG = 1 << 16
_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))
_RARE_CONTROLS = bytes(code for code in range(0x20) if code != ord("\n"))


def encode(value: Mapping[str, Any]) -> bytes:
    bundle = value.get("data")
    if isinstance(bundle, dict) and any(map(_is_long, bundle.values())):
        return b"".join(_pieces(value, bundle))
    return _plain(value)


def _plain(value: object) -> bytes:
    return _ENCODER.encode(value).encode(errors="replace")


def _is_long(value: object) -> bool:
    return isinstance(value, str) and len(value) >= LONG


def _pieces(mapping: Mapping[str, Any], bundle: object = None) -> Iterator[bytes]:
    """`mapping` is not empty, and `bundle` is the one of its values to look into."""
    for place, (key, value) in enumerate(mapping.items()):
        yield (b"," if place else b"{") + _plain(key) + b":"
        if value is bundle and isinstance(value, dict):
            yield from _pieces(value)
        elif _is_long(value):
            yield b'"'
            # In slices that stay in the processor's cache.
            yield from (_escaped(value[start : start + LONG]) for start in range(0, len(value), LONG))
            yield b'"'
        else:
            yield _plain(value)
    yield b"}"


def _escaped(text: str) -> bytes:
    """json looks at each character in turn. Searching for the few that need an escape is much faster."""
    data = text.encode(errors="replace")
    if any(code in data for code in _RARE_CONTROLS):
        return _plain(text)[1:-1]
    return data.replace(b"\\", b"\\\\").replace(b'"', b'\\"').replace(b"\n", b"\\n")
