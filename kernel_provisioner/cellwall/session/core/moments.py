"""The moments in a kernel's life at which its parts have work to do. `session/routine.py` lists that work."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from cellwall.sandbox.guest import Guest
from cellwall.session.core.cell import Cell
from cellwall.session.core.events import Event
from cellwall.session.records.checkpoint_files import SessionRecord


class Tick(NamedTuple):
    """Work that is done by the host's clock, whatever the guest does or says."""

    work: Callable[[], Awaitable[None] | None]
    every: float  # Seconds.
    when_idle: float


@dataclass(frozen=True)
class Routine:
    """Each list runs in its order."""

    on_event: Sequence[Callable[[Event, bool], None]] = ()  # With the `used` of the state before it.
    before_restore: Sequence[Callable[[SessionRecord], Awaitable[None]]] = ()
    on_adopt: Sequence[Callable[[Guest, bool], None]] = ()  # The flag says whether it is a new interpreter.
    on_new_interpreter: Sequence[Callable[[Guest], Awaitable[None]]] = ()
    before_files: Sequence[Callable[[], Awaitable[None] | None]] = ()
    before_work: Sequence[Callable[[Guest], Awaitable[None]]] = ()
    before_code: Sequence[Callable[[Cell, Guest], Awaitable[None] | None]] = ()
    after_code: Sequence[Callable[[Cell, Guest], Awaitable[None]]] = ()
    before_reply: Sequence[Callable[[Cell, dict[str, Any]], None]] = ()
    on_new_grants: Sequence[Callable[[], None]] = ()
    on_parting: Sequence[Callable[[], None]] = ()
    ticks: Sequence[Tick] = ()


async def in_order(works: Sequence[Callable[..., Awaitable[None] | None]], *arguments: object) -> None:
    for work in works:
        if (waiting := work(*arguments)) is not None:
            await waiting
