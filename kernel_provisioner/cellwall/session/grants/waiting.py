"""Decides what becomes of a program that has reached for something withheld.

| Who is there | The program's call |
|---|---|
| the page that ran the cell | waits for the answer |
| nobody | finds it absent, and the cell fails for that |
| a program that set `ask=false` | finds it absent |

Each kind of thing has its own way of holding a call, and all of them end in `wanted`.
"""

import asyncio
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, suppress

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.grants import Wish, shown
from cellwall.sandbox.guest import Guest
from cellwall.session.core.activity import Activity
from cellwall.session.core.cell import Cell, RunningCells
from cellwall.session.core.held_look_up import HeldLookUp
from cellwall.session.core.pages import Pages
from cellwall.session.core.relay import Relay
from cellwall.session.core.session import Session
from cellwall.session.grants.asking import Asking
from cellwall.session.grants.grants import Grants
from cellwall.session.grants.request_wording import command
from cellwall_guest.protocol import calls
from cellwall_guest.protocol.frames import Lane

_LOOK_EVERY = 0.05
_LINE_PATIENCE = 1
_LONGEST_LINE = 120
_RUNS_ON_FOR = 3  # Seconds, after which a cell that is bound to fail is interrupted.
_MOST_NAMED = 3


def failure_for(lacks: list[Wish]) -> SandboxError:
    advice = (
        f"It needs {each.kind} {shown(each.subject)}: in the project's folder, run {command('allow', each)}, "
        f"or {command('deny', each)} to go on without it."
        for each in lacks[:_MOST_NAMED]
    )
    more = f" So it is with {len(lacks) - _MOST_NAMED} more." if len(lacks) > _MOST_NAMED else ""
    message = (
        "The cell reached for something that is withheld from the sandbox, so its result would be wrong."
    )
    return SandboxError(ErrorCode.NOT_ALLOWED, f"{message} {' '.join(advice)}{more}")


class Waiting:
    def __init__(
        self,
        session: Session,
        relay: Relay,
        running: RunningCells,
        pages: Pages,
        asking: Asking,
        grants: Grants,
        activity: Activity,
        look_up: HeldLookUp,
    ) -> None:
        self._activity = activity
        self._look_up = look_up
        self._session = session
        self._relay = relay
        self._running = running
        self._pages = pages
        self._asking = asking
        self._grants = grants
        self._loop = asyncio.get_running_loop()

    async def wanted(self, wish: Wish, cell: Cell | None = None, *, can_wait: bool = True) -> bool:
        """Gives whether it is granted by now. `cell` is for one that has not been sent yet."""
        self._grants.refresh()
        if is_met := self._grants.is_met(wish):
            return is_met
        cell = cell or next((each for each in self._running.in_guest() if each.is_seen), None)
        guest = self._session.guest
        if not self._asking.is_on or guest is None or (cell is None and self._relay.is_being_asked):
            return False  # The last is a completion, an inspection or a client's own code.
        if not self._may_be_asked(wish):
            self._session.mailbox.wish(wish)  # For its note.
            return False
        if cell is None:
            self._session.mailbox.wish(wish)
            self._session.mailbox.tell_once(
                f"Between cells, a program reached for {shown(wish.subject)}, which is withheld."
            )
            return False
        # One that has already gone on without something cannot be put right by an answer.
        if can_wait and not cell.request.lacks and self.may_wait(cell, guest):
            with cell.waiting(), cell.awaiting(wish), self._activity.waiting():
                await self.offer(wish, cell, guest, await _line_of(cell, guest))
            with cell.waiting():
                await guest.until_here()
        if not (is_met := self._grants.is_met(wish)) and not self._asking.is_denied(wish):
            self._go_without(wish, cell, guest)
        return is_met

    async def wait_before(self, cell: Cell, guest: Guest, wish: Wish) -> None:
        """For a cell that has not been sent, and that may go on without it."""
        with self._activity.waiting():
            await self.offer(wish, cell, guest)
        await guest.until_here()

    def wanted_by_thread(self, wish: Wish) -> bool:
        """For the thread that serves the guest's files. Raises TryAgain."""
        answer: Future[bool] = Future()

        def go_without() -> None:
            if (guest := self._session.guest) is not None:
                for cell in self._running.in_guest():
                    self._go_without(wish, cell, guest)

        async def run() -> None:
            with ExitStack() as holding:
                holding.enter_context(self._look_up.holding(answer, go_without))
                if guest := self._session.guest:  # Calls of the agent's may be stuck behind it.
                    holding.enter_context(guest.held_up())
                answer.add_done_callback(lambda _: holding.close())
                try:
                    if not answer.done() and await self.wanted(wish) and not answer.done():
                        answer.set_result(True)
                finally:
                    answer.cancel()

        with suppress(RuntimeError, CancelledError):  # The supervisor is ending, or it is not granted.
            self._loop.call_soon_threadsafe(lambda: self._session.tasks.start(run()) or answer.cancel())
            return answer.result()
        return False

    def is_denied(self, wish: Wish) -> bool:
        return self._asking.is_denied(wish)

    def _may_be_asked(self, wish: Wish) -> bool:
        return self._asking.why_not_asked(wish, has_failed=False) is None

    def may_wait(self, cell: Cell, guest: Guest) -> bool:
        is_running = not (cell.request.interrupted or cell.request.idle or cell.must_stop.done())
        is_left_alone = (
            guest is self._session.guest and not guest.is_ending and self._session.state.move is None
        )
        return self._asking.is_on and is_running and is_left_alone and self._pages.is_watching(cell.message)

    async def offer(self, wish: Wish, cell: Cell, guest: Guest, line: str | None = None) -> None:
        """Show the card of a cell that is held, until there is an answer or the cell can wait no longer."""
        if self._grants.is_met(wish) or not self._may_be_asked(wish):
            return
        with cell.waiting(), self._asking.awaited(wish, cell.id, line) as request:
            while request in self._asking.open() and self.may_wait(cell, guest):
                await asyncio.sleep(_LOOK_EVERY)

    def _go_without(self, wish: Wish, cell: Cell, guest: Guest) -> None:
        def interrupt() -> None:
            if cell in self._running.in_guest() and not cell.request.interrupted:
                cell.request.stop_for(cell.request.stopped_for or failure_for(cell.request.lacks))
                self._relay.stop(guest, cell.request)

        if not cell.request.lacks:
            self._loop.call_later(_RUNS_ON_FOR, interrupt)
        cell.request.note_lack(wish)


async def _line_of(cell: Cell, guest: Guest) -> str | None:
    """The guest gives only a number, so the text is the cell's own."""
    number = None
    if cell.request.sent and guest.agent.offers(calls.Decided.name):
        with suppress(TimeoutError, SandboxError):
            number = (await guest.ask(Lane.CONTROL, "cellwall_line_request", {}, _LINE_PATIENCE)).get("line")
    # IPython does not count the blank lines that a cell begins with.
    lines, whole = cell.code.lstrip().split("\n"), str(cell.message.content.get("code"))
    if type(number) is not int or not 0 < number <= len(lines):
        return None
    above = whole[: max(whole.find(lines[0]), 0)].count("\n")
    text = "".join(each if each.isprintable() else " " for each in lines[number - 1].strip())
    return f"Line {above + number}: {text[:_LONGEST_LINE]}"
