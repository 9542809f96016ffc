"""Files going in: the host's changes before each cell, and an earlier interpreter's files into a new one."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from cellwall.model.errors import SandboxError
from cellwall.store.artifacts import Artifacts
from cellwall.store.ledger import FILE_KINDS, STAND_IN, Entry, FileStamp, Ledger
from cellwall.workspace.agent import Agent, AgentError
from cellwall.workspace.carried.staging import Applied, Staging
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


class Inputs(Protocol):
    """The host's files beneath the guest's layer."""

    @property
    def folder(self) -> Path: ...

    def host_stamp(self, path: str) -> FileStamp | None:
        """The state of the host's file, if it is one that is shared."""


async def stage_changes(agent: Agent, staging: Staging, ledger: Ledger, mirror: Mirror) -> Applied:
    """Show the guest the notebook's folder as it is now."""
    applied = Applied()
    if staging.is_stale():
        outdated = await asyncio.to_thread(staging.outdated)
        held = await agent.call(calls.ListHeld(outdated)) if outdated else []
        applied = await asyncio.to_thread(staging.apply, outdated, held)
    await mirror()
    for path in sorted(staging.deferred):
        entry, now = ledger.entries.get(path), staging.host_stamp(path)
        if staging.staged[path].kind == "folder" or (entry and (entry.host == now or not entry.same_as_host)):
            continue
        ledger.entries[path] = Entry(STAND_IN, None, now, same_as_host=True, base=now)
        try:
            with staging.offer(path) as source:
                await mirror()
                await agent.call(calls.StandIn(path, source))
        except (AgentError, OSError) as error:
            applied.notices.append(f"{path!r} changed on the host. Close it to see that ({error}).")
        await mirror()
        ledger.store()
    if applied.added or applied.removed:
        await agent.call(calls.Reveal(applied.added, applied.removed, []))
    return applied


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
