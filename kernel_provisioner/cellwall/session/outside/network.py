"""Keeps the gate and the guest in step with the destinations that are open, and reports on both."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from typing import Any

from cellwall.model.destinations import covers, openings_of, parse_destination
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.events import EventFeed
from cellwall.model.grants import LIMIT, NETWORK, Wish
from cellwall.model.locations import named_bundles
from cellwall.model.secrets import Secret
from cellwall.model.settings import Settings
from cellwall.model.tasks import Tasks
from cellwall.sandbox.guest import Guest
from cellwall.services.gate.client import NO_RECORDS
from cellwall.services.gate.passage import OVER_LIMIT, Passage
from cellwall.services.gate.trust import trusted_authorities
from cellwall.session.core.cell import RunningCells
from cellwall.session.core.session import Session
from cellwall.session.core.step_store import StepStore
from cellwall.session.grants.grants import Grants
from cellwall.session.grants.waiting import Waiting
from cellwall.session.outside.sought_hosts import destinations_sought, subject_for
from cellwall.store.gate_key import authority_seed
from cellwall.store.home import Home
from cellwall.workspace.agent import AgentError
from cellwall.workspace.claim import Claim
from cellwall_guest.protocol import calls, outside

_MOST_KEPT = 20
_LOG_EVERY = 10
_NOT_GRANTED = "it is not granted"
_OLD_GUEST = (
    "This interpreter comes from a checkpoint of an earlier release, which cannot use the gate. Restart the "
    "kernel to reach what was granted."
)


class Network:
    def __init__(
        self,
        home: Home,
        settings: Settings,
        secrets: Sequence[Secret],
        claim: Claim,
        session: Session,
        grants: Grants,
        waiting: Waiting,
        running: RunningCells,
        steps: StepStore,
        feed: EventFeed,
    ) -> None:
        self._home = home
        self._settings = settings
        self._secrets = self._profiles_secrets = list(secrets)
        self._waiting = waiting
        self._running = running
        self._decisions = Tasks(session.tasks)
        self._claim = claim
        self._session = session
        self._grants = grants
        self._steps = steps
        self._feed = feed
        self.passage = Passage(
            self._setup,
            lambda: settings.limits.network_limit,
            self._note_refusal,
            lambda: steps.may_reach_outside("the network"),
            self._ask_about,
        )
        self._openings: list[outside.Opening] = []
        self._shown: list[outside.Opening] | None = None  # What the guest has; None if that is not known.
        self._has_authorities, self._trusts_more = False, bool(named_bundles())
        self._own_authority = ""
        self._turn = asyncio.Lock()
        self._reported: dict[str, None] = {}
        self._refusals: dict[str, tuple[str, str | None]] = {}
        self._logged_at = time.monotonic()
        self.follow_grants()

    def _setup(self) -> dict[str, Any]:
        seed = authority_seed(self._home, self._claim.owner) if self._secrets else b""
        secrets = [asdict(each) for each in self._secrets]
        return {"rules": self._settings.policy.rules, "secrets": secrets, "seed": seed.hex()}

    def follow_grants(self) -> None:
        if (openings := openings_of(self._grants.destinations)) != self._openings:
            self._openings = openings
            self.passage.set_openings(openings)
            self._tell_soon()

    def add_secrets(self, granted: Sequence[Secret]) -> None:
        """The gate takes its secrets as it starts, so a change cuts the connections that are open."""
        if (secrets := [*self._profiles_secrets, *granted]) != self._secrets:
            self._secrets, self._has_authorities, self._own_authority = secrets, False, ""
            self.passage.rest()

    def adopt(self, guest: Guest, is_new: bool) -> None:
        connections = guest.link.connections
        connections.services[outside.CONNECT.strip()] = self.passage.serve
        connections.on_refused = self._note_report
        connections.on_look_up = partial(self._note_look_up, guest)
        connections.on_wanted = partial(self._note_wanted, guest)
        self._shown, self._has_authorities = [] if is_new else None, False
        self._tell_soon()

    def part(self) -> None:
        self.passage.rest()
        self._log()

    def _tell_soon(self) -> None:
        """A thread or a running cell need not wait for the next cell."""

        async def tell() -> None:
            with suppress(SandboxError):
                if (guest := await self._session.if_awake()) is not None:
                    await self.tell_guest(guest)

        if self._session.guest is not None and self._openings != self._shown:
            self._session.tasks.start(tell())

    @property
    def _owes_authorities(self) -> bool:
        """A client may read them as it is imported, so those that the image lacks come first of all."""
        return not self._has_authorities and bool(self._openings or self._secrets or self._trusts_more)

    async def tell_guest(self, guest: Guest) -> None:
        if self._shown == self._openings and not self._owes_authorities:
            return
        async with self._turn:
            openings, owes = self._openings, self._owes_authorities
            if not guest.agent.offers(calls.OpenGate.name):
                if openings and self._shown != openings:
                    self._session.mailbox.tell(_OLD_GUEST)
            elif self._shown != openings or owes:
                listened = [each for each in openings if not outside.pinned_address(each[0])]
                call = calls.OpenGate(listened, await self._authorities() if owes else b"")
                with suppress(AgentError):
                    self._tell_of_taken(await guest.agent.call(call))
            if guest is self._session.guest:
                self._shown, self._has_authorities = openings, self._has_authorities or owes

    async def _authorities(self) -> bytes:
        if self._secrets and not self._own_authority:
            try:
                self._own_authority = await asyncio.shield(self.passage.gate().authority)
            except (OSError, ValueError) as error:
                raise SandboxError(
                    ErrorCode.BACKEND_UNAVAILABLE, f"The gate did not start: {error}."
                ) from None
        own = self._own_authority.encode()
        return (own and outside.OWN_AUTHORITY + own) + trusted_authorities()

    def _tell_of_taken(self, taken: list[str]) -> None:
        for host, port in self._openings:
            if (destination := outside.join(host, port)) in taken:
                self._session.mailbox.tell(
                    f"{destination} is granted, but a server in the sandbox has port {port}. End that "
                    "server, and grant it again."
                )

    def _note_report(self, destination: str) -> None:
        with suppress(ValueError):
            destination = outside.join(*parse_destination(destination[:300], may_be_pattern=False))
            if len(self._reported) < _MOST_KEPT:
                self._reported[destination] = None
            self._count_refusal(destination)

    def _count_refusal(self, destination: str) -> None:
        if not destination.startswith("127."):
            tally = self.passage.traffic.of(destination)
            tally.refused, tally.why = tally.refused + 1, _NOT_GRANTED

    def _note_wanted(self, guest: Guest, destination: str) -> bool:
        return self._decisions.count < _MOST_KEPT and self._decisions.start(self._decide(guest, destination))

    async def _decide(self, guest: Guest, destination: str) -> None:
        granted = None
        try:
            with suppress(ValueError, SandboxError):
                host, port = parse_destination(destination[:300], may_be_pattern=False)
                code = "\n".join(cell.code for cell in self._running.in_guest())
                subject = None if host.startswith(outside.ALIASES) else subject_for(host, port, code)
                if subject and await self._waiting.wanted(Wish(NETWORK, subject)):
                    await self.tell_guest(guest)
                    granted = subject
                else:
                    self._count_refusal(outside.join(host, port))
        finally:
            if granted is None:
                guest.agent.notify(calls.Decided(destination))
        if granted is None:
            return
        with suppress(AgentError, SandboxError):
            # A resolver waits for a few minutes at most, and a program may have a time-out of its own.
            if await guest.agent.call(calls.Decided(destination)):
                why = f"A program in the cell gave up waiting for {granted} before it was allowed"
                for cell in self._running.in_guest():
                    cell.stop_for(SandboxError(ErrorCode.NOT_ALLOWED, why))

    def _ask_about(self, subject: str, then: Callable[[bool], None]) -> bool:
        async def ask() -> None:
            is_granted = False
            try:
                is_granted = await self._waiting.wanted(Wish(NETWORK, subject))
            finally:
                then(is_granted)

        return self._decisions.count < outside.MOST_CONNECTIONS and self._decisions.start(ask())

    def _note_look_up(self, guest: Guest, name: str, kind: int) -> bool:
        async def answer() -> None:
            may_pass = self._steps.may_reach_outside("the network")
            found = await self.passage.look_up(name, kind) if may_pass and self._openings else NO_RECORDS
            guest.agent.notify(calls.Records(name, kind, *found))

        return len(name) < 256 and self._decisions.count < _MOST_KEPT and self._decisions.start(answer())

    def _note_refusal(self, destination: str, why: str, wish: str | None) -> None:
        if len(self._refusals) < _MOST_KEPT:
            self._refusals[destination] = why, wish
            if wish:  # Its connection has been cut, so there is no call to hold.
                self._decisions.start(self._waiting.wanted(Wish(NETWORK, wish), can_wait=False))

    def after_cell(self, code: str, error: str) -> tuple[list[Wish], list[str]]:
        """What a grant could lift, and notes on what the gate did not pass."""
        reported, self._reported = self._reported, {}
        refusals, self._refusals = self._refusals, {}
        self._log()
        sought = destinations_sought(reported, code, error)
        notes = [f"The gate did not carry {each}: {why}." for each, (why, _) in list(refusals.items())[:5]]
        for each in sought if "unreachable" in error else ():
            if covers(self._grants.destinations, each) and each[:1].isdigit():
                name = outside.name_for_address(outside.split(each)[0])
                notes.append(
                    f"{each} is granted, but a library with sockets of its own needs the name {name}."
                )
        wishes = [Wish(NETWORK, each) for each in (*(wish for _, wish in refusals.values() if wish), *sought)]
        if any(why == OVER_LIMIT for why, _ in refusals.values()):
            wishes.append(Wish(LIMIT, f"network_limit={2 * self._settings.limits.network_limit}"))
        return wishes, notes

    def watch(self) -> None:
        """Ends connections that are too old or too silent, and writes the traffic to the log."""
        self.passage.cut_old(now := time.monotonic())
        if now - self._logged_at > _LOG_EVERY:
            self._log()

    def _log(self) -> None:
        self._logged_at = time.monotonic()
        for destination, tally in self.passage.traffic.take().items():
            if tally.sent:
                self._steps.history.note_sending(destination)
            self._feed.emit("network", destination=destination, **tally.to_json())
