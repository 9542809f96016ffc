"""Writes a message's parts as compact JSON."""

import json
from collections.abc import Mapping
from typing import Any

_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))


def encode(value: Mapping[str, Any]) -> bytes:
    return _ENCODER.encode(value).encode(errors="replace")
