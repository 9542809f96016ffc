"""A checkpoint's manifest: what it says, and how it is written, read and checked."""

import json
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from enum import StrEnum
from pathlib import Path
from typing import Any

import xxhash

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.store.disk import NewerFormatError, read_record, sync_path, write_record
from cellwall.store.notebooks import Owner
from cellwall.store.templates import Origin

FORMAT = 1
MANIFEST = "manifest.json"


class Kind(StrEnum):
    NAMED = "named"  # Stays until it is deleted.
    AUTOMATIC = "automatic"  # Expires with the retention period.
    SLEEP = "sleep"  # A hibernated kernel, which only its supervisor sees.


@dataclass(frozen=True)
class CheckpointManifest:
    id: str
    name: str
    kind: str
    owner: str  # A notebook's key (see `notebooks`), else the id of the sandbox or of its first ancestor.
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
    by_fork: bool = False  # Whether its sandbox shares the owner with the one that it was forked from.

    @property
    def size(self) -> int:
        return sum(size for size, _ in self.files.values())

    def summary(self, owner: Owner) -> dict[str, Any]:
        """The public form, in listings and answers."""
        names: tuple[str, ...] = ("id", "name", "kind", "sandbox", "created", "size")
        names += ("after_cell", "after_cell_id", "after_code")
        whose = {"owner": owner.name, "notebook_deleted": owner.is_deleted}
        return {name: getattr(self, name) for name in names} | whose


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

    @property
    def offered_to(self) -> Path:
        """The ids of the sandboxes that were told of this last-session, or restored it; one to a line."""
        return self.path / "announced"


def checksum_of(path: Path) -> tuple[int, str]:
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


def write_manifest(folder: Path, manifest: CheckpointManifest) -> None:
    fields = asdict(manifest)
    if not manifest.by_fork:
        del fields["by_fork"]  # A supervisor of the first release may still be running, and must read this.
    write_record(folder / MANIFEST, FORMAT, fields | {"checksum": _seal_of(fields)})
    sync_path(folder)


def _from_format_1(fields: dict[str, Any]) -> CheckpointManifest:
    if fields.pop("checksum", None) != _seal_of(fields):
        raise ValueError("its checksum is wrong")
    files = {name: (size, checksum) for name, (size, checksum) in fields["files"].items()}
    fields.update(origin=Origin(**fields["origin"]), files=files)
    return CheckpointManifest(**fields)


# Every released format keeps its reader.
_READERS: dict[int, Callable[[dict[str, Any]], CheckpointManifest]] = {1: _from_format_1}


def read_manifest(folder: Path) -> CheckpointManifest:
    try:
        record = read_record(folder / MANIFEST, FORMAT)
        return _READERS[record.format](record)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise unreadable(f"The manifest of checkpoint {folder.name}", error) from None


def unreadable(what: str, error: Exception) -> SandboxError:
    """Only damage gives `checkpoint_corrupt`, upon which a sleeping kernel's state is given up."""
    if isinstance(error, NewerFormatError):
        message = f"{what} was written by a later release of Cellwall: {error}."
        return SandboxError(ErrorCode.CHECKPOINT_INCOMPATIBLE, message)
    if isinstance(error, OSError) and not isinstance(error, FileNotFoundError):
        return SandboxError(ErrorCode.BACKEND_UNAVAILABLE, f"{what} cannot be read now: {error.strerror}.")
    return SandboxError(ErrorCode.CHECKPOINT_CORRUPT, f"{what} is damaged: {error}.")


def new_id() -> str:
    return os.urandom(6).hex()
