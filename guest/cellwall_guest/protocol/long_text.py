"""A short cut for writing a display's long strings as JSON. The kernel and the supervisor both take it."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

LONG = 1 << 16
_RARE_CONTROLS = bytes(code for code in range(0x20) if code != ord("\n"))

Plain = Callable[[object], bytes]


def as_json(value: object, plain: Plain) -> bytes:
    """Means the same as `plain(value)`, which must leave other than ASCII characters unescaped."""
    if (
        isinstance(value, dict)
        and isinstance(bundle := value.get("data"), dict)
        and any(map(_is_long, bundle.values()))
        and all(isinstance(key, str) for key in (*value, *bundle))
    ):
        return b"".join(_pieces(value, plain, bundle))
    return plain(value)


def _is_long(value: object) -> bool:
    return type(value) is str and len(value) >= LONG


def _pieces(mapping: Mapping[str, Any], plain: Plain, bundle: object = None) -> Iterator[bytes]:
    """`mapping` is not empty, and `bundle` is the one of its values to look into."""
    for place, (key, value) in enumerate(mapping.items()):
        yield (b"," if place else b"{") + plain(key) + b":"
        if value is bundle and isinstance(value, dict):
            yield from _pieces(value, plain)
        elif _is_long(value):
            yield b'"'
            # In slices that stay in the processor's cache.
            yield from (_escaped(value[start : start + LONG], plain) for start in range(0, len(value), LONG))
            yield b'"'
        else:
            yield plain(value)
    yield b"}"


def _escaped(text: str, plain: Plain) -> bytes:
    """json looks at each character in turn. Searching for the few that need an escape is much faster."""
    try:
        data = text.encode()
    except UnicodeEncodeError:
        return plain(text)[1:-1]
    if any(code in data for code in _RARE_CONTROLS):
        return plain(text)[1:-1]
    return data.replace(b"\\", b"\\\\").replace(b'"', b'\\"').replace(b"\n", b"\\n")
