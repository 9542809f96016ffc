"""Enforces the profile's `max_lifetime`."""

import asyncio

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.units import format_duration
from cellwall.session.cell import RunningCells
from cellwall.session.endings import Endings
from cellwall.store.checkpoint_names import LAST_SESSION
from cellwall.workspace.claim import Claim


async def stop_after(lifetime: float, endings: Endings, running: RunningCells, claim: Claim) -> None:
    await asyncio.sleep(lifetime)
    message = f"The sandbox reached its max_lifetime of {format_duration(lifetime)} and was ended. "
    message += "Files are kept. Restart the kernel"
    message += f"; %restore {LAST_SESSION} then brings its variables back." if claim.notebook else "."
    error = SandboxError(ErrorCode.LIFETIME_EXPIRED, message, state_lost=True)
    for cell in running:
        cell.request.stopped_for = error
    await endings.stop(error, keep_awake=True, keep_asleep=True)
