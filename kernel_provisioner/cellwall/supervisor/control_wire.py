"""The control API's framing: two lengths, a JSON object, and optional raw bytes.

A connection carries one call. The request is `{"api", "call", "arguments"}`, and the answer is any number of
`{"item"}`, then `{"result"}` or `{"error"}`. Hanging up drops a call that waits, and stops a running cell as
a timeout does.
"""

import asyncio
import json
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from cellwall.model.messages import too_long
from cellwall.model.order import another_release

_PIECE = 1 << 20
_FRAMING = 1
_HEAD = struct.Struct("!HII")


@dataclass(frozen=True)
class Envelope:
    fields: dict[str, Any]
    data: bytes = b""


def write_envelope(writer: asyncio.StreamWriter, fields: Mapping[str, Any], data: bytes = b"") -> None:
    text = json.dumps(fields, ensure_ascii=False).encode(errors="surrogatepass")
    writer.write(_HEAD.pack(_FRAMING, len(text), len(data)) + text + data)


async def read_envelope(reader: asyncio.StreamReader, longest_text: int = 1 << 32) -> Envelope:
    """Raises EOFError when the other end has gone, and SandboxError for what is not read."""
    framing, text, data = _HEAD.unpack(await reader.readexactly(_HEAD.size))
    if text > longest_text:
        for start in range(0, text + data, _PIECE):
            await reader.readexactly(min(_PIECE, text + data - start))
        raise too_long(text)
    if framing != _FRAMING:
        raise another_release()
    return Envelope(json.loads(await reader.readexactly(text)), await reader.readexactly(data))
