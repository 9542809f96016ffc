"""What becomes of each collected file: written back, exported, or only kept, and then with the reason."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.grants import Wish
from cellwall.store.artifacts import REPLACED, Artifact, Artifacts
from cellwall.store.ledger import Entry, FileStamp, Ledger
from cellwall.store.projects import Unwritten
from cellwall.workspace.carried.bringing import name_some
from cellwall.workspace.carried.collector import Fetched
from cellwall.workspace.carried.survey import stamp_of
from cellwall.workspace.claim import Claim
from cellwall.workspace.outbound.export import TakenError
from cellwall.workspace.outbound.exporter import Exporter
from cellwall.workspace.outbound.write_back import EDITED, WriteBack
from cellwall.workspace.rules import kinds

OUTPUTS_ARE_OFF = "outputs is none"
_FAILURES = (TakenError, OSError, SandboxError)


@dataclass
class Collection:
    artifacts: list[Artifact] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def extend(self, other: "Collection") -> None:
        self.artifacts += other.artifacts
        self.notes += other.notes


def _cause(error: Exception) -> str:
    return (error.strerror if isinstance(error, OSError) else None) or str(error)


@dataclass
class Publisher:
    """For one collection. It does blocking I/O."""

    store: Artifacts
    ledger: Ledger
    claim: Claim
    root: Path  # Where the ledger's paths start.
    exporter: Exporter
    exports: bool
    write_back: WriteBack
    is_shared: Callable[[Path, bool], bool]  # By its name; the second argument says that it is a folder.
    collection: Collection = field(default_factory=Collection)
    wishes: list[Wish] = field(default_factory=list)
    unwritten: dict[str, Unwritten | None] = field(default_factory=dict)
    _new: list[Artifact] = field(default_factory=list)
    _notes: dict[str, list[str]] = field(default_factory=dict)  # A sentence, and the paths to put in it.

    def _note(self, sentence: str, path: str) -> None:
        self._notes.setdefault(sentence, []).append(path)

    def describe(
        self, target: Path, sha256: str, cell: int | None = None, cell_id: str | None = None
    ) -> Artifact:
        is_beside = target.is_relative_to(self.claim.folder)
        root = self.claim.folder if is_beside else self.write_back.project
        path = str(target.relative_to(root))
        return Artifact(
            path=path,
            size=(self.store.objects / sha256).stat().st_size,
            sha256=sha256,
            mime=kinds.mime_of(path),
            marks=kinds.marks_of(path, self.store.objects / sha256),
            cell=cell,
            cell_id=cell_id,
            owner=self.claim.owner,
            sandbox=self.claim.id,
            created=time.time(),
            root=None if is_beside else str(root),
        )

    def take(self, file: Fetched, cell: int | None, cell_id: str | None) -> None:
        target, entry = self.root / file.path, self.ledger.entries[file.path]
        artifact = self.describe(target, file.sha256, cell, cell_id)
        if is_covered := self.write_back.covers(target):
            artifact = self.put(artifact, target, entry.base, entry)
        else:
            artifact = self._export_or_explain(artifact, target, entry)
        if file.is_passing:
            (self.store.objects / file.sha256).unlink(missing_ok=True)
            done = "Written back" if artifact.exported else "Only in the sandbox"
            return self._note(
                f"{done}, and not kept as an artifact: {{}} (the storage_quota is full).", artifact.path
            )
        self.collection.artifacts.append(artifact)
        self._new += [artifact] * (not file.is_repeat or is_covered)
        if not entry.same_as_host and not is_covered and self.is_shared(target, False):
            writer, host = Path(self.claim.notebook or self.claim.id).name, stamp_of(target)
            self.unwritten[str(target)] = Unwritten(file.sha256, writer, list(host) if host else None)
        # A chart beside the notebook is exported, and needs no question.
        is_settled = artifact.exported and "/" not in artifact.path and entry.host is None
        if not (entry.same_as_host or is_covered or is_settled):
            self.wish_to_write(target)
        return None

    def wish_to_write(self, target: Path) -> None:
        def is_seen(folder: Path) -> bool:
            return self.is_shared(folder, True) and folder.is_dir() and not folder.is_symlink()

        if self.is_shared(target, False) and (wish := self.write_back.wish_for(target, is_seen)):
            self.wishes.append(wish)

    def take_late(self, target: Path, sha256: str, base: FileStamp | None, entry: Entry | None) -> None:
        """For a file that was collected before its grant was given."""
        with suppress(FileNotFoundError):  # It has expired.
            artifact = self.put(self.describe(target, sha256), target, base, entry)
            if artifact.exported:
                self._new.append(artifact)
                self.collection.artifacts.append(artifact)

    def put(self, artifact: Artifact, target: Path, base: FileStamp | None, entry: Entry | None) -> Artifact:
        try:
            replaced = self.write_back.put(artifact, target, base)
        except _FAILURES as error:
            self._note(f"Not written back: {{}} ({_cause(error)}).", artifact.path)
            if entry is not None and str(error) == EDITED:
                entry.host = None  # So the host's is taken for the later one, and the next cell sees it.
            return replace(artifact, why=_cause(error))
        if replaced is not None:
            self._note("The host's earlier version of {} is kept as an artifact.", artifact.path)
        if entry is not None:
            self._mark_as_on_host(entry, target)
        self.unwritten[str(target)] = None
        return replace(artifact, exported=str(target))

    def _mark_as_on_host(self, entry: Entry, target: Path) -> None:
        entry.base, entry.same_as_host = stamp_of(target), True
        entry.host = entry.base if self.is_shared(target, False) else None

    def _export_or_explain(self, artifact: Artifact, target: Path, entry: Entry) -> Artifact:
        why: str | None
        if artifact.root is not None:
            why = self.write_back.why_not_covered(target)
        else:
            why = kinds.why_not_passive(artifact.path, artifact.marks) if self.exports else OUTPUTS_ARE_OFF
        if why is None:
            try:
                return self._export(artifact)
            except _FAILURES as error:
                self._note(f"Not exported: {{}} ({(why := _cause(error))}).", artifact.path)
        return replace(artifact, exported=str(target)) if entry.same_as_host else replace(artifact, why=why)

    def _export(self, artifact: Artifact) -> Artifact:
        target = self.claim.folder / self.exporter.destination(artifact.path)
        if (exported := self.exporter.export(artifact)) is None:
            return replace(artifact, why="a file of yours has these very bytes")
        entry = self.ledger.entries.get(str(target.relative_to(self.root)))
        if entry and entry.sha256 == artifact.sha256 and self.is_shared(target, False):
            self._mark_as_on_host(entry, target)
            self.unwritten[str(target)] = None
        return replace(exported, why=None)

    def finish(self) -> Collection:
        notes = self.collection.notes
        notes += self.exporter.notes[:5]
        self.exporter.notes.clear()
        notes += [sentence.replace("{}", name_some(paths), 1) for sentence, paths in self._notes.items()][:20]
        try:
            self.store.record(self.claim.owner, self._new)
        except OSError as error:
            notes.append(f"The list of artifacts could not be written ({error.strerror}).")
        self.ledger.store()
        return self.collection

    def export_again(self, wanted: str) -> Artifact:
        """For a cell. Cells are hostile, so only passive data that a cell wrote may go."""
        artifact = self.store.find(self.claim.owner, wanted)
        why = kinds.why_not_passive(artifact.path, artifact.marks)
        if REPLACED in artifact.marks or artifact.root is not None:
            why = "no cell wrote it beside the notebook"
        if why or not self.exports:
            raise SandboxError(
                ErrorCode.INVALID_ARGUMENT,
                f"A cell cannot save {artifact.path!r} to the host ({why or OUTPUTS_ARE_OFF}). "
                f"In a terminal, run: cellwall artifacts save {artifact.sha256[:12]}",
            )
        try:
            saved = self._export(artifact)
        except (TakenError, OSError) as error:
            raise SandboxError(
                ErrorCode.INVALID_ARGUMENT, f"{artifact.path!r} was not saved: {error}."
            ) from None
        if saved.exported != artifact.exported:
            self.store.record(self.claim.owner, [saved])
        return replace(
            saved, why=None, exported=str(self.claim.folder / self.exporter.destination(artifact.path))
        )
