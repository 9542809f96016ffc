"""Writes a message's parts as compact JSON."""

import json
from collections.abc import Mapping
from typing import Any

from cellwall_guest.protocol.long_text import as_json

_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))


def encode(value: Mapping[str, Any]) -> bytes:
    return as_json(value, _plain)


def _plain(value: object) -> bytes:
    return _ENCODER.encode(value).encode(errors="replace")
