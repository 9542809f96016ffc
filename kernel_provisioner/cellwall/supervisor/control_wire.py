"""The control API's framing: two lengths, a JSON object, and optional raw bytes."""

import asyncio
import json
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

VERSION = 1
_HEAD = struct.Struct("!HII")


@dataclass(frozen=True)
class Envelope:
    fields: dict[str, Any]
    data: bytes = b""


def write_envelope(writer: asyncio.StreamWriter, fields: Mapping[str, Any], data: bytes = b"") -> None:
    text = json.dumps(fields).encode()
    writer.write(_HEAD.pack(VERSION, len(text), len(data)) + text + data)


async def read_envelope(reader: asyncio.StreamReader) -> Envelope:
    """Raises EOFError when the other end has gone."""
    version, text, data = _HEAD.unpack(await reader.readexactly(_HEAD.size))
    if version > VERSION:
        raise ValueError(f"the other end speaks version {version} of the control API, and this one {VERSION}")
    return Envelope(json.loads(await reader.readexactly(text)), await reader.readexactly(data))
