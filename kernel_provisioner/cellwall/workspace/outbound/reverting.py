"""Takes the last application back. What it had applied is pending again, and no grant applies it."""

import os
import stat
from itertools import takewhile

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.store.changes.applications import Application, Past, Swap, recorded, recover
from cellwall.store.changes.log import FILE, FOLDER, GONE, LINK, Author, Change, State
from cellwall.store.notebooks.artifacts import Artifacts
from cellwall.store.stamps import Stamp, is_unedited, pinned_stamp
from cellwall.workspace.outbound.host_use import HostUse
from cellwall.workspace.outbound.writer import Put, TakenError, write
from cellwall.workspace.pending import Pending
from cellwall.workspace.rules.describing import artifact_fields, name_some


def _refusal(why: str) -> SandboxError:
    return SandboxError(ErrorCode.INVALID_ARGUMENT, f"Nothing was reverted: {why}.")


def revert(pending: Pending, only_of: str | None) -> list[str]:
    """Gives the paths that are as they were before it."""
    home, root = pending.home, pending.root
    with pending.log.changing():
        recover(home)
        standing = (each for each in recorded(home, root) if each[1].is_revertible)
        if (last := next(standing, None)) is None:
            raise _refusal(f"no application to {root} is on record")
        batch = [last, *takewhile(lambda each: each[1].batch == last[1].batch, standing)]
        swaps = _taken_together([each for _, each in reversed(batch)])
        author = last[1].author or Author(str(root), "", "", "", "")
        if only_of not in (None, author.sandbox):
            raise _refusal(
                "the last application is not this sandbox's. `cellwall changes revert` takes it back"
            )
        _refuse_if_changed(pending, swaps)
        past = Past(home, root)
        puts = [
            _put_for(pending, swap, past, author) for swap in swaps if not _must_stay(pending, swap, swaps)
        ]
        try:
            done = write(home, Application(str(root), os.urandom(4).hex(), author, is_revertible=False), puts)
        except TakenError as error:
            raise _refusal(f"{error.path!r} could not be put back, since {error}") from None
        for path, application in batch:
            application.is_revertible = False
            application.store(path)
        _make_pending(pending, done, author)
    return [each.path for each in done]


def _taken_together(oldest_first: list[Application]) -> list[Swap]:
    swaps: dict[str, Swap] = {}
    for swap in (swap for each in oldest_first for swap in each.swaps):
        swaps[swap.path] = swaps.get(swap.path, swap)._replace(after=swap.after)
    return [each for each in swaps.values() if each.before or each.after]


def _refuse_if_changed(pending: Pending, swaps: list[Swap]) -> None:
    use = HostUse(pending.home, pending.root)
    for swap in swaps:
        if why := use.why_in_use(swap.path):
            raise _refusal(f"{swap.path!r} is in use: {why}")
    edited = [
        each.path for each in swaps if not _is_as_left(pinned_stamp(pending.host_path(each.path)), each)
    ]
    if edited:
        raise _refusal(f"{name_some(edited)} changed after it. `cellwall artifacts` lists what it replaced")


def _is_as_left(now: Stamp | None, swap: Swap) -> bool:
    """A later application that was itself reverted leaves a copy, with another inode."""
    return is_unedited(now, swap.after) or bool(now and swap.after and now[1:] == swap.after[1:])


def _must_stay(pending: Pending, swap: Swap, swaps: list[Swap]) -> bool:
    """A new folder in which the user has put something since."""
    if swap.before is not None or swap.after is None or not swap.after.is_folder:
        return False
    ours = {each.path for each in swaps if each.path.startswith(f"{swap.path}/")}
    walk = os.walk(pending.host_path(swap.path))
    inner = (f"{top}/{name}" for top, folders, files in walk for name in (*folders, *files))
    return any(os.path.relpath(each, pending.root) not in ours for each in inner)


def _put_for(pending: Pending, swap: Swap, past: Past, author: Author) -> Put:
    put = Put(swap.path, GONE, pinned_stamp(pending.host_path(swap.path)))
    if put.expected is not None and put.expected.is_file:
        put.kept_as = artifact_fields(pending.root, swap.path, author)
    if (before := swap.before) is None:
        return put
    put.mode = stat.S_IMODE(before.mode) & 0o777
    if before.is_folder:
        put.kind = FOLDER
    elif not before.is_file:
        put.kind, put.contents = LINK, swap.kept
    elif contents := past.contents(swap.path, before) if before.size else os.devnull:
        put.kind, put.contents, put.mtime = FILE, contents if before.size else lambda file: None, before.mtime
    else:
        raise _refusal(f"the earlier version of {swap.path!r} has expired or was deleted")
    return put


def _make_pending(pending: Pending, done: list[Swap], author: Author) -> None:
    """Cells go on seeing what they saw."""
    key, objects = os.urandom(6).hex(), Artifacts(pending.home).objects
    changes: dict[str, tuple[Change, str]] = {}
    rebased: dict[str, Change | None] = {}
    for swap in done:
        was, change = swap.before, Change(GONE, swap.after, key, (key,), state=State.HELD)
        if (later := pending.log.changes.get(swap.path)) is not None:
            state = State.HELD if later.state == State.APPLIED else later.state
            is_moot = later.kind == GONE and swap.after is None
            rebased[swap.path] = (
                None if is_moot else later._replace(base=swap.after, is_appended=False, state=state)
            )
            continue
        if was is not None:
            change = change._replace(mode=stat.S_IMODE(was.mode), is_users=swap.after is not None)
            if was.is_file:
                identity, guard = int.from_bytes(os.urandom(7)), pending.guard_for(swap.path)
                change = change._replace(
                    kind=FILE, identity=identity, mtime=was.mtime, size=was.size, guard=guard
                )
            else:
                change = (
                    change._replace(kind=FOLDER)
                    if was.is_folder
                    else change._replace(kind=LINK, target=swap.kept)
                )
        changes[swap.path] = change, str(objects / swap.kept) if swap.kept and change.kind == FILE else ""
    pending.log.commit(rebased)
    pending.take_in(changes, {key: author})
