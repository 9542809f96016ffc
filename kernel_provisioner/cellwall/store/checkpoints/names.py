"""Checkpoints' names: which are allowed, which checkpoint a name means, and which one replaces another.

Several kernels can save under one owner at once: those of one notebook, and a sandbox's forks. Among
namesakes the newer replaces the older, never the other way round, so one always remains. No I/O.
"""

import time
import unicodedata
from collections.abc import Collection, Sequence

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.store.checkpoints.manifests import CheckpointManifest

BEFORE_RESTORE = "before-restore"
LAST_SESSION = "last-session"
_MAX_NAME = 100


def check_name(typed: object) -> str:
    if not isinstance(typed, str):
        raise SandboxError(ErrorCode.INVALID_ARGUMENT, f"A checkpoint's name is text, not {typed!r}.")
    name = unicodedata.normalize("NFC", typed.strip())
    if len(name) > 1 and name[0] == name[-1] and name[0] in "'\"":
        name = name[1:-1].strip()
    if not 0 < len(name) <= _MAX_NAME:
        problem = f"must have 1 to {_MAX_NAME} characters"
    elif name.startswith((".", "-")) or "/" in name or "\\" in name:
        problem = "cannot hold a slash, or begin with a dot or a dash"
    elif not name.isprintable():
        problem = "cannot hold control characters"
    else:
        return name
    raise SandboxError(
        ErrorCode.INVALID_ARGUMENT, f"A checkpoint's name {problem}; {typed[:120]!r} will not do."
    )


def check_own_name(typed: str) -> str:
    """A name that a user may give to a checkpoint."""
    if (name := check_name(typed)) in (BEFORE_RESTORE, LAST_SESSION):
        message = f"Cellwall keeps the name {name!r} for a checkpoint of its own. Choose another."
        raise SandboxError(ErrorCode.INVALID_ARGUMENT, message)
    return name


def earlier_session_name(manifest: CheckpointManifest) -> str:
    """For a kernel's last state, when a newer one has the name `last-session`."""
    day = time.strftime("%Y-%m-%d", time.localtime(manifest.created))
    return f"{LAST_SESSION}-{day}-{manifest.id[:6]}"


def can_replace(new: CheckpointManifest, old: CheckpointManifest, live_runs: Collection[str]) -> bool:
    """Whatever their ages. `live_runs` names the folders of the supervisors that are running."""
    if (new.owner, new.name) != (old.owner, old.name) or new.id == old.id:
        return False
    if new.is_hidden or old.is_hidden or new.name == LAST_SESSION:
        return False  # Each is the only copy of some state of a kernel.
    if new.sandbox == old.sandbox:
        return True
    is_way_back = old.name == BEFORE_RESTORE and old.run in live_runs
    return not (new.by_fork or old.by_fork or is_way_back)


def without_replaced(
    oldest_first: Sequence[CheckpointManifest], live_runs: Collection[str]
) -> list[CheckpointManifest]:
    """A kill can leave a checkpoint beside the one that replaced it."""
    newer: dict[tuple[str, str], list[CheckpointManifest]] = {}
    kept = []
    for old in reversed(oldest_first):
        namesakes = newer.setdefault((old.owner, old.name), [])
        if not any(can_replace(new, old, live_runs) for new in namesakes):
            kept.append(old)
        namesakes.append(old)
    return kept[::-1]


def meant_by(
    name_or_id: str, oldest_first: Sequence[CheckpointManifest], sandbox: str | None
) -> list[CheckpointManifest]:
    """The sandbox's own comes first, then the notebook's or first ancestor's, then any fork's."""
    if by_id := [each for each in oldest_first if each.id == name_or_id]:
        return by_id
    named = [each for each in oldest_first if each.name == name_or_id]
    if sandbox is None:
        return named
    own = [each for each in named if each.sandbox == sandbox and name_or_id != LAST_SESSION]
    return own[-1:] or [each for each in named if not each.by_fork][-1:] or named
