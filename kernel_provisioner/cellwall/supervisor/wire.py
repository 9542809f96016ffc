"""Jupyter's wire format towards clients: framing, signing and headers. No I/O."""

import hmac
import json
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from typing import Any

from cellwall.model.messages import LONGEST_CELL, ClientMessage, Headers, too_long
from cellwall.sandbox.encoding import encode
from cellwall_guest.protocol.frames import Lane

_DELIMITER = b"<IDS|MSG>"
_REMEMBERED_SIGNATURES = 1 << 13


class Wire:
    def __init__(self, key: bytes, scheme: str) -> None:
        self._signer = hmac.new(key, digestmod=scheme.removeprefix("hmac-")) if key else None
        self._headers = Headers()
        self._seen: OrderedDict[bytes, None] = OrderedDict()

    def _sign(self, parts: Sequence[bytes | memoryview]) -> bytes:
        if self._signer is None:
            return b""
        signer = self._signer.copy()
        for part in parts:
            signer.update(part)
        return signer.hexdigest().encode()

    def pack(
        self,
        msg_type: str,
        parent: Mapping[str, Any],
        metadata: Mapping[str, Any],
        content: Mapping[str, Any],
    ) -> list[bytes]:
        parts = [encode(each) for each in (self._headers.new(msg_type), parent, metadata, content)]
        return [_DELIMITER, self._sign(parts), *parts]

    def unpack(self, lane: Lane, frames: Sequence[memoryview]) -> ClientMessage:
        """Raises ValueError for a message that is malformed, wrongly signed or replayed."""
        split = [each == _DELIMITER for each in frames].index(True)
        signed, *parts = frames[split + 1 :]
        signature = bytes(signed)
        if self._signer is not None:
            if not hmac.compare_digest(signature, self._sign(parts[:4])) or signature in self._seen:
                raise ValueError("its signature is wrong or was used before")
            self._seen[signature] = None
            if len(self._seen) > _REMEMBERED_SIGNATURES:
                self._seen.popitem(last=False)
        header, _, metadata = (json.loads(str(part, errors="replace")) for part in parts[:3])
        (text,) = parts[3:4]
        is_cell = isinstance(header, dict) and header.get("msg_type") == "execute_request"
        refusal = too_long(len(text)) if is_cell and len(text) > LONGEST_CELL else None
        content = {"code": ""} if refusal else json.loads(str(text, errors="replace"))
        if not all(isinstance(each, dict) for each in (header, metadata, content)):
            raise ValueError("a part of it is not an object")
        if not all(isinstance(header.get(name), str) for name in ("msg_id", "msg_type")):
            raise ValueError("its header lacks an id or a type")
        identities, buffers = list(map(bytes, frames[:split])), list(map(bytes, parts[4:]))
        return ClientMessage(lane, identities, header, metadata, content, buffers, refusal)
