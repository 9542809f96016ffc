"""A guest's connections through the gate: orders each from the gate's process, bounds it, and counts it."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from cellwall.model.addresses import address_of, why_not_reached
from cellwall.model.destinations import parse_destination
from cellwall.sandbox.connections import Connections
from cellwall.services.gate.client import NO_RECORDS, Answer, GateProcess, Records
from cellwall.services.gate.traffic import Traffic
from cellwall_guest.protocol.outside import MOST_CONNECTIONS, Opening, join, ports_open_to
from cellwall_guest.protocol.splices import Splice

MOST_A_SECOND = 500
LONGEST_SILENCE, LONGEST_LIFE = 3600, 24 * 3600
OVER_LIMIT = "the sandbox has reached its network_limit"
_RUN_AGAIN = "a cell that an undo runs again may not use the network"


@dataclass(eq=False)
class _Connection:
    host: str
    port: int
    owner: Connections
    splice: Splice
    address: str = ""
    began: float = field(default_factory=time.monotonic)
    moved: float = field(default_factory=time.monotonic)

    def __str__(self) -> str:
        return join(self.host, self.port)


class Passage:
    def __init__(
        self,
        setup: Callable[[], dict[str, Any]],
        most_bytes: Callable[[], int],
        on_refusal: Callable[[str, str, str | None], None],
        may_pass: Callable[[], bool] = lambda: True,
        ask: Callable[[str, Callable[[bool], None]], bool] = lambda wish, then: False,
    ) -> None:
        """`on_refusal` is given a destination, half a sentence, and a destination to ask for.

        `may_pass` is called for each connection, and whenever bytes move. `ask` has a person asked while a
        connection waits, and gives whether it will tell the answer.
        """
        self._may_pass = may_pass
        self._ask = ask
        self.traffic = Traffic()
        self._setup = setup
        self._most_bytes = most_bytes
        self._on_refusal = on_refusal
        self._openings: list[Opening] = []
        self._open: set[_Connection] = set()
        self._unanswered = 0
        self._next_turn = 0.0
        self._gate: GateProcess | None = None

    def gate(self) -> GateProcess:
        """Started if need be. Raises OSError."""
        if self._gate is None or self._gate.has_ended:
            self._gate = GateProcess(self._setup(), self._take_report)
            self._gate.set_openings(self._openings)
        return self._gate

    def rest(self) -> None:
        """While there is no guest, or nothing is open."""
        if self._gate is not None:
            self._gate.end()

    def set_openings(self, openings: list[Opening]) -> None:
        self._openings = openings
        for each in list(self._open):
            if not self._is_granted(each):
                self._refuse(each, "its grant was withdrawn")
        if not openings:
            self.rest()
        elif self._gate is not None and not self._gate.has_ended:
            self._gate.set_openings(openings)

    def _is_granted(self, connection: _Connection) -> bool:
        address, port = address_of(connection.address), connection.port
        is_named = port in ports_open_to(connection.host, self._openings)
        return is_named and not (
            address and why_not_reached(connection.host, address, port, self._openings, False)
        )

    def serve(self, owner: Connections, splice: Splice, destination: str) -> bool:
        """False for what no agent of Cellwall's would ask."""
        try:
            host, port = parse_destination(destination, may_be_pattern=False)
        except ValueError:
            return False
        self._open.add(connection := _Connection(host, port, owner, splice))
        splice.on_close = partial(self._note_end, connection)
        splice.on_bytes = partial(self._count, connection)
        # Beyond the rate, connections wait their turn. Those that wait count against the guest's number.
        now = time.monotonic()
        self._next_turn = max(self._next_turn, now - 1) + 1 / MOST_A_SECOND
        if self._next_turn > now + 1:
            return False
        if self._next_turn > now:
            asyncio.get_running_loop().call_later(self._next_turn - now, self._order, connection)
        else:
            self._order(connection)
        return True

    def _order(self, connection: _Connection) -> None:
        if connection.splice.is_closed:
            return None
        if not self._is_granted(connection):
            return self._refuse(connection, "it is not granted", str(connection))
        if not self._may_pass():
            return self._refuse(connection, _RUN_AGAIN)
        if self.traffic.total >= self._most_bytes():
            return self._refuse(connection, OVER_LIMIT)
        if self._unanswered >= MOST_CONNECTIONS:
            return self._refuse(connection, "too many connections are waiting for their servers")
        try:
            gate = self.gate()
        except OSError as error:
            return self._refuse(connection, f"the gate's process did not start ({error.strerror})")
        self._unanswered += 1
        return gate.connect(connection.host, connection.port, partial(self._take_answer, connection))

    def _take_answer(self, connection: _Connection, answer: Answer) -> None:
        self._unanswered -= 1
        connection.address = answer.address

        def go_on(is_granted: bool) -> None:
            self._order(connection) if is_granted else self._refuse(connection, answer.why, answer.wish)

        if answer.sock is None:
            return None if answer.wish and self._ask(answer.wish, go_on) else go_on(False)
        if not self._is_granted(connection):
            answer.sock.close()
            return self._refuse(connection, "its grant was withdrawn")
        tally = self.traffic.of(str(connection))
        tally.connections += 1
        tally.addresses.add(answer.address or "unknown")
        return connection.owner.join(connection.splice, answer.sock)

    async def look_up(self, name: str, kind: int) -> Records:
        try:
            return await self.gate().look_up(name, kind)
        except OSError:
            return NO_RECORDS

    def _take_report(self, told: dict[str, Any]) -> None:
        self.traffic.of(told["destination"]).secrets.update(told.get("secrets", ()))
        if "why" in told:
            self.note_refusal(told["destination"], told["why"])

    def note_refusal(self, destination: str, why: str, wish: str | None = None) -> None:
        tally = self.traffic.of(destination)
        tally.refused, tally.why = tally.refused + 1, why
        self._on_refusal(destination, why, wish)

    def _refuse(self, connection: _Connection, why: str, wish: str | None = None) -> None:
        if not connection.splice.is_closed:
            self.note_refusal(str(connection), why, wish)
            connection.owner.cut(connection.splice)

    def _count(self, connection: _Connection, sent: int, received: int) -> None:
        tally, connection.moved = self.traffic.of(str(connection)), time.monotonic()
        tally.sent, tally.received = tally.sent + sent, tally.received + received
        self.traffic.total += sent + received
        if not self._may_pass():
            self._refuse(connection, _RUN_AGAIN)
        elif self.traffic.total > self._most_bytes():
            self._refuse(connection, OVER_LIMIT)

    def _note_end(self, connection: _Connection) -> None:
        with suppress(KeyError):
            self._open.remove(connection)
            self.traffic.of(str(connection)).seconds += time.monotonic() - connection.began

    def cut_old(self, now: float) -> None:
        for each in list(self._open):
            if now - each.moved > LONGEST_SILENCE:
                self._refuse(each, "the connection was silent for an hour")
            elif now - each.began > LONGEST_LIFE:
                self._refuse(each, "the connection was open for a day")
