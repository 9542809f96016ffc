"""Files going in: the host's changes before each cell, and an earlier interpreter's files into a new one."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from cellwall.model.errors import SandboxError
from cellwall.store.artifacts import Artifacts
from cellwall.store.ledger import FILE_KINDS, STAND_IN, Entry, Ledger
from cellwall.workspace.agent import Agent, AgentError
from cellwall.workspace.staging import Applied, Staging
from cellwall_guest.protocol import calls

_BLOCK = 1 << 20
# Carries the staging tree to a sandbox on another machine, before the agent is told of a change in it.
Mirror = Callable[[], Awaitable[None]]


def has_contents(path: Path, size: int, sha256: str | None) -> bool:
    with suppress(OSError):
        if sha256 and path.stat().st_size == size:
            with open(path, "rb") as file:
                return hashlib.file_digest(file, "sha256").hexdigest() == sha256
    return False


def name_some(paths: list[str]) -> str:
    more = f" and {len(paths) - 5:,} more" if len(paths) > 5 else ""
    return ", ".join(repr(path[:200]) for path in paths[:5]) + more


async def bring_up_to_date(
    agent: Agent, staging: Staging, ledger: Ledger, store: Artifacts, mirror: Mirror
) -> Applied:
    """Show the guest the folder as it is now."""
    applied = Applied()
    if staging.is_stale():
        outdated = await asyncio.to_thread(staging.outdated)
        held = await agent.call(calls.ListHeld(outdated)) if outdated else []
        applied = await asyncio.to_thread(staging.apply, outdated, held)
    await mirror()
    overlaid = {path for path, entry in ledger.entries.items() if entry.host or entry.kind == STAND_IN}
    yielded, conflicts, changed = [], [], False
    for path in sorted(overlaid | staging.deferred | (ledger.entries.keys() & applied.added)):
        entry, now = ledger.entries.get(path), staging.host_stamp(path)
        in_use = path in staging.deferred
        if in_use and staging.staged[path].kind == "folder":
            continue
        if entry and entry.host == now and (in_use or entry.kind != STAND_IN):
            continue
        changed = True
        if entry is None or (entry.same_as_host and in_use):
            ledger.entries[path] = Entry(STAND_IN, None, now, same_as_host=True)
            try:
                with staging.offer(path) as source:
                    await mirror()
                    await agent.call(calls.StandIn(path, source))
            except (AgentError, OSError) as error:
                applied.notices.append(f"{path!r} changed on the host. Close it to see that ({error}).")
        elif _host_wins(entry, now is not None, staging.folder / path):
            yielded.append(path)
            del ledger.entries[path]
        else:
            entry.host = now
            entry.same_as_host = await asyncio.to_thread(_is_saved_copy, entry, staging.folder / path, store)
            if not entry.same_as_host and not entry.kind.endswith("folder"):
                conflicts.append(path)
    if changed:
        await mirror()
    if applied.added or applied.removed or yielded:
        await agent.call(calls.Reveal(applied.added, applied.removed, yielded))
    if changed:
        ledger.store()
    applied.conflicts = conflicts
    return applied


def _host_wins(entry: Entry, shared: bool, host_file: Path) -> bool:
    if entry.kind == STAND_IN:
        return True
    if entry.kind == "deleted":
        return not shared
    return entry.same_as_host and (shared or not host_file.exists())


def _is_saved_copy(entry: Entry, host_file: Path, store: Artifacts) -> bool:
    with suppress(OSError):
        if entry.sha256 and entry.host:
            return has_contents(host_file, (store.objects / entry.sha256).stat().st_size, entry.sha256)
    return False


async def put_back(agent: Agent, ledger: Ledger, store: Artifacts) -> list[str]:
    """Fill a new sandbox's layer from the ledger. Gives the files that could not be brought back."""
    missing = []
    for path, entry in sorted(ledger.entries.items()):
        try:
            if entry.kind in FILE_KINDS and entry.sha256:
                await asyncio.to_thread(store.copy, entry.sha256, None)
                await _put_file(agent, path, entry.kind, store.objects / entry.sha256)
                continue
            if entry.kind in FILE_KINDS:
                missing.append(path)
            elif entry.kind != STAND_IN:
                await agent.call(calls.PutBack(path, entry.kind, 0, b""))
                continue
        except (AgentError, SandboxError) as error:
            if isinstance(error, SandboxError) and error.state_lost:
                raise
            missing.append(path)
        del ledger.entries[path]
    if ledger.entries:
        await agent.call(calls.ListChanges(0))
    return missing


async def _put_file(agent: Agent, path: str, kind: str, source: Path) -> None:
    with open(source, "rb") as file:
        for offset in range(0, source.stat().st_size or 1, _BLOCK):
            await agent.call(calls.PutBack(path, kind, offset, file.read(_BLOCK)))
