"""Checkpoints on disk: one folder each, renamed into place whole, with a manifest and checksums."""

import json
import os
import shutil
import time
import unicodedata
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from enum import StrEnum
from pathlib import Path
from typing import Any

import xxhash

from cellwall.errors import ErrorCode, SandboxError
from cellwall.store.disk import (
    NewerFormatError,
    discard,
    partial_folder,
    read_record,
    sync_path,
    write_record,
)
from cellwall.store.home import Home
from cellwall.store.images import key_of
from cellwall.store.templates import Origin

FORMAT = 1
BEFORE_RESTORE = "before-restore"
LAST_SESSION = "last-session"
_MANIFEST = "manifest.json"
_MAX_NAME = 100


class Kind(StrEnum):
    NAMED = "named"  # Stays until it is deleted.
    AUTOMATIC = "automatic"  # Expires with the retention period.
    SLEEP = "sleep"  # A hibernated kernel, which only its supervisor sees.


@dataclass(frozen=True)
class CheckpointManifest:
    id: str
    name: str
    kind: str
    owner: str  # The notebook's path, else the sandbox's id.
    sandbox: str
    run: str  # The folder of the supervisor that wrote it.
    created: float
    after_cell: int  # The execution count of the last cell, its id in the notebook, and its first line.
    after_cell_id: str | None
    after_code: str
    stream: int
    origin: Origin
    artifacts: list[str]  # Digests of the workspace's files, which a replaced sandbox gets back.
    files: dict[str, tuple[int, str]]  # Size and checksum.

    @property
    def size(self) -> int:
        return sum(size for size, _ in self.files.values())

    def summary(self) -> dict[str, Any]:
        """The public form, in listings and answers."""
        names: tuple[str, ...] = ("id", "name", "kind", "owner", "sandbox", "created", "size")
        names += ("after_cell", "after_cell_id", "after_code")
        return {name: getattr(self, name) for name in names}


@dataclass(frozen=True)
class CheckpointFolder:
    """Where the parts of one checkpoint lie."""

    path: Path

    @property
    def snapshot(self) -> Path:
        return self.path / "snapshot"

    @property
    def inputs(self) -> Path:
        """Links to the files that were shared: a restore needs every one that the guest had open."""
        return self.path / "inputs"

    @property
    def session(self) -> Path:
        """The supervisor's own state at the time."""
        return self.path / "session.json"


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


def _checksum(path: Path) -> tuple[int, str]:
    # Checksums find damage, not tampering, so a fast one will do. Halves are summed on two cores.
    size = path.stat().st_size

    def part(start: int, end: int) -> str:
        digest, block = xxhash.xxh3_64(), memoryview(bytearray(1 << 18))
        with open(path, "rb", buffering=0) as file:
            file.seek(start)
            while start < end and (count := file.readinto(block[: end - start])):
                digest.update(block[:count])
                start += count
        return digest.hexdigest()

    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(part, 0, size // 2)
        second = part(size // 2, size)
    return size, first.result() + second


def _seal_of(fields: dict[str, Any]) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(fields, sort_keys=True).encode())


def _write_manifest(folder: Path, manifest: CheckpointManifest) -> None:
    fields = asdict(manifest)
    write_record(folder / _MANIFEST, FORMAT, fields | {"checksum": _seal_of(fields)})
    sync_path(folder)


def _read_manifest(folder: Path) -> CheckpointManifest:
    try:
        fields = read_record(folder / _MANIFEST, FORMAT)
        if fields.pop("checksum", None) != _seal_of(fields):
            raise ValueError("its checksum is wrong")
        files = {name: (size, checksum) for name, (size, checksum) in fields["files"].items()}
        fields.update(origin=Origin(**fields["origin"]), files=files)
        return CheckpointManifest(**fields)
    except NewerFormatError as error:
        message = f"Checkpoint {folder.name} was written by a later release of Cellwall: {error}."
        raise SandboxError(ErrorCode.CHECKPOINT_INCOMPATIBLE, message) from None
    except (OSError, ValueError, KeyError, TypeError) as error:
        message = f"The manifest of checkpoint {folder.name} is damaged: {error}."
        raise SandboxError(ErrorCode.CHECKPOINT_CORRUPT, message) from None


class Checkpoints:
    def __init__(self, home: Home) -> None:
        self._home = home

    def folder(self, manifest: CheckpointManifest) -> CheckpointFolder:
        return CheckpointFolder(self._home.checkpoints / key_of(manifest.owner) / manifest.id)

    def scan(self, owner: str | None = None) -> tuple[list[CheckpointManifest], dict[Path, SandboxError]]:
        """Every checkpoint, oldest first, sleeping kernels too; and the folders that cannot be read."""
        found, unreadable = [], {}
        for folder in self._home.checkpoints.glob(f"{key_of(owner) if owner else '*'}/*"):
            try:
                found.append(_read_manifest(folder))
            except SandboxError as error:
                if folder.exists():
                    unreadable[folder] = error
        return sorted(found, key=lambda each: each.created), unreadable

    def visible(self, owner: str | None = None) -> list[CheckpointManifest]:
        """Oldest first. A kill can leave two with one name, and then the newer counts."""
        newest = {(each.owner, each.name): each for each in self.scan(owner)[0] if each.kind != Kind.SLEEP}
        return sorted(newest.values(), key=lambda each: each.created)

    def find(self, owner: str | None, name_or_id: str) -> CheckpointManifest:
        visible = self.visible(owner)
        matches = [each for each in visible if each.id == name_or_id]
        matches = matches or [each for each in visible if each.name == name_or_id]
        if len(matches) == 1:
            return matches[0]
        if matches:
            message = f"Several checkpoints are named {name_or_id!r}. Give an id: "
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, message + ", ".join(each.id for each in matches))
        missing = f"There is no checkpoint named {name_or_id!r}"
        for error in self.scan(owner)[1].values():
            raise SandboxError(error.code, f"{missing} that can be read. {error}")
        names = ", ".join(each.name for each in visible[-10:])
        advice = f"The newest are: {names}." if names else "%checkpoint makes one."
        raise SandboxError(ErrorCode.CHECKPOINT_NOT_FOUND, f"{missing}. {advice}")

    def commit(self, draft: CheckpointFolder, manifest: CheckpointManifest) -> CheckpointManifest:
        """Make a written folder a checkpoint, durably. `manifest.files` is filled in here."""
        paths = [draft.session, *draft.snapshot.iterdir()]
        for path in paths:
            path.chmod(0o600)
        with ThreadPoolExecutor(1) as pool:
            flushed = pool.map(sync_path, [*paths, draft.snapshot])
            files = {str(path.relative_to(draft.path)): _checksum(path) for path in paths}
            list(flushed)
        manifest = replace(manifest, files=files)
        _write_manifest(draft.path, manifest)
        place = self.folder(manifest).path
        place.parent.mkdir(mode=0o700, exist_ok=True)
        draft.path.rename(place)
        sync_path(place.parent)
        return manifest

    def verify(self, manifest: CheckpointManifest) -> None:
        for name, expected in manifest.files.items():
            with suppress(OSError):
                if _checksum(self.folder(manifest).path / name) == expected:
                    continue
            message = f"Checkpoint {manifest.name!r} is damaged: {name} is missing or fails its checksum."
            raise SandboxError(ErrorCode.CHECKPOINT_CORRUPT, message)

    def rename(self, manifest: CheckpointManifest, name: str, kind: Kind) -> CheckpointManifest:
        manifest = replace(manifest, name=name, kind=kind)
        _write_manifest(self.folder(manifest).path, manifest)
        return manifest

    def move(self, manifest: CheckpointManifest, owner: str) -> CheckpointManifest:
        """Give it to another owner. It is linked there first, so that a kill never leaves it with neither."""
        moved = replace(manifest, owner=owner)
        place = self.folder(moved).path
        with partial_folder(self._home) as partial:
            shutil.copytree(
                self.folder(manifest).path, partial / "moved", symlinks=True, copy_function=os.link
            )
            _write_manifest(partial / "moved", moved)
            place.parent.mkdir(mode=0o700, exist_ok=True)
            (partial / "moved").rename(place)
        sync_path(place.parent)
        self.delete(manifest)
        return moved

    def drop_namesakes(self, manifest: CheckpointManifest) -> None:
        for other in self.scan(manifest.owner)[0]:
            if other.name == manifest.name and other.id != manifest.id and other.kind != Kind.SLEEP:
                self.delete(other)

    def keep_as_last_session(self, manifest: CheckpointManifest) -> None:
        self.drop_namesakes(self.rename(replace(manifest, created=time.time()), LAST_SESSION, Kind.AUTOMATIC))

    def announce_last_session(self, owner: str) -> CheckpointManifest | None:
        """The owner's last session, to the first caller who asks."""
        for manifest in self.visible(owner):
            if manifest.name == LAST_SESSION:
                with suppress(OSError):
                    (self.folder(manifest).path / "announced").touch(0o600, exist_ok=False)
                    return manifest
        return None

    def delete(self, manifest: CheckpointManifest) -> None:
        discard(self._home, self.folder(manifest).path)


def new_id() -> str:
    return os.urandom(6).hex()
