"""Artifacts on disk: contents by SHA-256, and for each notebook a log of their versions."""

import hashlib
import json
import os
import shutil
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, fields, replace
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.store.disk import NewerFormatError, locked, partial_folder, rename_durably, sync_path
from cellwall.store.home import Home
from cellwall.store.images import key_of
from cellwall.store.notebooks.register import NotebookRegister, Owner
from cellwall.store.stamps import Stamp, stamp_of

FORMAT = 1
_BLOCK = 1 << 18
REPLACED = "replaced"  # The mark of a host's file that was kept when another took its place.


@dataclass(frozen=True)
class Artifact:
    path: str
    size: int
    sha256: str
    mime: str
    marks: list[str]
    cell: int | None  # The execution count; None for a file that was written between cells.
    cell_id: str | None
    owner: str  # Stored as the owner's key, and listed as its name.
    sandbox: str
    created: float
    exported: str | None = None  # Where on the host it was put.
    root: str | None = None  # The project, if `path` starts there and not at the notebook's folder.
    why: str | None = None  # Why it was not exported.


def parse_line(line: bytes) -> Artifact | None:
    """None for a line that a full disk cut short. Raises NewerFormatError."""
    version = FORMAT
    with suppress(ValueError, KeyError, TypeError):
        record = json.loads(line)
        if (version := int(record["format"])) == FORMAT:
            return Artifact(
                **{each.name: record[each.name] for each in fields(Artifact) if each.name in record}
            )
    if version > FORMAT:
        raise NewerFormatError(f"a line has format {version}, and this release reads up to {FORMAT}")
    return None


def _readable(log: Path) -> Iterator[Artifact]:
    with open(log, "rb") as lines:
        for line in lines:
            with suppress(NewerFormatError):
                if artifact := parse_line(line):
                    yield artifact


def _as_it_is_now(artifact: Artifact, owner: Owner) -> Artifact:
    if owner.name == artifact.owner and not owner.folder_moves:
        return artifact
    exported = artifact.exported and owner.present_path(artifact.exported)
    root = artifact.root and owner.present_path(artifact.root)
    return replace(artifact, owner=owner.name, exported=exported, root=root)


class Artifacts:
    def __init__(self, home: Home) -> None:
        self._home = home
        self.objects = home.artifacts / "objects"
        self.objects.mkdir(mode=0o700, exist_ok=True)

    def logs(self, owner: str | None = None) -> list[Path]:
        return list(self._home.artifacts.glob(f"{key_of(owner) if owner else '*'}.jsonl"))

    def log_stamp(self, owner: str) -> Stamp | None:
        return stamp_of(self._home.artifacts / f"{key_of(owner)}.jsonl")

    def versions(self, owner: str | None = None) -> list[Artifact]:
        """Oldest first, with notebooks' and exports' paths as they are now. `owner` is a key."""
        owners = NotebookRegister(self._home).owners()
        found = (
            _as_it_is_now(each, owners[each.owner]) for log in self.logs(owner) for each in _readable(log)
        )
        return sorted(found, key=lambda each: each.created)

    def as_stored(self, digests: Container[str]) -> dict[str, tuple[Artifact, str]]:
        """The newest version with each digest, with its owner's key, and its notebook's path or ""."""
        owners = NotebookRegister(self._home).owners()
        found = (each for log in self.logs() for each in _readable(log) if each.sha256 in digests)
        return {
            each.sha256: (each, name if os.path.isabs(name := owners[each.owner].name) else "")
            for each in sorted(found, key=lambda each: each.created)
        }

    def owners(self) -> set[str]:
        """The keys of all that have any."""
        return {each.owner for log in self.logs() for each in islice(_readable(log), 1)}

    def record(self, owner: str, artifacts: Iterable[Artifact]) -> None:
        # Each line starts afresh, so that one which was cut short spoils no other.
        lines = "".join(
            "\n" + json.dumps({"format": FORMAT, **vars(each), "owner": owner}) for each in artifacts
        )
        log = self._home.artifacts / f"{key_of(owner)}.jsonl"
        with (
            locked(self._home.locks / "artifacts"),
            open(os.open(log, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "w") as file,
        ):
            file.write(lines)

    def drop(self, is_meant: Callable[[Artifact], bool]) -> list[Artifact]:
        """Take these versions out of the logs, and give them. Their contents stay."""
        return [each for log in self.logs() for each in self.shorten(log, is_meant)]

    def shorten(self, log: Path, is_meant: Callable[[Artifact], bool]) -> list[Artifact]:
        with locked(self._home.locks / "artifacts"), suppress(NewerFormatError):
            lines = [(line, parse_line(line)) for line in log.read_bytes().splitlines() if line]
            if dropped := {line: each for line, each in lines if each is not None and is_meant(each)}:
                shorter = log.with_suffix(".shorter")
                try:
                    shorter.touch(0o600)
                    shorter.write_bytes(b"\n".join(line for line, _ in lines if line not in dropped))
                    sync_path(shorter)
                    rename_durably(shorter, log)
                finally:
                    shorter.unlink(missing_ok=True)
            return list(dropped.values())
        return []

    def find(self, owner: str | None, wanted: str) -> Artifact:
        """The newest version with this path, or the one whose digest begins so."""
        versions = self.versions(owner)
        matches = [each for each in versions if each.path == wanted and REPLACED not in each.marks] or [
            each for each in versions if len(wanted) >= 8 and each.sha256.startswith(wanted.lower())
        ]
        if not matches:
            raise SandboxError(ErrorCode.FILE_NOT_FOUND, f"No artifact has the path or digest {wanted!r}.")
        if len({(each.owner, each.sha256) for each in matches}) > 1 and len({m.owner for m in matches}) > 1:
            message = f"Several notebooks wrote {wanted!r}. Name the notebook, or give the digest."
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, message)
        return matches[-1]

    def take(self, source: str, *, may_link: bool) -> tuple[str, bool]:
        """Store a file's contents. Gives their digest, and whether they are new here.

        `may_link` is for a file that nobody writes while it has a second link.
        """
        with ExitStack() as scratch:
            if not may_link:
                source = shutil.copyfile(source, f"{scratch.enter_context(partial_folder(self._home))}/kept")
            with open(source, "rb", buffering=0) as file:
                digest = hashlib.sha256(start := file.read(_BLOCK))
                while start and (block := file.read(_BLOCK)):
                    digest.update(block)
            try:
                os.link(source, f"{self.objects}/{digest.hexdigest()}")
            except FileExistsError:
                return digest.hexdigest(), False
        return digest.hexdigest(), True

    def copy(self, sha256: str, target: BinaryIO | None) -> None:
        """Write the contents to `target`, and raise afterwards unless they had that digest."""
        digest = hashlib.sha256()
        try:
            source = os.open(self.objects / sha256, os.O_RDONLY)
        except FileNotFoundError:
            message = f"Artifact {sha256[:12]} has expired or was removed."
            raise SandboxError(ErrorCode.FILE_NOT_FOUND, message) from None
        with open(source, "rb", buffering=0) as file:
            while block := file.read(1 << 20):
                digest.update(block)
                if target is not None:
                    target.write(block)
        if digest.hexdigest() != sha256:
            message = f"Artifact {sha256[:12]} is damaged: the stored bytes do not have its digest."
            raise SandboxError(ErrorCode.FILE_NOT_FOUND, message)

    def problems(self, artifacts: Iterable[Artifact]) -> list[str]:
        """A sentence for each one that is missing or damaged."""
        found = []
        for sha256, path in {each.sha256: each.path for each in artifacts}.items():
            try:
                self.copy(sha256, None)
            except SandboxError as error:
                found.append(f"{path}: {error}")
        return found
