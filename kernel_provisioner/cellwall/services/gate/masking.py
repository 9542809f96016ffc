"""Writes * over secrets in what a server sends, keeping its length, so that the framing holds. No I/O."""

import base64
import json
from collections.abc import Iterable
from urllib.parse import quote

_LEAST_MASKED = 4


def _spellings(value: str) -> set[bytes]:
    escaped, encoded = json.dumps(value)[1:-1], base64.b64encode(value.encode()).rstrip(b"=").decode()
    spelled = {value, quote(value, safe=""), escaped, escaped.replace("/", "\\/"), encoded}
    return {each.encode() for each in (*spelled, quote(encoded, safe=""), value.encode().hex(" "))}


class Mask:
    """For one reply."""

    def __init__(self, values: Iterable[str]) -> None:
        spelled = {each for value in values if len(value) >= _LEAST_MASKED for each in _spellings(value)}
        self._masked = sorted(spelled, key=len, reverse=True)
        self.longest = max(map(len, spelled), default=0)
        self._held = b""

    def whole(self, text: bytes) -> bytes:
        for each in self._masked:
            text = text.replace(each, b"*" * len(each))
        return text

    def piece(self, piece: bytes) -> bytes:
        """Only an end that could begin a secret is held back, so a stream's events pass at once."""
        text = self.whole(self._held + piece)
        start = min((_start_of_part(text, each) for each in self._masked), default=len(text))
        self._held = text[start:]
        return text[:start]

    def rest(self) -> bytes:
        held, self._held = self._held, b""
        return held


def _start_of_part(text: bytes, secret: bytes) -> int:
    start = max(0, len(text) - len(secret) + 1)
    while (start := text.find(secret[:1], start)) >= 0:
        if secret.startswith(text[start:]):
            return start
        start += 1
    return len(text)
