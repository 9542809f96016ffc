"""All that runs when a guest starts, around a cell, and as time passes, in the order in which it runs."""

import asyncio
import logging

from cellwall.model.errors import SandboxError
from cellwall.session.core.moments import Routine, Tick, in_order
from cellwall.session.core.session import Session
from cellwall.session.parts import SessionParts

_log = logging.getLogger(__name__)


def routine_of(parts: SessionParts) -> Routine:
    workspace, network, packages, refusals = parts.workspace, parts.network, parts.packages, parts.refusals
    variables = parts.variables
    return Routine(
        on_event=[parts.steps.hear, parts.chain.hear],
        # A checkpoint's guest is about to be started.
        before_restore=[parts.package_sets.link_sets_of],
        # A guest has become the session's: a new one, one that woke, or one that was restored.
        on_adopt=[
            network.adopt,
            variables.adopt,
            parts.ask_desk.adopt,
            parts.startup.adopt,
            parts.package_desk.adopt,
            parts.commands.adopt,
            parts.functions.adopt,
        ],
        on_new_interpreter=[workspace.furnish, packages.furnish],
        # Files are about to be shown to the guest, or its changes to be applied.
        before_files=[workspace.look_for_moves, parts.grants.refresh],
        # Before a cell, a command or a file call, and after the list above.
        before_work=[
            workspace.sync,
            network.tell_guest,
            variables.tell_guest,
            parts.tools.show_granted,
            parts.package_sets.log_installs,
        ],
        # A cell's code is about to be sent to the interpreter.
        before_code=[
            parts.step_taker.before_code,
            parts.steps.before_code,
            parts.startup.before_code,
            parts.memory_hold.before_code,
            parts.stored.before_code,
            refusals.before_code,
            parts.recorder.before_code,
            parts.display.before_code,
        ],
        # The interpreter has finished it.
        after_code=[parts.stored.after_code, parts.cells.settle_files, parts.cells.let_exit_if_asked],
        # Any cell has ended, also one that failed or had only magics.
        before_reply=[
            parts.steps.record,
            parts.startup.before_reply,
            refusals.before_reply,
            parts.servers.note_cell,
            parts.display.show_files,
        ],
        on_new_grants=[variables.follow_grants, network.follow_grants],
        # The guest has gone: to sleep, for a restore, or for good.
        on_parting=[network.part, parts.commands.part],
        ticks=[
            Tick(parts.changes.look, every=0.5, when_idle=0.5),
            Tick(refusals.watch_memory, every=1, when_idle=10),
            Tick(parts.grants.refresh, every=1, when_idle=10),
            Tick(parts.servers.watch, every=1, when_idle=1),
            Tick(network.watch, every=1, when_idle=10),
        ],
    )


async def keep_time(session: Session, tick: Tick) -> None:
    waited = tick.when_idle
    while True:
        if session.has_open_requests() or waited >= tick.when_idle:
            waited = 0
            try:
                await in_order([tick.work])
            except SandboxError:
                pass  # The next cell meets the same fault, and reports it.
            except Exception:
                _log.exception("%s failed", tick.work.__qualname__)
        await asyncio.sleep(tick.every)
        waited += tick.every
