"""A stored checkpoint's snapshot: checks it, and puts its files together again for a restore."""

import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.store.checkpoints.manifests import (
    CheckpointFolder,
    CheckpointManifest,
    checksum_of,
    folder_of,
    unreadable,
)
from cellwall.store.checkpoints.pools import Pool
from cellwall.store.disk import locked
from cellwall.store.home import Home
from cellwall.store.pages.packs import DamagedPack
from cellwall.store.pages.reader import assemble, unsound
from cellwall.store.pages.recipes import SUFFIX, Recipe, Slots, slots_used_by

_OFFER = "whole-"  # In a supervisor's folder, with a checkpoint's id: a link to its verified snapshot.


def check_files(folder: CheckpointFolder, manifest: CheckpointManifest) -> None:
    """Those in its own folder, which in format 1 are all of it."""
    for name, expected in manifest.files.items():
        try:
            if checksum_of(folder.path / name) == expected:
                continue
        except FileNotFoundError:
            pass
        except OSError as error:
            raise unreadable(f"Checkpoint {manifest.name!r}", error) from None
        message = f"Checkpoint {manifest.name!r} is damaged: {name} is missing or fails its checksum."
        raise SandboxError(ErrorCode.CHECKPOINT_CORRUPT, message)


def with_bad_pages(home: Home, manifests: Iterable[CheckpointManifest]) -> list[CheckpointManifest]:
    """Each pack is read once for each owner, however many of these need it."""
    known: dict[Path, Slots] = {}
    found = []
    for each in manifests:
        try:
            slots = slots_used_by([folder_of(home, each).snapshot])
        except (OSError, ValueError):
            continue  # `check_files` tells of that.
        if unsound(Pool.of(home, each.owner).over(each.base), slots, known):
            found.append(each)
    return found


def unpack(home: Home, manifest: CheckpointManifest, target: Path, nearly: Callable[[], None]) -> None:
    """Fill an empty folder with the snapshot as the backend wrote it. Raises DamagedPack or OSError.

    Forks start from one checkpoint at about the same time. The first puts it together, and the others link
    its files from a supervisor that still has them.

    `nearly` may be called when only the largest file is left.
    """
    if target.parent.parent != home.running:
        return _assemble_all(home, manifest, target, nearly)
    stored, offer = folder_of(home, manifest).snapshot, f"{_OFFER}{manifest.id}"
    with locked(stored):
        names = [path.stem if path.suffix == SUFFIX else path.name for path in stored.iterdir()]
        for earlier in target.parent.glob(f"{_OFFER}*"):
            earlier.unlink()
        if not any(_borrow(run / offer, names, target) for run in home.running.iterdir()):
            _assemble_all(home, manifest, target, nearly)
        (target.parent / offer).symlink_to(target.name)


def _borrow(lender: Path, names: list[str], target: Path) -> bool:
    try:
        for name in names:
            os.link(lender / name, target / name)
    except OSError:  # It has none, or its sandbox has started and it is removing them.
        for path in target.iterdir():
            path.unlink()
        return False
    return True


def _assemble_all(home: Home, manifest: CheckpointManifest, target: Path, nearly: Callable[[], None]) -> None:
    pools, recipes = Pool.of(home, manifest.owner).over(manifest.base), {}
    for path in folder_of(home, manifest).snapshot.iterdir():
        if path.suffix != SUFFIX:
            shutil.copy2(path, target)
            continue
        try:
            recipes[path.stem] = Recipe.read(path)
        except ValueError as error:
            raise DamagedPack(str(error)) from None
    names = sorted(recipes, key=lambda name: recipes[name].size)
    for name in names:
        if name == names[-1]:
            nearly()
        fd = os.open(target / name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            assemble(recipes[name], pools, fd)
        finally:
            os.close(fd)
