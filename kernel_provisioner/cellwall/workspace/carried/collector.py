"""After a cell: does to the tree what the guest has done to its layer."""

import asyncio
import errno
import filecmp
import math
import os
import stat
import time
from collections import deque
from pathlib import Path

from cellwall.store.changes.log import FILE, FOLDER, GONE, LINK, State
from cellwall.store.disk import partial_folder
from cellwall.store.ledger import Entry, Ledger
from cellwall.store.stamps import Stamp
from cellwall.workspace.agent import Agent, AgentError
from cellwall.workspace.carried.report import MOST_IN_A_REPORT, UNSUPPORTED, Reported, parse_report
from cellwall.workspace.inbound.editing import new_identity
from cellwall.workspace.inbound.file_system import Access
from cellwall.workspace.inbound.stops import Stop
from cellwall.workspace.inbound.tree import Found, Tree, below_of, version_of
from cellwall.workspace.inbound.users_files import failure
from cellwall.workspace.rules.describing import name_some
from cellwall.workspace.rules.kinds import why_unusable
from cellwall_guest import linux
from cellwall_guest.protocol import calls

_BLOCK = 512 * 1024
_READS_AHEAD = 3
_TIME_LIMIT = 120
_SLOWEST = 1 << 20  # Bytes a second.
_SLOWEST_FILE = 0.05  # Seconds.
_MOST_ENTRIES = 200_000
_CUT_WITHIN = 10**9  # Nanoseconds before the last write.


def file_time() -> int:
    """Now, as files are stamped. Since Linux 6.13 that lies between the coarse clock and the exact one."""
    with open(linux.memfd_create("now"), "rb", buffering=0) as new:
        return os.fstat(new.fileno()).st_mtime_ns


class Collector:
    """One pass over the guest's changes."""

    def __init__(
        self, agent: Agent, tree: Tree, access: Access, ledger: Ledger, top: str, shown_at: int
    ) -> None:
        """`shown_at` is when the guest was last shown the tree, by `file_time`."""
        self._agent = agent
        self._tree = tree
        self._access = access
        self._editor = access.editor
        self._entries = ledger.entries
        self._top = top
        self._shown_at = shown_at
        self._deadline = time.monotonic() + _TIME_LIMIT
        self._skipped: dict[str, list[str]] = {}  # Paths, by the reason.
        self._retry: list[str] = []
        self._cut_from = math.inf  # Files that were written from then on may have met a full disk.

    async def run(self, report: calls.ChangeReport) -> list[str]:
        """Gives notes."""
        assert self._tree.shared is not None
        while report.entries:
            try:
                changes, more = parse_report(report)
            except ValueError as error:
                raise await self._agent.violated(str(error)) from None
            if report.is_full:
                self._cut_from = max((each.mtime or 0 for each in changes), default=0) - _CUT_WITHIN
            with partial_folder(self._tree.shared.home) as folder:
                for change in changes:
                    await self._take(change, folder / "incoming", changes)
            if not more:
                break
            report = await self._agent.call(calls.ListChanges(MOST_IN_A_REPORT))
            if not report.entries or time.monotonic() > self._deadline:
                why = f"{more:,} of the files that this cell changed could not be taken out of this sandbox"
                self._access.stops.stop("", Stop(why, "Restart the kernel, and run the cell again."))
                break
        if self._retry:
            await self._agent.call(calls.Forget(self._retry))
        return [f"Only in this sandbox: {name_some(paths)} ({why})." for why, paths in self._skipped.items()][
            :20
        ]

    async def _take(self, change: Reported, incoming: Path, others: list[Reported]) -> None:
        why = why_unusable(change.path) or UNSUPPORTED.get(change.kind)
        if change.kind == "link" and not change.token:
            why = "a link, which a checkpoint of an earlier release cannot give out"
        if len(self._entries) >= _MOST_ENTRIES:
            why = f"the sandbox has changed more than {_MOST_ENTRIES:,} files"
        try:
            if why is None and change.kind in ("file", "program"):
                await self._fetch(change, incoming)
            if why is None:
                with self._editor.changing():
                    self._replay(change, incoming, others)
        except (AgentError, OSError) as error:
            cause = error.strerror if isinstance(error, OSError) and error.strerror else error
            why = f"{cause}; it will be tried again after the next cell"
            if isinstance(error, PermissionError):
                why, self._entries[change.path] = str(cause), Entry(change.kind, None)
            else:
                self._retry.append(change.path)
        if why is not None and change.kind != "gone":
            self._skipped.setdefault(why, []).append(change.path)

    def _replay(self, change: Reported, incoming: Path, others: list[Reported]) -> None:
        before, present = (
            self._entries.get(change.path),
            self._tree.find(path := f"{self._top}/{change.path}"),
        )
        if before and before.kind.endswith("folder") and not change.kind.endswith("folder"):
            for inner in [each for each in self._entries if each.startswith(f"{change.path}/")]:
                del self._entries[inner]
        if change.kind == "gone":
            self._entries.pop(change.path, None)
            if present and before and before.kind != "deleted" and before.version == version_of(present):
                self._remove(path, present)
            return
        if present and (change.kind == "deleted" or present.is_folder != change.kind.endswith("folder")):
            self._remove(path, present)
            present = None
        if change.kind == "new-folder" and present:
            own = {each.path for each in others} | self._entries.keys()
            for inner, found in reversed(list(self._tree.walk(path, present))[1:]):
                if inner[len(self._top) + 1 :] not in own and not (
                    found.is_folder and self._tree.listing(inner)
                ):
                    self._editor.put(inner, found, GONE)
        elif change.kind.endswith("folder") and present is None:
            self._editor.put(path, None, FOLDER, mode=0o755, mtime=time.time_ns())
        elif change.kind == "link":
            self._editor.put(path, present, LINK, mode=0o777, target=change.token, identity=new_identity())
        elif change.kind in ("file", "program"):
            self._put_file(path, present, change, incoming, before)
        self._entries[change.path] = Entry(change.kind, version_of(self._tree.find(path)))

    def _remove(self, path: str, present: Found) -> None:
        for inner, found in reversed(list(self._tree.walk(path, present))):
            if not (found.is_folder and self._tree.is_fixed(below_of(inner))):
                self._editor.put(inner, found, GONE)

    def _put_file(
        self, path: str, present: Found | None, change: Reported, incoming: Path, before: Entry | None
    ) -> None:
        usual = (
            0o755
            if change.kind == "program"
            else present.mode & 0o666
            if present and present.is_file
            else 0o644
        )
        mode, mtime = usual if change.mode is None else change.mode, change.mtime or time.time_ns()
        if present and version_of(present) == (stat.S_IFREG | mode, change.size, mtime):
            if filecmp.cmp(incoming, self._tree.contents_of(path, present), shallow=False):
                return  # Opening a file for writing copies it into the layer, even if nothing is written.
            mtime = time.time_ns()  # It was written through a memory map.
        self._access.room.take(
            max(change.size - (present.change.size if present and present.change else 0), 0)
        )
        fields = {"mode": mode, "mtime": mtime, "size": change.size}
        identity = present.identity if present and present.is_file else new_identity()
        if present and present.stamp and self._was_edited_unseen(path, present, before):
            present = present._replace(stamp=Stamp(0, 0, 0, present.mode))  # So it is a conflict.
        state = State.CUT if (change.mtime or 0) >= self._cut_from else State.READY
        made = self._editor.successor(path, present, FILE, identity=identity, state=state, **fields)
        assert made is not None
        name, place = self._tree.pending_for(below_of(path)).log.new_blob()
        with self._tree.pending_for(below_of(path)).log.changing():
            incoming.rename(place)
            self._editor.commit({below_of(path): made._replace(blob=name)})

    def _was_edited_unseen(self, path: str, present: Found, before: Entry | None) -> bool:
        if before is not None:
            return before.version not in (None, version_of(present))
        status = os.lstat(self._tree.users.host_path(path))
        # Sharing a file by a hard link renews its ctime.
        return (
            min(status.st_ctime_ns, status.st_mtime_ns) if status.st_nlink > 1 else status.st_ctime_ns
        ) > self._shown_at

    async def _fetch(self, change: Reported, incoming: Path) -> None:
        if change.size > self._access.room.total():
            raise failure(errno.ENOSPC)
        self._deadline += change.size / _SLOWEST + _SLOWEST_FILE
        offsets = iter(range(0, change.size, _BLOCK))
        reads: deque[asyncio.Task[bytes]] = deque()
        try:
            with open(os.open(incoming, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
                while True:
                    while len(reads) < _READS_AHEAD and (offset := next(offsets, None)) is not None:
                        reads.append(asyncio.create_task(self._read(change, offset)))
                    if not reads:
                        break
                    file.write(await reads.popleft())
        except BaseException:
            await asyncio.gather(*reads, return_exceptions=True)
            raise

    async def _read(self, change: Reported, offset: int) -> bytes:
        if time.monotonic() > self._deadline:
            raise AgentError("taking it out took too long")
        size = min(_BLOCK, change.size - offset)
        block = await self._agent.call(calls.ReadChanged(change.path, offset, size, change.token))
        if len(block) != size:
            raise await self._agent.violated("a file's contents do not have the size that was reported")
        return block
