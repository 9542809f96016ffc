"""The storage quota: checkpoints, artifacts, pending changes, and the user's files that only these hold.

A page counts once, at its size on the disk. A template's pages, like the template, do not count.
Steps count too, but give way to anything else, and records for reuse give way even to steps.
"""

import os
import shutil
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.units import LEAST_LIKELY_QUOTA, format_size
from cellwall.store.changes.log import BLOBS
from cellwall.store.checkpoints.checkpoints import Checkpoints
from cellwall.store.checkpoints.manifests import CheckpointFolder, CheckpointManifest, Kind
from cellwall.store.checkpoints.names import BEFORE_RESTORE
from cellwall.store.checkpoints.pools import BASE_PREFIX, Pool, size_of
from cellwall.store.disk import remove_tree
from cellwall.store.home import Home
from cellwall.store.notebooks.artifacts import Artifacts
from cellwall.store.notebooks.cell_records import CellRecords
from cellwall.store.notebooks.stored_values import stored_size

UNDO = "undo"  # In a supervisor's folder: the versions that its undo would bring back.
_LOCK_PATIENCE = 5
_MOST_RECORDS = 300  # Snapshots, of all notebooks together. Every save reads the manifest of each.


def storage_used(
    home: Home, *, adding: CheckpointFolder | None = None, dropping: Collection[CheckpointManifest] = ()
) -> int:
    """As it is, or as it would be with a draft added and some checkpoints dropped."""
    store, dropped = Checkpoints(home), {each.id for each in dropping}
    kept = [each for each in store.scan()[0] if each.id not in dropped]
    holders = _linking([*map(store.folder, kept), *([adding] if adding else [])])
    used = sum(each.own_size for each in kept) + stored_size(home) + _pages_size(home)
    for pool in (Pool.of(home, owner) for owner in {each.owner for each in dropping}):
        used -= size_of(pool.path) - pool.size_without(dropped, adding)
    used += sum(path.stat().st_size for path in adding.snapshot.iterdir()) if adding else 0
    return used + _linked_size(home, holders, _linking(map(store.folder, dropping)))


def storage_used_lately(home: Home) -> int:
    """For the path of a cell. It leaves out the files that only steps hold, since that walks every step."""
    store = Checkpoints(home)
    found = store.scan()[0]
    holders = _linking(store.folder(each) for each in found if not each.gives_way)
    used = sum(each.own_size for each in found) + stored_size(home) + _pages_size(home)
    return used + _linked_size(home, holders, ())


def admit(
    home: Home,
    quota: int,
    draft: CheckpointFolder,
    manifest: CheckpointManifest,
    in_place_of: Collection[CheckpointManifest] = (),
) -> None:
    """Raises unless a draft, whose pages are stored, fits. The caller holds the lock of its pool."""
    # A before-restore is written as a hidden sleep, but will replace the earlier one of its name, whose
    # space therefore counts as free.
    shown = replace(manifest, kind=Kind.AUTOMATIC) if manifest.name == BEFORE_RESTORE else manifest
    dropping = [*Checkpoints(home).replaced_by(shown), *in_place_of]

    def fits() -> bool:
        return storage_used(home, adding=draft, dropping=dropping) <= quota

    if manifest.kind == Kind.RECORD:
        _bound_records(home, draft, manifest)
    if storage_used(home, adding=draft) <= quota or fits():
        return
    steps = _giving_way(home, manifest)
    # No step goes for something that would not fit even so.
    could_fit = storage_used(home, adding=draft, dropping=[*dropping, *steps]) <= quota
    if not (could_fit and _drop_until(home, steps, fits, (manifest.owner, draft))):
        needed = manifest.own_size + manifest.added
        raise over_quota(quota, needed, storage_used(home, adding=draft) - needed)


def room_for(home: Home, quota: int, size: int) -> int:
    """Drop steps if `size` more bytes then fit. Gives the storage that is in use."""
    if (steps := _giving_way(home)) and storage_used(home, dropping=steps) + size <= quota:
        _drop_until(home, steps, lambda: storage_used(home) + size <= quota)
    return storage_used(home)


def clear_disk_for(home: Home, size: int) -> None:
    """Drop steps while the disk has less than `size` free."""
    if shutil.disk_usage(home.path).free < size:
        _drop_until(home, _giving_way(home), lambda: shutil.disk_usage(home.path).free >= size)


def _giving_way(home: Home, to: CheckpointManifest | None = None) -> list[CheckpointManifest]:
    """In their order: the records of the notebook that was run least lately, from its end; then steps."""
    found = Checkpoints(home).scan()[0]
    records = [each for each in found if each.kind == Kind.RECORD]
    used = {name: CellRecords(home, name).last_used() for name in {each.name for each in records}}
    records.sort(key=lambda each: (used[each.name], -each.created))
    if to is None or to.kind != Kind.RECORD:
        return [*records, *(each for each in found if each.kind == Kind.STEP)]
    needed = set(CellRecords(home, to.name).way_to(to.id))
    return [each for each in records if each.id not in needed]


def _bound_records(home: Home, draft: CheckpointFolder, new: CheckpointManifest) -> None:
    def fits() -> bool:
        return sum(each.kind == Kind.RECORD for each in Checkpoints(home).scan()[0]) < _MOST_RECORDS

    if not fits() and not _drop_until(home, _giving_way(home, new), fits, (new.owner, draft)):
        raise SandboxError(ErrorCode.QUOTA_EXCEEDED, f"{_MOST_RECORDS} snapshots are on record already")


def _drop_until(
    home: Home,
    steps: list[CheckpointManifest],
    fits: Callable[[], bool],
    saving: tuple[str, CheckpointFolder] | None = None,
) -> bool:
    """They go in order, whichever kernel's they are. `saving` is the owner whose lock is held, and why."""
    for step in steps:
        if fits():
            return True
        if (aside := Checkpoints(home).set_aside_unless_changed(step)) is not None:
            remove_tree(aside)
        pool = Pool.of(home, step.owner)
        if saving is not None and saving[0] == step.owner:
            pool.sweep(saving[1])
            continue
        # Two saves may each want the other's lock, so neither waits for long.
        for _ in range(_LOCK_PATIENCE * 20):
            with pool.locked(wait=False) as is_held:
                if is_held:
                    pool.sweep()
                    break
            time.sleep(0.05)
    return fits()


def _pages_size(home: Home) -> int:
    return sum(size_of(pool) for pool in home.pages.iterdir() if not pool.name.startswith(BASE_PREFIX))


def _linking(folders: Iterable[CheckpointFolder]) -> list[Path]:
    return [path for each in folders for path in (each.inputs, each.files)]


def _linked_size(home: Home, holders: Collection[Path], leaving: Collection[Path]) -> int:
    """A file counts once, however many links it has, and not while the user's own file is one of them.

    `leaving` are other folders of Cellwall's that may have links.
    """
    own = [Artifacts(home).objects, *home.changes.glob(f"*/{BLOBS}"), *home.running.glob(f"*/{UNDO}")]
    links: Counter[int] = Counter()
    paths, stored = {}, set()
    for folder in (*own, *holders):
        for entry in _files(folder):
            links[inode := entry.inode()] += 1
            paths[inode] = entry.path
            if folder is own[0] or folder.name == BLOBS:
                stored.add(inode)
    for folder in (*leaving, *home.running.glob("*/inputs-*")) if len(paths) > len(stored) else ():
        links.update(entry.inode() for entry in _files(folder))
    used = 0
    for inode, path in paths.items():
        with suppress(FileNotFoundError):
            status = os.lstat(path)
            # What Cellwall made itself is private, and may have links in steps that were not looked at.
            is_ours = status.st_nlink <= links[inode] or (inode in stored and status.st_mode & 0o777 == 0o600)
            used += status.st_size if is_ours else 0
    return used


def _files(folder: Path | str) -> Iterator[os.DirEntry[str]]:
    with suppress(FileNotFoundError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                yield from _files(entry.path)
            elif entry.is_file(follow_symlinks=False):
                yield entry


def over_quota(quota: int, needed: int, used: int) -> SandboxError:
    advice = (
        "`cellwall changes apply` or `discard`, `cellwall checkpoints delete` and `cellwall gc` make room"
    )
    if quota < LEAST_LIKELY_QUOTA:
        advice = 'A quota with no unit counts bytes; in cellwall_config.json, write one such as "50 GiB"'
    return SandboxError(
        ErrorCode.QUOTA_EXCEEDED,
        f"it needs {format_size(needed)}, and {format_size(used)} of the storage_quota of "
        f"{format_size(quota)} is in use. {advice}",
    )
