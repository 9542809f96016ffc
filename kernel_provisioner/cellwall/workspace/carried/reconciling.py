"""Decides between the guest's version of a file and the host's, where both have one.

The guest's goes when the host has the same bytes, which frees its room. It also goes when the host's is
plainly the later one, since it is safe as an artifact by then. Otherwise the guest keeps its own.
"""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from cellwall.store.artifacts import Artifacts
from cellwall.store.ledger import FILE_KINDS, STAND_IN, Entry, FileStamp, Ledger
from cellwall.workspace.agent import Agent
from cellwall.workspace.carried.bringing import Inputs, has_contents, name_some
from cellwall_guest.protocol import calls


@dataclass
class Outcome:
    conflicts: list[str] = field(default_factory=list)
    superseded: list[str] = field(default_factory=list)
    held: list[str] = field(default_factory=list)

    def notices(self) -> list[str]:
        texts = {
            "Changed both on the host and in the sandbox: {}. The sandbox keeps its own version, and the "
            "host's is untouched.": self.conflicts,
            "The host has a later version of {}, and the sandbox now sees that. Its own is kept as an "
            "artifact.": self.superseded,
        }
        return [text.format(name_some(paths)) for text, paths in texts.items() if paths]


async def reconcile(
    agent: Agent,
    inputs: Inputs,
    ledger: Ledger,
    store: Artifacts,
    paths: Iterable[str],
    was_saved: Callable[[Path, str], bool],
) -> Outcome:
    """`paths` are those of the ledger's entries that the host may have a file for."""
    outcome, has_changed = Outcome(), False
    yielding: dict[str, bool] = {}  # Whether the host's version differs.
    for path in sorted(paths):
        entry, now, host_file = ledger.entries[path], inputs.host_stamp(path), inputs.folder / path
        if entry.host != now and await asyncio.to_thread(_is_saved_copy, entry, now, host_file, store):
            entry.host, entry.base, entry.same_as_host, has_changed = now, now, True, True
        if entry.host == now:
            # A program stays, since the host's copy of it cannot be run.
            if entry.kind == STAND_IN or (now and entry.same_as_host and entry.kind == "file"):
                yielding[path] = False
        elif _host_wins(entry, now is not None, host_file, was_saved):
            yielding[path] = True
        else:
            entry.host, entry.same_as_host, has_changed = now, False, True
            outcome.conflicts += [path] * (not entry.kind.endswith("folder"))
    for path in await _shed(agent, ledger, yielding):
        entry, has_changed = ledger.entries.pop(path), True
        outcome.superseded += [path] * (yielding.pop(path) and bool(entry.sha256) and not entry.same_as_host)
    outcome.held = [path for path, differs in yielding.items() if differs]
    if has_changed:
        ledger.store()
    return outcome


async def _shed(agent: Agent, ledger: Ledger, yielding: dict[str, bool]) -> set[str]:
    if agent.offers(calls.Shed.name):
        return yielding.keys() & await agent.call(calls.Shed(list(yielding))) if yielding else set()
    # An older guest would drop even a file that is open, so it is asked only when it must be.
    if names := [
        path for path, differs in yielding.items() if differs or ledger.entries[path].kind == STAND_IN
    ]:
        await agent.call(calls.Reveal([], [], names))
    return set(names)


def _host_wins(entry: Entry, shared: bool, host_file: Path, was_saved: Callable[[Path, str], bool]) -> bool:
    if entry.kind == STAND_IN:
        return True
    if entry.kind == "deleted":
        return not shared or entry.host != entry.base
    if entry.same_as_host:
        return shared or not host_file.exists()
    if not (shared and entry.sha256 and entry.kind in FILE_KINDS):
        return False
    # The host's is new, or has changed again since a conflict, or is an edit of what a person saved.
    return entry.host is None or entry.host != entry.base or was_saved(host_file, entry.sha256)


def _is_saved_copy(entry: Entry, now: FileStamp | None, host_file: Path, store: Artifacts) -> bool:
    with suppress(OSError):
        if entry.sha256 and now:
            return has_contents(host_file, (store.objects / entry.sha256).stat().st_size, entry.sha256)
    return False
