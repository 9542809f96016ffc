"""The storage quota, which counts checkpoints, artifacts, and the inputs that only checkpoints still hold."""

import os
import time
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.units import LEAST_LIKELY_QUOTA, format_size
from cellwall.store.artifacts import Artifacts
from cellwall.store.checkpoints import Checkpoints
from cellwall.store.home import Home
from cellwall.store.manifests import CheckpointFolder, CheckpointManifest
from cellwall.store.stored_values import stored_size

_RECOUNT_AFTER = 60


def storage_used(
    home: Home, *, adding: CheckpointFolder | None = None, dropping: Collection[CheckpointManifest] = ()
) -> int:
    """As it is, or as it would be with a draft added and some checkpoints dropped."""
    store, dropped = Checkpoints(home), {each.id for each in dropping}
    kept = [each for each in store.scan()[0] if each.id not in dropped]
    holders = [store.folder(each).inputs for each in kept] + ([adding.inputs] if adding else [])
    used = sum(each.size for each in kept) + _artifacts_size(home)
    used += sum(path.stat().st_size for path in adding.snapshot.iterdir()) if adding else 0
    return used + _inputs_size(home, holders, [store.folder(each).inputs for each in dropping])


def storage_used_lately(home: Home) -> int:
    """For the path of a cell. Inputs are counted less often, since that walks every checkpoint."""
    store = Checkpoints(home)
    found = store.scan()[0]
    holders = tuple(store.folder(each).inputs for each in found)
    inputs = _remembered_inputs_size(home, holders, time.monotonic() // _RECOUNT_AFTER)
    return sum(each.size for each in found) + _artifacts_size(home) + inputs


def _artifacts_size(home: Home) -> int:
    """With what `%store` keeps."""
    used = stored_size(home)
    for entry in os.scandir(Artifacts(home).objects):
        with suppress(FileNotFoundError):
            used += entry.stat().st_size
    return used


@lru_cache(maxsize=1)
def _remembered_inputs_size(home: Home, holders: tuple[Path, ...], period: float) -> int:
    return _inputs_size(home, holders, ())


def _inputs_size(home: Home, holders: Collection[Path], leaving: Collection[Path]) -> int:
    """An input is a hard link. It costs nothing while the user's own file is one of the links."""
    links: Counter[int] = Counter()
    paths = {}
    for entry in (entry for folder in holders for entry in _files(folder)):
        links[entry.inode()] += 1
        paths[entry.inode()] = entry.path
    for folder in (*leaving, *home.running.glob("*/inputs-*")) if paths else ():
        links.update(entry.inode() for entry in _files(folder))
    used = 0
    for inode, path in paths.items():
        with suppress(FileNotFoundError):
            status = os.lstat(path)
            used += status.st_size if status.st_nlink <= links[inode] else 0
    return used


def _files(folder: Path | str) -> Iterator[os.DirEntry[str]]:
    with suppress(FileNotFoundError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                yield from _files(entry.path)
            elif entry.is_file(follow_symlinks=False):
                yield entry


def over_quota(quota: int, needed: int, used: int) -> SandboxError:
    advice = "`cellwall checkpoints delete` and `cellwall gc` make room"
    if quota < LEAST_LIKELY_QUOTA:
        advice = 'A quota with no unit counts bytes; in cellwall_config.json, write one such as "50 GiB"'
    return SandboxError(
        ErrorCode.QUOTA_EXCEEDED,
        f"it needs {format_size(needed)}, and {format_size(used)} of the storage_quota of "
        f"{format_size(quota)} is in use. {advice}",
    )
