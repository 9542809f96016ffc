"""Tries a runtime before `cellwall setup` makes it current: boot, save, restore, and run a cell."""

import asyncio
from contextlib import suppress

from cellwall.backends.protocol import ClusterError
from cellwall.model.errors import ErrorCode, ProgramUnavailable, SandboxError
from cellwall.model.progress import Progress
from cellwall.model.settings import Settings
from cellwall.sandbox.guest import Guest
from cellwall.sandbox.keeper import kept_run_folder
from cellwall.sandbox.prepare import prepare
from cellwall.sandbox.starter import Starter
from cellwall.store.home import Home
from cellwall.store.templates import Template
from cellwall_guest.protocol.frames import Lane

_BEFORE = "kept = open('kept', 'w+'); kept.write('kept'); kept.seek(0)"
_AFTER = "assert kept.read() == 'kept'"


def try_runtime(home: Home, settings: Settings, runtime: str, progress: Progress) -> None:
    """Raises ProgramUnavailable if it fails, and SandboxError for a fault that is not the runtime's."""
    # The user's own template comes first, since it is needed anyway.
    with suppress(SandboxError):
        return _try_template(home, settings, prepare(home, settings, progress, runtime=runtime), progress)
    # That may have failed for a `preload` module, a small limit or a damaged template.
    own = {key: getattr(settings.profile, key) for key in ("backend", "cluster", "python", "tools")}
    own["python"] = settings.profile.interpreter
    plain = Settings.check({}, defaults=own | {"preload": []})
    try:
        template = prepare(home, plain, progress, runtime=runtime)
        with suppress(SandboxError):
            return _try_template(home, plain, template, progress)
        template = prepare(home, plain, progress, runtime=runtime, suspect=template.identity)
        _try_template(home, plain, template, progress)
    except ClusterError:
        raise
    except SandboxError as error:
        raise ProgramUnavailable(error.message) from None


def _try_template(home: Home, settings: Settings, template: Template, progress: Progress) -> None:
    progress("Saving and restoring a sandbox, as a trial", 0, 0)
    with kept_run_folder(home) as run:
        asyncio.run(_round_trip(Starter(home, settings, run), template))


async def _round_trip(starter: Starter, template: Template) -> None:
    inputs, snapshot = starter.new_inputs_path(), starter.run.path / "snapshot"
    for folder in (inputs, snapshot):
        folder.mkdir()
    guest = await starter.clone(template, inputs)
    try:
        await _run(guest, _BEFORE)
        await guest.pause()
        try:
            await guest.snapshot(snapshot)
        except SandboxError as error:
            raise SandboxError(error.code, f"A sandbox could not be saved: {error}.") from None
    finally:
        await guest.destroy()
    guest = await starter.restored(template.origin, snapshot, inputs, (), None)
    try:
        await _run(guest, _AFTER)
    finally:
        await guest.destroy()


async def _run(guest: Guest, code: str) -> None:
    try:
        reply = await guest.ask(Lane.SHELL, "execute_request", {"code": code, "silent": True})
    except TimeoutError:
        raise SandboxError(ErrorCode.BACKEND_UNAVAILABLE, "A restored sandbox did not answer.") from None
    if reply.get("status") != "ok":
        why = ascii(f"{reply.get('ename')}: {reply.get('evalue')}"[:300])
        raise SandboxError(ErrorCode.BACKEND_UNAVAILABLE, f"A cell failed in a restored sandbox with {why}.")
