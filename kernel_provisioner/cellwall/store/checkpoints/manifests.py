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
from cellwall.store.disk import NewerFormatError, read_record, write_record
from cellwall.store.home import Home
from cellwall.store.images import key_of
from cellwall.store.notebooks.register import Owner
from cellwall.store.templates import Origin

# In format 1 a checkpoint holds its whole snapshot. In format 2 the large files are recipes; see `pools`.
FORMAT = 2
SESSION_FORMAT = 2  # Since format 2 there is `files/`.
MANIFEST = "manifest.json"


class Kind(StrEnum):
    NAMED = "named"  # Stays until it is deleted.
    AUTOMATIC = "automatic"  # Expires with the retention period.
    SLEEP = "sleep"  # A hibernated kernel, which only its supervisor sees.
    NAP = "nap"  # Like SLEEP, but in the middle of a cell, so it is of no use to another supervisor.
    STEP = "step"  # Taken unasked, for undo. It goes with its kernel, and only its id finds it.
    RECORD = "record"  # Like STEP, but kept for reuse, so it outlives its kernel. See `cell_records`.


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
    artifacts: list[str]  # Digests of the packages, or with an old session of the files too, that it needs.
    files: dict[str, tuple[int, str]]  # Size and checksum.
    by_fork: bool = False  # Whether its sandbox shares the owner with the one that it was forked from.
    base: str | None = None  # The pool of its template's pages.
    paged: int = 0  # The size of the files that its recipes make. A whole copy has none.
    added: int = 0  # What its new pages took on the disk when it was saved.

    @property
    def own_size(self) -> int:
        """Of the files in its folder."""
        return sum(size for size, _ in self.files.values())

    @property
    def size(self) -> int:
        """As a whole copy."""
        return self.own_size + self.paged

    @property
    def is_hidden(self) -> bool:
        return self.kind in (Kind.SLEEP, Kind.NAP, Kind.STEP, Kind.RECORD)

    @property
    def gives_way(self) -> bool:
        """Whether it was taken unasked, and goes when anything else needs its room."""
        return self.kind in (Kind.STEP, Kind.RECORD)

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
        """For a guest whose files are carried: links to those that it was given."""
        return self.path / "inputs"

    @property
    def files(self) -> Path:
        """The pending changes of the time, and links to the files that the guest had open."""
        return self.path / "files"

    @property
    def cell(self) -> Path:
        """In a record: what the cell before it showed, used and wrote."""
        return self.files / "cell"

    @property
    def session(self) -> Path:
        """The supervisor's own state at the time."""
        return self.path / "session.json"

    @property
    def offered_to(self) -> Path:
        """The ids of the sandboxes that were told of this last-session, or restored it; one to a line."""
        return self.path / "announced"

    @property
    def revisited(self) -> Path:
        """Its time is when an undo last returned to this step."""
        return self.path / "revisited"


def folder_of(home: Home, manifest: CheckpointManifest) -> CheckpointFolder:
    return CheckpointFolder(home.checkpoints / key_of(manifest.owner) / manifest.id)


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

    if size < 1 << 20:
        return size, part(0, size // 2) + part(size // 2, size)
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(part, 0, size // 2)
        second = part(size // 2, size)
    return size, first.result() + second


def _seal_of(fields: dict[str, Any]) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(fields, sort_keys=True).encode())


def write_manifest(folder: Path, manifest: CheckpointManifest) -> None:
    fields = asdict(manifest)
    write_record(folder / MANIFEST, FORMAT, fields | {"checksum": _seal_of(fields)})


def manifest_from(fields: dict[str, Any]) -> CheckpointManifest:
    files = {name: (size, checksum) for name, (size, checksum) in fields["files"].items()}
    typed: dict[str, Any] = {"origin": Origin(**fields["origin"]), "files": files}
    return CheckpointManifest(**fields | typed)


def _from_sealed(fields: dict[str, Any]) -> CheckpointManifest:
    if fields.pop("checksum", None) != _seal_of(fields):
        raise ValueError("its checksum is wrong")
    return manifest_from(fields)


# Every released format keeps its reader. The second only adds fields.
_READERS: dict[int, Callable[[dict[str, Any]], CheckpointManifest]] = {1: _from_sealed, 2: _from_sealed}


def read_manifest(folder: Path) -> CheckpointManifest:
    try:
        record = read_record(folder / MANIFEST, FORMAT)
        return _READERS[record.format](record)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise unreadable(f"The manifest of checkpoint {folder.name}", error) from None


def refuse_later_format(folder: Path) -> None:
    """Raises NewerFormatError. A manifest that is damaged or gone passes."""
    try:
        read_record(folder / MANIFEST, FORMAT)
    except NewerFormatError:
        raise
    except (FileNotFoundError, ValueError):
        pass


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
