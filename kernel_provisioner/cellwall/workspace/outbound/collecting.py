"""Makes artifacts of the files that a cell wrote, and says of each where it went or why it did not."""

import os
from collections.abc import Container, Iterable
from dataclasses import dataclass, field, replace

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.settings import Settings
from cellwall.model.units import format_size
from cellwall.store.changes.log import State
from cellwall.store.disk import partial_folder
from cellwall.store.home import Home
from cellwall.store.notebooks.artifacts import REPLACED, Artifact, Artifacts
from cellwall.store.stamps import Stamp
from cellwall.workspace.claim import Claim
from cellwall.workspace.inbound.tree import IN_PROJECT, Found, Tree
from cellwall.workspace.outbound.applying import Outcome
from cellwall.workspace.outbound.exporter import SAME_BYTES, Exporter
from cellwall.workspace.outbound.whole_database import write_whole
from cellwall.workspace.rules import databases, kinds
from cellwall.workspace.rules.coverage import NO_GRANT
from cellwall.workspace.rules.describing import name_some, new_artifact

OUTPUTS_ARE_OFF = "outputs is none"
MOST_LISTED = 2000
_LEAST_LIMIT_IF_APPLIED = 256 << 20


@dataclass
class Collection:
    artifacts: list[Artifact] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    exports: list[str] = field(default_factory=list)  # The host's files that they were copied to.

    def extend(self, other: "Collection") -> None:
        self.exports += other.exports
        self.artifacts += other.artifacts
        self.notes += other.notes


class Notes:
    """One sentence for each kind of thing, however many paths it is true of."""

    def __init__(self) -> None:
        self._paths: dict[str, list[str]] = {}

    def add(self, sentence: str, path: str) -> None:
        self._paths.setdefault(sentence, []).append(path)

    def sentences(self) -> list[str]:
        return [sentence.replace("{}", name_some(paths), 1) for sentence, paths in self._paths.items()][:20]


class Collecting:
    """It does blocking I/O."""

    def __init__(self, home: Home, settings: Settings, claim: Claim, tree: Tree) -> None:
        self.store = Artifacts(home)
        self.exporter = Exporter(home, claim, settings.profile.outputs == "in_place")
        self.too_large: dict[str, int] = {}  # By path: the artifact_limit that it would need.
        self._home = home
        self._profile = settings.profile
        self._limits = settings.limits
        self._claim = claim
        self._tree = tree
        self._exports: list[str] = []
        self._log_stamp: Stamp | None = None
        self._newest: dict[str, str] = {}  # By path: the digest that was last recorded.

    def keep(self, written: Iterable[str], covered: Container[str], notes: Notes) -> dict[str, Artifact]:
        """Store these files' contents. `covered` are those that a grant is about to apply, or has."""
        tree, kept, room = self._tree, dict[str, Artifact](), 4 * self._limits.artifact_limit
        assert tree.shared is not None
        written = {each.removesuffix(databases.WAL) if self._has_frames(each) else each for each in written}
        for below in sorted(written, key=lambda each: (each.count("/"), each)):
            if len(kept) >= MOST_LISTED and below in covered:
                continue  # The user has it, and whatever replaces it keeps it.
            found = (
                None
                if kinds.is_scratch(below) or databases.main_file(below)
                else tree.find(IN_PROJECT + below)
            )
            self.too_large.pop(below, None)
            if found is None or not found.is_file or (found.change and found.change.state == State.TIDIED):
                continue
            if log := self._has_frames(below + databases.WAL):
                found = found._replace(size=found.size + log.size)
            limit = max(self._limits.artifact_limit, _LEAST_LIMIT_IF_APPLIED if below in covered else 0)
            if why := self._why_not(below, found, limit, room + 4 * (limit - self._limits.artifact_limit)):
                if below not in covered:
                    notes.add(f"Pending, and not kept as an artifact: {{}} ({why}).", self.shown(below))
                continue
            try:
                sha256 = self._take(below, found)
                kept[below] = new_artifact(tree.shared.root, below, tree.me, f"{self.store.objects}/{sha256}")
                room -= found.size
            except OSError as error:
                notes.add(f"Not kept as an artifact: {{}} ({error.strerror}).", self.shown(below))
        return kept

    def _has_frames(self, below: str) -> Found | None:
        """The file, if it is a database's log and not empty."""
        found = self._tree.find(IN_PROJECT + below) if below.endswith(databases.WAL) else None
        return found if found and found.is_file and found.size and databases.main_file(below) else None

    def _take(self, below: str, found: Found) -> str:
        contents = self._tree.contents_of(path := IN_PROJECT + below, found)
        if (log := self._has_frames(below + databases.WAL)) is None:
            return self.store.take(contents, may_link=bool(found.change and not found.change.is_borrowed))[0]
        with partial_folder(self._home) as folder:
            write_whole(contents, self._tree.contents_of(path + databases.WAL, log), f"{folder}/whole")
            return self.store.take(f"{folder}/whole", may_link=True)[0]

    def _why_not(self, below: str, found: Found, limit: int, room: int) -> str | None:
        if found.change is not None and found.change.state in (State.CUT, State.OPEN):
            return "it was cut short" if found.change.state == State.CUT else "it was still being written"
        if found.size > min(limit, room):
            self.too_large[below] = max(found.size, limit + 1)
        if found.size > limit:
            return f"larger than the artifact_limit of {format_size(limit)}"
        if found.size > room:
            return f"a cell's artifacts may come to {format_size(4 * limit)}, four times the artifact_limit"
        return kinds.why_unusable(below)

    def shown(self, below: str) -> str:
        """As its artifact's path would be."""
        folder = self._tree.me.folder
        return below[len(folder) + 1 :] if folder and below.startswith(f"{folder}/") else below

    def publish(
        self, kept: dict[str, Artifact], outcome: Outcome, removed: Iterable[str], notes: Notes
    ) -> Collection:
        """Export those that no grant covers, and record them all."""
        assert self._tree.shared is not None
        root, listed, for_export = self._tree.shared.root, {}, {}
        for below, artifact in kept.items():
            if below in outcome.waiting:
                listed[below] = replace(artifact, why=outcome.waiting[below])
            elif below not in outcome.refused:
                listed[below] = replace(artifact, exported=f"{root}/{below}")
            elif artifact.root is not None or outcome.refused[below] != NO_GRANT:
                listed[below] = replace(artifact, why=outcome.refused[below])
            else:
                listed[below] = replace(artifact, why=self._why_not_exported(artifact))
            if below in outcome.refused and not (artifact.root or self._why_not_exported(artifact)):
                for_export[below] = artifact
        if self._profile.outputs != "none":
            beside = (
                self.shown(each) for each in removed if self.shown(each) != each or not self._tree.me.folder
            )
            listed |= self._export(for_export, filter(kinds.has_passive_suffix, beside), notes)
        if self.store.log_stamp(self._claim.owner) != self._log_stamp:
            self._newest = {}  # Someone else has changed the record, and may have deleted a version.
        new = [
            each
            for below, each in listed.items()
            if self._newest.get(below) != each.sha256 or below not in outcome.refused
        ]
        self._newest = dict(
            list((self._newest | {p: each.sha256 for p, each in listed.items()}).items())[-MOST_LISTED:]
        )
        return self._recorded(list(listed.values()), new, notes)

    def publish_from_home(self, artifacts: list[Artifact], notes: Notes) -> Collection:
        listed = {each.path: replace(each, why=self._why_not_exported(each)) for each in artifacts}
        listed |= self._export({path: each for path, each in listed.items() if not each.why}, (), notes)
        return self._recorded(list(listed.values()), list(listed.values()), notes)

    def _recorded(self, listed: list[Artifact], new: list[Artifact], notes: Notes) -> Collection:
        collection = Collection(listed[:MOST_LISTED], self.exporter.notes[:5] + notes.sentences())
        collection.exports, self._exports = self._exports[:MOST_LISTED], []
        self.exporter.notes.clear()
        if len(listed) > MOST_LISTED:
            collection.notes.append(
                f"{len(listed) - MOST_LISTED:,} more were written; %changes lists those that are pending."
            )
        try:
            if new:
                self.store.record(self._claim.owner, new)
                self._log_stamp = self.store.log_stamp(self._claim.owner)
        except OSError as error:
            collection.notes.append(f"The list of artifacts could not be written ({error.strerror}).")
        return collection

    def _why_not_exported(self, artifact: Artifact) -> str | None:
        return (
            OUTPUTS_ARE_OFF
            if self._profile.outputs == "none"
            else kinds.why_not_passive(artifact.path, artifact.marks)
        )

    def _export(
        self, artifacts: dict[str, Artifact], removed: Iterable[str], notes: Notes
    ) -> dict[str, Artifact]:
        failed, done = self.exporter.export(list(artifacts.values()), removed), {}
        for key, artifact in artifacts.items():
            if (why := failed.get(artifact.path)) is None:
                done[key] = replace(
                    artifact,
                    why=None,
                    exported=f"{self._claim.folder}/{self.exporter.destination(artifact.path)}",
                )
                self._exports.append(str(done[key].exported))
                continue
            done[key] = replace(artifact, why=why)
            if why != SAME_BYTES:
                notes.add(f"Not exported: {{}} ({why}).", artifact.path)
        return done

    def export_again(self, wanted: str) -> Artifact:
        """For a cell. Cells are hostile, so only passive data that a cell wrote may go."""
        artifact = self.store.find(self._claim.owner, wanted)
        why = self._why_not_exported(artifact)
        if REPLACED in artifact.marks or artifact.root is not None:
            why = "no cell wrote it beside the notebook"
        if why:
            raise SandboxError(
                ErrorCode.INVALID_ARGUMENT,
                f"A cell cannot save {artifact.path!r} to the host ({why}). "
                f"In a terminal, run: cellwall artifacts save {artifact.sha256[:12]}",
            )
        if (why := self.exporter.export([artifact]).get(artifact.path)) not in (None, SAME_BYTES):
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, f"{artifact.path!r} was not saved: {why}.")
        saved = replace(
            artifact,
            why=None,
            exported=os.path.join(self._claim.folder, self.exporter.destination(artifact.path)),
        )
        if why is None and saved.exported != artifact.exported:
            self.store.record(self._claim.owner, [saved])
        return saved
