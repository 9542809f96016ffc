"""Jupyter's wire format towards clients: framing, signing and headers. No I/O."""

import hmac
import json
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from typing import Any

from cellwall.model.messages import ClientMessage, Headers
from cellwall.sandbox.encoding import encode
from cellwall_guest.protocol.frames import Lane

_DELIMITER = b"<IDS|MSG>"
_REMEMBERED_SIGNATURES = 1 << 13


class Wire:
    def __init__(self, key: bytes, scheme: str) -> None:
        self._signer = hmac.new(key, digestmod=scheme.removeprefix("hmac-")) if key else None
        self._headers = Headers()
        self._seen: OrderedDict[bytes, None] = OrderedDict()

    def _sign(self, parts: Sequence[bytes]) -> bytes:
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

    def unpack(self, lane: Lane, frames: list[bytes]) -> ClientMessage:
        """Raises ValueError for a message that is malformed, wrongly signed or replayed."""
        split = frames.index(_DELIMITER)
        signature, *parts = frames[split + 1 :]
        if self._signer is not None:
            if not hmac.compare_digest(signature, self._sign(parts[:4])) or signature in self._seen:
                raise ValueError("its signature is wrong or was used before")
            self._seen[signature] = None
            if len(self._seen) > _REMEMBERED_SIGNATURES:
                self._seen.popitem(last=False)
        header, _, metadata, content = (json.loads(part.decode(errors="replace")) for part in parts[:4])
        if not all(isinstance(each, dict) for each in (header, metadata, content)):
            raise ValueError("a part of it is not an object")
        if not all(isinstance(header.get(name), str) for name in ("msg_id", "msg_type")):
            raise ValueError("its header lacks an id or a type")
        return ClientMessage(lane, frames[:split], header, metadata, content, parts[4:])
