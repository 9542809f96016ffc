"""Applies pending changes to the user's files: those that are chosen, and that nothing holds up."""

import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass, field

from cellwall.model.units import format_size
from cellwall.store.changes.applications import Application, Swap, recover
from cellwall.store.changes.log import FILE, FOLDER, GONE, LINK, Change, State
from cellwall.store.quota import over_quota, room_for, storage_used_lately
from cellwall.store.stamps import Stamp, pinned_stamp, stamp_of
from cellwall.workspace.outbound.holding import held_up
from cellwall.workspace.outbound.host_use import HostUse
from cellwall.workspace.outbound.writer import Put, TakenError, write
from cellwall.workspace.pending import Pending
from cellwall.workspace.rules import databases, kinds
from cellwall.workspace.rules.describing import artifact_fields

CONFLICT = "it was changed on the host too"
_UNSHOWN = "a file of yours, which the sandbox was not shown, has that name"
_STALE_LOG = "it fits only an earlier version of its database, which it would now damage"
_NOT_EMPTY = "it holds files that the sandbox was not shown"
WHY_BY_STATE: dict[str, str] = {
    State.OPEN: "it is still being written, or was when its interpreter ended",
    State.CUT: "it was cut short for lack of room",
    State.HELD: "it was brought back by a revert or a restore",
}
_LEFT_FREE = 256 << 20
_LEAST_MOVED = 16 << 20  # A smaller file is copied, and so gets the group and the access rules of its folder.
_MOST_TRIES = 20


@dataclass
class Choice:
    """What is to be applied."""

    why_not: Callable[[str, Change], str | None]
    # Whether a path that `why_not` refuses holds up another of the same cell's in or below its folder.
    holds_up: Callable[[str, str], bool]
    # Whether a person has named it, which settles a conflict, and takes a file as it is.
    is_named: Callable[[str], bool] = lambda path: False
    is_persons: bool = False


@dataclass
class Outcome:
    applied: list[str] = field(default_factory=list)
    replaced: list[str] = field(default_factory=list)  # Those whose earlier version became an artifact.
    waiting: dict[str, str] = field(default_factory=dict)  # Chosen, and why it was not applied.
    refused: dict[str, str] = field(default_factory=dict)  # Not chosen, and why.
    obstacles: set[str] = field(default_factory=set)  # Of `refused`: those that others wait for.
    may_pass: bool = False  # Whether something waits for what may change by itself, such as room.


def is_quiet(pending: Pending, path: str, change: Change) -> bool:
    """Whether it is no change that the user needs to hear of."""
    if change.state in (State.APPLIED, State.LOCAL):
        return True
    if change.state != State.TIDIED and not path.endswith(databases.WAL):
        return False
    main, log = (pending.log.changes.get(each) for each in databases.family_of(path)[:2])
    has_frames = log is not None and log.kind == FILE and bool((stamp_of(pending.blob_of(log)) or (0, 0))[1])
    return not has_frames and (main.state == State.TIDIED if main else log is not None and log.kind == FILE)


class Applier:
    def __init__(self, pending: Pending, quota: int, is_shown: Callable[[str], bool]) -> None:
        """`is_shown` says whether the user's file at a path is one that cells can see."""
        self._pending = pending
        self._changes = pending.log.changes
        self._quota = quota
        self._is_shown = is_shown
        self._batch = ""
        self._passing: set[tuple[int, ...]] = set()  # Versions that this batch wrote, and need not keep.

    def apply(self, choice: Choice, batch: str) -> Outcome:
        """Applications of one batch are reverted together."""
        if batch != self._batch:
            self._batch, self._passing = batch, set()
        outcome, log = Outcome(), self._pending.log
        with log.lock:
            log.catch_up()
            if not self._changes:
                return outcome
            with log.changing():
                recover(self._pending.home)
                if ready := self._sort(choice, outcome):
                    self._write_what_is_free(ready, choice, outcome)
        return outcome

    def _sort(self, choice: Choice, outcome: Outcome) -> set[str]:
        ready, use = set(), HostUse(self._pending.home, self._pending.root)
        for path, change in list(self._changes.items()):
            if is_quiet(self._pending, path, change):
                continue
            if why := choice.why_not(path, change):
                outcome.refused[path] = why
            elif (current := self._pending.current(path)) is not None:
                is_named, is_there = (
                    choice.is_named(path),
                    current.is_conflict or current.change.base is not None,
                )
                if current.is_conflict and not is_named:
                    outcome.waiting[path] = CONFLICT
                elif current.is_conflict and (databases.main_file(path) or path) not in self._changes:
                    outcome.waiting[path] = _STALE_LOG
                elif why := self._why_not_as_it_is(path, current.change, is_named, choice.is_persons):
                    outcome.waiting[path] = why
                elif (is_there or databases.main_file(path)) and (why := use.why_in_use(path)):
                    outcome.waiting[path], outcome.may_pass = why, True
                else:
                    ready.add(path)
        return ready & self._changes.keys()

    def _why_not_as_it_is(self, path: str, change: Change, is_named: bool, is_persons: bool) -> str | None:
        if change.base is None and not self._pending.sees(path) and (now := self._pending.users(path)):
            return None if change.kind == FOLDER and now.is_folder else _UNSHOWN
        is_followed = change.state == State.OPEN and kinds.is_log(path)
        is_taken = is_named or is_followed or (is_persons and change.state == State.HELD)
        return None if is_taken else WHY_BY_STATE.get(change.state)

    def _write_what_is_free(self, ready: set[str], choice: Choice, outcome: Outcome) -> None:
        for _ in range(_MOST_TRIES):
            if not (free := self._free_of(ready, choice, outcome)):
                return
            try:
                puts = self._puts_for(free, choice)
                self._check_room(puts)
                author = self._pending.log.authors[self._changes[min(free)].by]
                application = Application(str(self._pending.root), self._batch, author)
                return self._take_note(write(self._pending.home, application, puts), free, outcome)
            except (TakenError, OSError) as error:
                path = getattr(error, "path", "")
                stuck = (
                    [path] if path in free else [each for each in free if each.startswith(f"{path}/")] or free
                )
                outcome.waiting |= dict.fromkeys(stuck, getattr(error, "strerror", None) or str(error))
                outcome.may_pass = True
                ready = ready - {*stuck}
        outcome.waiting |= dict.fromkeys(
            ready - outcome.waiting.keys(), "too many others could not be written"
        )

    def _free_of(self, ready: set[str], choice: Choice, outcome: Outcome) -> set[str]:
        def reaches(path: str, other: str) -> bool:
            return path not in outcome.refused or choice.holds_up(path, other)

        def data_set_of(path: str) -> str:
            """A partition alone is no data set, so it is the outermost folder that is not the notebook's."""
            folder, change = path.rpartition("/")[0], self._changes[path]
            own = f"{self._pending.log.authors[change.by].folder}/"
            while path in outcome.waiting and change.state != State.OPEN and "/" in folder:
                if own.startswith(f"{(above := folder.rpartition('/')[0])}/"):
                    break
                folder = above
            return folder

        for path in sorted((each for each in ready if self._empties_folder(each)), reverse=True):
            inner = (f"{path}/{name}" for name in self._users_names(path))
            if any(each not in self._changes or outcome.waiting.get(each) == _NOT_EMPTY for each in inner):
                outcome.waiting[path] = _NOT_EMPTY
        ready = ready - outcome.waiting.keys()
        while True:
            waiting = [each for each in (*outcome.waiting, *outcome.refused) if each in self._changes]
            causes = held_up(self._changes, ready, waiting, reaches, data_set_of) if waiting else {}
            # Only now is one that was not chosen held against the user's files, where it may have given way.
            if None not in [self._pending.current(each) for each in outcome.refused.keys() & causes.values()]:
                break
        outcome.obstacles |= outcome.refused.keys() & causes.values()
        for path, cause in causes.items():
            why = outcome.waiting.get(cause) or outcome.refused[cause]
            outcome.waiting[path] = f"it goes with {cause[:200]!r}, which waits: {why}"
        return ready - causes.keys()

    def _empties_folder(self, path: str) -> bool:
        change = self._changes[path]
        return change.kind != FOLDER and change.base is not None and change.base.is_folder

    def _users_names(self, folder: str) -> list[str]:
        try:
            return os.listdir(self._pending.host_path(folder))
        except OSError:
            return []

    def _puts_for(self, paths: set[str], choice: Choice) -> list[Put]:
        changes = self._changes
        puts = {path: self._put_for(path, changes[path], choice.is_named(path)) for path in paths}
        for path in paths:
            change, put = changes[path], puts[path]
            source = puts.get(change.origin or "") if change.kind == FILE and change.is_borrowed else None
            if source and source.expected and (blob := stamp_of(str(put.contents))):
                # A rename keeps the very file, so nothing is copied or needs keeping.
                is_same = blob == source.expected and (put.mode, put.mtime) == (blob.mode & 0o777, blob.mtime)
                if is_same and source.lives_on_at is None and not source.is_in_place:
                    put.may_link, source.kept_as, source.lives_on_at = True, None, path
            # The user's log belongs to the version that is replaced.
            is_main = change.kind == FILE and choice.is_named(path) and databases.main_file(path) is None
            if is_main and (log := path + databases.WAL) not in changes and (now := self._pending.users(log)):
                puts[log] = self._put_for(log, change._replace(kind=GONE, base=now))
        return list(puts.values())

    def _put_for(self, path: str, change: Change, is_named: bool = False) -> Put:
        pending = self._pending
        # What was judged a moment ago, so that the writer refuses an edit made since.
        is_looked_at_again = is_named or path.endswith(databases.WAL) or change.kind == FOLDER
        now = pinned_stamp(pending.host_path(path)) if is_looked_at_again else change.base
        put = Put(path, change.kind, now, change.target, change.mode, change.mtime)
        if now is not None and now.is_file and now.size and now[:3] not in self._passing:
            put.kept_as = artifact_fields(pending.root, path, pending.log.authors[change.by])
            put.kept_as["created"] -= 1  # So that the newest version of a path is the one that the user has.
        if change.kind == FOLDER and path in pending.log.renamed_at:
            put.mtime = None
        if change.kind == FILE:
            self._add_contents(put, change, now)
        return put

    def _add_contents(self, put: Put, change: Change, now: Stamp | None) -> None:
        put.contents = self._pending.blob_of(change)
        blob = os.stat(put.contents)
        put.mtime = blob.st_mtime_ns if change.mtime is None else change.mtime
        if change.is_appended and now is not None and change.base and now[:3] == change.base[:3]:
            is_linked = blob.st_ino == now.inode
            put.is_in_place = is_linked or os.lstat(self._pending.host_path(put.path)).st_nlink == 1
            if put.is_in_place and blob.st_size == now.size:
                put.kept_as, put.lives_on_at = None, put.path
        is_alone = blob.st_nlink == 1 and len(self._pending.log.paths[change.identity]) == 1
        put.may_link = is_alone and blob.st_size >= _LEAST_MOVED and change.state != State.OPEN

    def _check_room(self, puts: list[Put]) -> None:
        home, root = self._pending.home, self._pending.root
        kept = {put.path: put.expected.size for put in puts if put.kept_as and put.expected}
        is_tight = (needed := sum(kept.values())) and storage_used_lately(home) + needed > self._quota
        if is_tight and (used := room_for(home, self._quota, needed)) + needed > self._quota:
            why = f"the version that it replaces could not be kept: {over_quota(self._quota, needed, used)}"
            raise TakenError(why, max(kept, key=kept.__getitem__))
        is_near = os.stat(root).st_dev == os.stat(self._pending.log.blobs).st_dev
        copied = {
            put.path: self._changes[put.path].size
            for put in puts
            if put.kind == FILE and not (put.may_link and is_near)
        }
        if (needed := sum(copied.values())) and shutil.disk_usage(root).free - needed < min(
            _LEFT_FREE, 10 * needed
        ):
            why = f"the host's disk has too little room for {format_size(needed)}"
            raise TakenError(why, max(copied, key=copied.__getitem__))

    def _take_note(self, swaps: list[Swap], applied: set[str], outcome: Outcome) -> None:
        updates: dict[str, Change | None] = {}
        inodes: dict[str, int] = {}
        for swap in swaps:
            if swap.after is not None:
                self._passing.add(swap.after[:3])
            if swap.kept and swap.before and swap.before.is_file:
                outcome.replaced.append(swap.path)
            if (change := self._changes.get(swap.path)) is None:
                continue
            inodes[swap.path], updates[swap.path] = swap.after.inode if swap.after else 0, None
            if change.kind in (FILE, FOLDER, LINK) and not self._is_shown(swap.path):
                is_moved = (stamp_of(self._pending.blob_of(change)) or (0,))[0] == inodes[swap.path]
                updates[swap.path] = change._replace(
                    base=swap.after,
                    state=State.APPLIED,
                    guard=self._pending.guard_for(swap.path),
                    origin=None,
                    size=0,
                    cells=(),
                    is_appended=False,
                    is_borrowed=is_moved,
                )
        outcome.applied += sorted(applied)
        self._pending.log.commit(updates, applied=inodes)
