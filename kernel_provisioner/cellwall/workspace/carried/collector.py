"""Files coming out: what the guest wrote becomes artifacts in the store."""

import asyncio
import hashlib
import os
import time
from collections import deque
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from pathlib import Path

from cellwall.model.units import format_size
from cellwall.store.artifacts import Artifacts
from cellwall.store.disk import partial_folder
from cellwall.store.home import Home
from cellwall.store.ledger import FILE_KINDS, MAX_ENTRIES, Entry, FileStamp, Ledger
from cellwall.store.quota import over_quota, storage_used_lately
from cellwall.workspace.agent import Agent, AgentError
from cellwall.workspace.carried.bringing import Inputs, has_contents, name_some
from cellwall.workspace.carried.report import MAX_PER_CELL, UNSUPPORTED, Change, parse_report, why_unusable
from cellwall.workspace.outbound.write_back import WriteBack
from cellwall_guest.protocol import calls

_BLOCK = 512 * 1024
_READS_AHEAD = 3
_TIME_LIMIT = 120
_SLOWEST = 1 << 20  # Bytes a second.


@dataclass(frozen=True)
class Fetched:
    path: str
    size: int
    sha256: str
    is_repeat: bool = False  # It was written again, with the same bytes.
    is_passing: bool = False  # The quota has no room for it, so it is stored only until it is written back.


@dataclass
class Haul:
    files: list[Fetched] = field(default_factory=list)
    skipped: dict[str, list[str]] = field(default_factory=dict)  # Paths, by the reason.
    unlisted: int = 0
    too_large: dict[str, int] = field(default_factory=dict)  # The artifact_limit that each would need.
    scratch: list[str] = field(default_factory=list)
    is_full: bool = False

    def skip(self, path: str, why: str) -> None:
        self.skipped.setdefault(why, []).append(path)

    def notes(self) -> list[str]:
        notes = [f"Not collected: {name_some(paths)} ({why})." for why, paths in self.skipped.items()][:20]
        if self.unlisted:
            notes.append(
                f"Not collected: {self.unlisted:,} more (a cell may give {MAX_PER_CELL:,} files and "
                "folders). They are still in the sandbox; put them in one archive to keep them."
            )
        if self.scratch:
            notes.append(
                f"{name_some(self.scratch)} stay{'s' * (len(self.scratch) == 1)} inside the sandbox, "
                "as all of /tmp does. To get a file, write or move it to the working folder."
            )
        return notes


def _has_time(host: FileStamp | None, change: Change) -> bool:
    return host is not None and str(host[2]) == change.written


class Collector:
    """One pass over the guest's changes. It updates the ledger, and stores each new file's contents."""

    def __init__(
        self,
        agent: Agent,
        home: Home,
        inputs: Inputs,
        ledger: Ledger,
        write_back: WriteBack,
        limit: int,
        quota: int,
    ) -> None:
        self._agent = agent
        self._home = home
        self._inputs = inputs
        self._write_back = write_back
        self._ledger = ledger
        self._limit = limit
        self._quota = quota
        self._haul = Haul()
        self._room = 4 * limit
        self._used: int | None = None
        self._deadline = time.monotonic() + _TIME_LIMIT
        self._retry: list[str] = []

    async def run(self) -> Haul:
        try:
            report = await self._agent.call(calls.ListChanges(MAX_PER_CELL))
            changes, self._haul.unlisted = parse_report(report)
        except (ValueError, AgentError) as error:
            raise await self._agent.violated(str(error)) from None
        self._haul.scratch, self._haul.is_full = (report.scratch or [])[:20], bool(report.is_full)
        if not changes:
            return self._haul
        self._ledger.remove_beneath({each.path for each in changes if not each.kind.endswith("folder")})
        with ExitStack() as scratch:
            folder = None
            with suppress(OSError):
                folder = scratch.enter_context(partial_folder(self._home))
            for change in changes:
                await self._take(change, folder)
        self._ledger.store()
        if self._retry:
            await self._agent.call(calls.Forget(self._retry))
        return self._haul

    async def _take(self, change: Change, folder: Path | None) -> None:
        before = self._ledger.entries.pop(change.path, None)
        if change.kind == "gone":
            return
        why = why_unusable(change.path) or UNSUPPORTED.get(change.kind)
        if why is None and len(self._ledger.entries) >= MAX_ENTRIES:
            why = f"the workspace has more than {MAX_ENTRIES:,} collected files"
        if why is not None:
            return self._haul.skip(change.path, why)
        target, host = self._inputs.folder / change.path, self._inputs.host_stamp(change.path)
        entry = self._ledger.entries[change.path] = Entry(change.kind, host=host, written=change.written)
        is_second = before is not None and not before.kind.endswith("folder")
        entry.base = (
            before.base if before and is_second else self._write_back.base_for(target, change.written)
        )
        if change.kind not in FILE_KINDS:
            return
        goes_back = self._write_back.covers(target)
        if why := None if goes_back else self._why_not_now(change):
            return self._haul.skip(change.path, why)
        if (no_room := await self._take_room(change.size)) and not goes_back:
            self._retry.append(change.path)
            return self._haul.skip(change.path, no_room)
        try:
            if folder is None:
                raise OSError("Cellwall's state folder cannot be written")
            # What is written back may be of any size, so it gets time by its size.
            self._deadline += goes_back * change.size / _SLOWEST
            entry.sha256, is_new = await self._fetch(change, folder / "incoming")
        except (AgentError, OSError) as error:
            self._retry.append(change.path)
            entry.sha256 = before.sha256 if before else None
            cause = error.strerror if isinstance(error, OSError) and error.strerror else error
            return self._haul.skip(change.path, f"{cause}; it will be tried again after the next cell")
        if host is not None and await asyncio.to_thread(has_contents, target, change.size, entry.sha256):
            entry.same_as_host, entry.base = True, host
        # Opening an input for writing copies it into the layer, even if nothing is written.
        is_repeat = before is not None and before.sha256 == entry.sha256
        if before and is_repeat:
            is_untouched = before.written in ("", change.written)
        else:
            is_untouched = not (before and before.sha256) and entry.same_as_host and _has_time(host, change)
        if not is_untouched:
            fetched = Fetched(change.path, change.size, entry.sha256, is_repeat, bool(no_room) and is_new)
            self._haul.files.append(fetched)

    def _why_not_now(self, change: Change) -> str | None:
        if change.size > min(self._limit, self._room):
            self._haul.too_large[change.path] = max(change.size, self._limit + 1)
        if change.size > self._limit:
            return f"larger than the artifact_limit of {format_size(self._limit)}"
        if change.size > self._room:
            return f"a cell's files may come to {format_size(4 * self._limit)}, four times the artifact_limit"
        if time.monotonic() > self._deadline:
            return f"collecting took more than {_TIME_LIMIT} s"
        self._room -= change.size
        return None

    async def _take_room(self, size: int) -> str | None:
        """Gives the reason if there is none."""
        if self._used is None:
            self._used = await asyncio.to_thread(storage_used_lately, self._home)
        if self._used + size > self._quota:
            return over_quota(self._quota, size, self._used).message
        self._used += size
        return None

    async def _fetch(self, change: Change, incoming: Path) -> tuple[str, bool]:
        """Gives its digest, and whether the store lacked it."""
        digest = hashlib.sha256()
        offsets = iter(range(0, change.size, _BLOCK))
        reads: deque[asyncio.Task[bytes]] = deque()
        try:
            with open(os.open(incoming, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
                while True:
                    while len(reads) < _READS_AHEAD and (offset := next(offsets, None)) is not None:
                        reads.append(asyncio.create_task(self._read(change, offset)))
                    if not reads:
                        break
                    block = await reads.popleft()
                    digest.update(block)
                    file.write(block)
            is_new = not (stored := Artifacts(self._home).objects / digest.hexdigest()).exists()
            incoming.replace(stored)
        except BaseException:
            incoming.unlink(missing_ok=True)
            await asyncio.gather(*reads, return_exceptions=True)
            raise
        return digest.hexdigest(), is_new

    async def _read(self, change: Change, offset: int) -> bytes:
        if time.monotonic() > self._deadline:
            raise AgentError(f"collecting took more than {_TIME_LIMIT} s")
        size = min(_BLOCK, change.size - offset)
        block = await self._agent.call(calls.ReadChanged(change.path, offset, size, change.token))
        if len(block) != size:
            raise await self._agent.violated("a file's contents do not have the size that was reported")
        return block
