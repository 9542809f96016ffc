"""Answers what a guest starts by itself: its calls and its substreams. No I/O.

Their size is bounded by the lanes' limits, and their number and rate here.
"""

import time
from collections.abc import Callable, Mapping
from typing import Any

from cellwall_guest.protocol import calls
from cellwall_guest.protocol.calls import Call
from cellwall_guest.protocol.framing import PeerError
from cellwall_guest.protocol.shapes import plain

MOST_AT_ONCE = 200
MOST_A_SECOND = 100
_MAX_ID = 64

# Each takes its call's fields as arguments, and gives its result.
Services = Mapping[type[Call[Any]], Callable[..., object]]


class GuestCalls:
    def __init__(self, services: Services, clock: Callable[[], float] = time.monotonic) -> None:
        self._services = services
        self._by_name = {kind.name: kind for kind in services}
        self._clock = clock
        self._allowed, self._counted_at = float(MOST_AT_ONCE), clock()

    def count(self) -> None:
        """One more call or substream. Raises `PeerError`."""
        now = self._clock()
        self._allowed = min(MOST_AT_ONCE, self._allowed + (now - self._counted_at) * MOST_A_SECOND) - 1
        self._counted_at = now
        if self._allowed < 0:
            raise PeerError(f"it made more than {MOST_A_SECOND} calls a second")

    def answer(self, message: dict[str, Any], data: list[bytes]) -> list[bytes] | None:
        """None for a call that wants no answer. Raises `PeerError`."""
        self.count()
        number, name = message.get("id"), message["name"]
        if not isinstance(name, str) or not (
            number is None or (isinstance(number, str) and len(number) <= _MAX_ID)
        ):
            raise PeerError("a call has a bad name or id")
        if (kind := self._by_name.get(name)) is None:
            return None if number is None else calls.pack_unsupported(number)
        try:
            call = calls.unpack_call(kind, message, data)
        except ValueError as error:
            raise PeerError(f"its call {name} is malformed: {error}") from None
        result = self._services[kind](**plain(call))
        return None if number is None else calls.pack_result(number, result)
