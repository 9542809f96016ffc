"""Puts secrets into a request's headers, and takes them out of what comes back. No I/O."""

import base64
import binascii
import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from urllib.parse import quote

from cellwall.model.secrets import Secret, placeholder_for

Headers = list[tuple[bytes, bytes]]

# With a secret in these, the framing or the target would change.
_NEVER_SWAPPED = (b"host", b"content-length", b"transfer-encoding", b"connection", b"upgrade")
# A reply that is compressed, or comes in parts, cannot be searched.
_DROPPED = (b"accept-encoding", b"te", b"sec-websocket-extensions")
_LEAST_MASKED = 4
_MOST_MASKED = 256


def _spellings(value: str) -> set[bytes]:
    escaped = json.dumps(value)[1:-1]
    spelled = {value, quote(value, safe=""), escaped, escaped.replace("/", "\\/")}
    return {*(each.encode() for each in spelled), base64.b64encode(value.encode()).rstrip(b"=")}


class Swapper:
    """For one connection. It masks all of a sandbox's secrets, since one host may quote another."""

    def __init__(self, own: Sequence[Secret], every: Iterable[Secret]) -> None:
        self.used: set[str] = set()
        self._own = own
        self._masked = {each for secret in every for each in _spellings(secret.value)}
        self._masked = {each for each in self._masked if len(each) >= _LEAST_MASKED}
        self._held = b""

    def _swapped(self, text: bytes) -> bytes:
        for secret in self._own:
            if (placeholder := placeholder_for(secret.name).encode()) in text:
                text = text.replace(placeholder, secret.value.encode())
                self.used.add(secret.name)
        return text

    def _header(self, name: bytes, value: bytes) -> bytes:
        if name.lower() in _NEVER_SWAPPED:
            return value
        with suppress(binascii.Error):
            if basic := re.fullmatch(rb"(?i:basic) +(\S+)", value):
                plain = base64.b64decode(basic[1], validate=True)
                if (swapped := self._swapped(plain)) != plain:
                    self._masked.add((encoded := base64.b64encode(swapped)).rstrip(b"="))
                    if len(self._masked) > _MOST_MASKED:
                        raise OverflowError("too many different credentials were sent on one connection")
                    return b"Basic " + encoded
        return self._swapped(value)

    def request_headers(self, headers: Headers) -> Headers:
        """Raises OverflowError."""
        kept = [(name, self._header(name, value)) for name, value in headers if name.lower() not in _DROPPED]
        return [*kept, (b"Accept-Encoding", b"identity")]

    def masked(self, text: bytes) -> bytes:
        """Of the same length, so that a reply's framing holds."""
        for each in sorted(self._masked, key=len, reverse=True):
            text = text.replace(each, b"*" * len(each))
        return text

    def masked_piece(self, piece: bytes) -> bytes:
        """Only an end that could begin a secret is held back, so a stream's events pass at once."""
        text = self.masked(self._held + piece)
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
