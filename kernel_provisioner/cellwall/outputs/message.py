"""A message on its way to clients, and checked readers for the untrusted JSON inside it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

# Longer collections are cut, so that no loop over guest JSON holds up the event loop.
MAX_ITEMS = 100_000


@dataclass(frozen=True)
class Output:
    msg_type: str
    content: dict[str, Any]
    metadata: dict[str, Any] = field(default_factory=dict)
    buffers: Sequence[bytes] = ()


def as_text(value: object, default: str = "") -> str:
    return value if isinstance(value, str) else default


def as_int(value: object, default: int = 0) -> int:
    return value if type(value) is int and abs(value) < 2**53 else default


def as_dict(value: object) -> dict[str, Any]:
    if not isinstance(value, dict):
        return {}
    return value if len(value) <= MAX_ITEMS else dict(islice(value.items(), MAX_ITEMS))


def as_list(value: object) -> list[Any]:
    return value[:MAX_ITEMS] if isinstance(value, list) else []


def as_texts(value: object) -> list[str]:
    return [item for item in as_list(value) if isinstance(item, str)]


def is_number(value: object) -> bool:
    return isinstance(value, int) or (isinstance(value, float) and math.isfinite(value))
