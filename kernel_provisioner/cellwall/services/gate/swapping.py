"""Puts secrets into a request's headers. No I/O."""

import base64
import binascii
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

import h11

from cellwall.model.secrets import Secret, placeholder_for
from cellwall.services.gate.exchange import NotPassed, Passing
from cellwall.services.gate.masking import Mask

# With a secret in these, the framing or the target would change.
_NEVER_SWAPPED = (b"host", b"content-length", b"transfer-encoding", b"connection", b"upgrade")
# A reply that is compressed, or comes in parts, cannot be searched.
_DROPPED = (b"accept-encoding", b"te", b"sec-websocket-extensions", b"range", b"request-range")
_MOST_LOGINS = 256


class Swapper:
    """For one connection. It masks all of a sandbox's secrets, since one host may quote another."""

    def __init__(self, own: Sequence[Secret], every: Iterable[str], on_use: Callable[[str], None]) -> None:
        self._own, self._on_use = own, on_use
        self._masked = set(every)

    def _swapped(self, text: bytes) -> bytes:
        for secret in self._own:
            if (placeholder := placeholder_for(secret.name).encode()) in text:
                text = text.replace(placeholder, secret.value.encode())
                self._on_use(secret.name)
        return text

    def _header(self, name: bytes, value: bytes) -> bytes:
        if name.lower() in _NEVER_SWAPPED:
            return value
        with suppress(binascii.Error):
            if basic := re.fullmatch(rb"(?i:basic) +(\S+)", value):
                plain = base64.b64decode(basic[1], validate=True)
                if (swapped := self._swapped(plain)) != plain:
                    self._masked.add((encoded := base64.b64encode(swapped)).rstrip(b"=").decode())
                    if len(self._masked) > _MOST_LOGINS:
                        raise NotPassed("too many different credentials were sent on one connection")
                    return b"Basic " + encoded
        return self._swapped(value)

    def pass_on(self, request: h11.Request) -> Passing:
        kept = (each for each in request.headers.raw_items() if each[0].lower() not in _DROPPED)
        headers = [
            *((name, self._header(name, value)) for name, value in kept),
            (b"Accept-Encoding", b"identity"),
        ]
        passing = request.method, request.target, headers, Mask(self._masked)
        # Several ranges are answered with the whole, as any server may.
        asked = re.fullmatch(rb"(?i:bytes)=(\d{0,18})-(\d{0,18})", dict(request.headers).get(b"range", b""))
        if asked and any(asked.groups()) and request.method in (b"GET", b"HEAD"):
            return _Widened(*passing).ask_for(*(int(each) if each else None for each in asked.groups()))
        return Passing(*passing)


class _Widened(Passing):
    """A range could hold part of a secret. So a wider one is fetched and masked, and then cut to size."""

    _skipped, _left = 0, float("inf")

    def ask_for(self, first: int | None, last: int | None) -> Passing:
        self._first, self._last, margin = first, last, self.mask.longest
        start = "" if first is None else max(first - margin, 0)
        self.headers.append((b"Range", f"bytes={start}-{'' if last is None else last + margin}".encode()))
        return self

    def reply(self, response: h11.Response) -> h11.Response:
        if response.status_code != 206:
            return super().reply(response)
        if not (
            given := re.fullmatch(
                rb"bytes (\d+)-(\d+)/(\S+)", dict(response.headers).get(b"content-range", b"")
            )
        ):
            raise NotPassed("the server did not say which range it sent")
        start, end, total = int(given[1]), int(given[2]), given[3]
        first = max(end + 1 - (self._last or 0), start) if self._first is None else self._first
        last = end if self._first is None or self._last is None else min(self._last, end)
        self._skipped, self._left = first - start, (size := max(last + 1 - first, 0))
        outdated = (
            b"content-range",
            b"content-length",
            b"transfer-encoding",
            b"content-md5",
            b"content-digest",
        )
        headers = [each for each in response.headers.raw_items() if each[0].lower() not in outdated]
        extent = b"%d-%d" % (first, last) if size else b"*"
        headers += [(b"Content-Range", b"bytes %s/%s" % (extent, total)), (b"Content-Length", b"%d" % size)]
        if first < start:
            raise NotPassed("the server sent another range than was asked for")
        return super().reply(
            h11.Response(
                status_code=206 if size else 416, headers=headers, reason=response.reason * bool(size)
            )
        )

    def received(self, data: bytes, is_last: bool) -> bytes:
        data = super().received(data, is_last)
        kept = data[self._skipped :]
        kept = kept[: int(min(self._left, len(kept)))]
        self._skipped, self._left = max(self._skipped - len(data), 0), self._left - len(kept)
        return kept
