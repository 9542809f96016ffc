"""Jupyter's wire format towards clients: framing, signing and headers. No I/O."""

import hmac
import itertools
import json
import uuid
from collections import OrderedDict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from cellwall.supervisor.encoding import encode
from cellwall_guest.frames import Lane

_DELIMITER = b"<IDS|MSG>"
_REMEMBERED_SIGNATURES = 1 << 13


def timestamp() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")


@dataclass(frozen=True)
class ClientMessage:
    lane: Lane
    identities: list[bytes]
    header: dict[str, Any]
    metadata: dict[str, Any]
    content: dict[str, Any]
    buffers: list[bytes]

    @property
    def id(self) -> str:
        return str(self.header["msg_id"])

    @property
    def type(self) -> str:
        return str(self.header["msg_type"])

    @property
    def reply_type(self) -> str:
        return self.type.removesuffix("_request") + "_reply"


class Headers:
    """Clones of a template share ipykernel's ids, so every message gets a header from here."""

    def __init__(self) -> None:
        self._session = str(uuid.uuid4())
        self._numbers = itertools.count()

    def new(self, msg_type: str) -> dict[str, Any]:
        return {
            "msg_id": f"{self._session}_{next(self._numbers)}",
            "msg_type": msg_type,
            "username": "sandbox",
            "session": self._session,
            "date": timestamp(),
            "version": "5.4",
        }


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
