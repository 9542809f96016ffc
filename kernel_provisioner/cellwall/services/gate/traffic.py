"""What has passed the gate, summed by destination, so that a flood cannot fill the audit log. No I/O."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

_MOST_DESTINATIONS = 100
_MOST_ADDRESSES = 8
OTHERS = "(others)"


@dataclass
class Tally:
    connections: int = 0
    sent: int = 0
    received: int = 0
    seconds: float = 0  # For which the connections that have ended were open.
    refused: int = 0
    why: str | None = None  # Of the latest refusal.
    addresses: set[str] = field(default_factory=set)
    secrets: Counter[str] = field(default_factory=Counter)  # How many requests each was put into.

    def to_json(self) -> dict[str, Any]:
        shown = {"seconds": round(self.seconds, 3), "addresses": sorted(self.addresses)[:_MOST_ADDRESSES]}
        return vars(self) | shown | {"secrets": dict(self.secrets)}


class Traffic:
    def __init__(self) -> None:
        self.total = 0  # Bytes, both ways, since the supervisor started.
        self._tallies: dict[str, Tally] = {}

    def of(self, destination: str) -> Tally:
        if (tally := self._tallies.get(destination)) is None:
            is_full = len(self._tallies) >= _MOST_DESTINATIONS
            tally = self._tallies.setdefault(OTHERS if is_full else destination, Tally())
        return tally

    def take(self) -> dict[str, Tally]:
        """Since the last call."""
        taken, self._tallies = self._tallies, {}
        return taken
