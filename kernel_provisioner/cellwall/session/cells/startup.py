"""Has a new interpreter run the user's IPython profile before its first cell, if a person allows that."""

from contextlib import suppress
from pathlib import Path

from cellwall.model.grants import READ, Wish
from cellwall.sandbox.guest import Guest
from cellwall.session.core.cell import Cell
from cellwall.session.core.session import Session
from cellwall.session.grants.waiting import Waiting, failure_for
from cellwall.workspace.rules.project import ipython_profile

_SOURCES = ("startup/*.py", "startup/*.ipy", "ipython_config.py", "ipython_kernel_config.py")
_BLANK = (b"", b"c = get_config()")  # All that `ipython profile create` leaves, besides comments.


def _does_anything(profile: str) -> bool:
    for path in (each for pattern in _SOURCES for each in Path(profile).glob(pattern)):
        with suppress(OSError):
            if any(line.partition(b"#")[0].strip() not in _BLANK for line in path.read_bytes().splitlines()):
                return True
    return False


class Startup:
    def __init__(self, session: Session, waiting: Waiting, *, is_wanted: bool) -> None:
        self._session = session
        self._waiting = waiting
        self._is_wanted = is_wanted
        self._is_owed = False

    def adopt(self, guest: Guest, is_new: bool) -> None:
        self._is_owed |= is_new and self._is_wanted

    def has_work(self) -> bool:
        return self._is_wanted and _does_anything(ipython_profile())

    def before_reply(self, cell: Cell, reply: object) -> None:
        self._is_owed &= cell.reused is None

    async def before_code(self, cell: Cell, guest: Guest) -> None:
        if not (self._is_owed and cell.is_seen):
            return
        if _does_anything(profile := ipython_profile()):
            if await self._waiting.wanted(Wish(READ, profile), cell):
                await self._session.bring_inputs(guest)
                cell.for_the_guest["cellwall_profile"] = profile
                cell.request.note_partner()
            elif cell.request.lacks and not cell.request.interrupted:
                raise failure_for(cell.request.lacks)
        self._is_owed = cell.request.interrupted
