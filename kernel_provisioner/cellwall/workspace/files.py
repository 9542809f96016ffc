"""One sandbox's files, in and out: what the supervisor uses of this package."""

import asyncio
import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from cellwall.errors import ErrorCode, SandboxError
from cellwall.settings import Settings
from cellwall.store.artifacts import Artifact, Artifacts
from cellwall.store.disk import remove_tree
from cellwall.store.home import Home
from cellwall.workspace import inbound, kinds
from cellwall.workspace.agent import Agent
from cellwall.workspace.collector import Collector, Fetched, Haul
from cellwall.workspace.export import TakenError, export_artifact
from cellwall.workspace.ledger import Ledger
from cellwall.workspace.sharing import Rules
from cellwall.workspace.staging import Staging
from cellwall.workspace.survey import stamp_of

OUTPUTS_FOLDER = "sandbox-outputs"


@dataclass
class Claim:
    """Whose sandbox this is. `notebook` changes when Jupyter renames the file."""

    id: str
    folder: Path
    notebook: str | None = None
    family: str | None = None  # The owner that a fork shares with its parent.
    restarted: bool = False
    is_kernel: bool = True  # Whether Jupyter manages it.

    @property
    def owner(self) -> str:
        return self.notebook or self.family or self.id


@dataclass
class Collection:
    artifacts: list[Artifact] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def extend(self, other: "Collection") -> None:
        self.artifacts += other.artifacts
        self.notes += other.notes


class Workspace:
    def __init__(self, home: Home, settings: Settings, claim: Claim, inputs: Path) -> None:
        self.store = Artifacts(home)
        self.ledger = Ledger(home, claim.id)
        self.rules = Rules(claim.folder, settings.profile.share)
        self.notices: list[str] = []  # For the user, with the next cell.
        self._home = home
        self._settings = settings
        self._claim = claim
        self._told: set[str] = set()
        self._exports: dict[str, set[str]] | None = None
        # Cells in subshells run side by side, but their file steps must not.
        self.turn = asyncio.Lock()
        self.staging = self.staging_at(inputs)
        if claim.restarted:
            self.ledger.take_over()

    def staging_at(self, inputs: Path) -> Staging:
        return Staging(self._claim.folder, inputs, self.rules, self._home.path.resolve())

    async def switch_to(self, staging: Staging, ledger: dict[str, Any]) -> None:
        """Follow the guest to a checkpoint."""
        async with self.turn:
            old, self.staging = self.staging, staging
            self.ledger.load(ledger)
        await asyncio.to_thread(remove_tree, old.root)

    async def stage(self) -> None:
        """Share the folder with a sandbox that has not looked at it yet."""
        applied = await asyncio.to_thread(lambda: self.staging.apply(self.staging.outdated(), ()))
        self._tell_once(applied.notices)

    async def put_back(self, agent: Agent) -> None:
        if missing := await inbound.put_back(agent, self.ledger, self.store):
            self.notices.append(f"These files could not be brought back: {inbound.name_some(missing)}.")

    async def sync(self, agent: Agent, mirror: inbound.Mirror) -> None:
        async with self.turn:
            applied = await inbound.bring_up_to_date(agent, self.staging, self.ledger, self.store, mirror)
        self._tell_once(applied.notices)
        if applied.conflicts:
            self.notices.append(
                f"Changed both on the host and in the sandbox: {inbound.name_some(applied.conflicts)}. "
                "The sandbox keeps its own version, and the host's is untouched."
            )

    def _tell_once(self, notices: list[str]) -> None:
        self.notices += [notice for notice in notices if notice not in self._told]
        self._told.update(notices)

    async def collect(self, agent: Agent, cell: int | None = None, cell_id: str | None = None) -> Collection:
        profile, policy = self._settings.profile, self._settings.policy
        async with self.turn:
            haul = await Collector(
                agent, self._home, self.staging, self.ledger, profile.artifact_limit, policy.storage_quota
            ).run()
            if not haul.files:
                return Collection([], haul.notes())
            return await asyncio.to_thread(self._publish, haul, cell, cell_id)

    def _publish(self, haul: Haul, cell: int | None, cell_id: str | None) -> Collection:
        collection = Collection([], haul.notes())
        refused: dict[str, list[str]] = {}
        for file in haul.files:
            artifact = self._describe(file, cell, cell_id)
            if self._settings.profile.outputs != "none" and not kinds.why_not_passive(
                file.path, artifact.marks
            ):
                try:
                    artifact = self._export(artifact)
                except (TakenError, OSError, SandboxError) as error:
                    why = error.strerror if isinstance(error, OSError) else None
                    refused.setdefault(why or str(error), []).append(file.path)
            collection.artifacts.append(artifact)
        collection.notes += [
            f"Not exported: {inbound.name_some(paths)} ({why})." for why, paths in refused.items()
        ]
        try:
            self.store.record(self._claim.owner, collection.artifacts)
        except OSError as error:
            collection.notes.append(f"The list of artifacts could not be written ({error.strerror}).")
        self.ledger.store()
        return collection

    def _describe(self, file: Fetched, cell: int | None, cell_id: str | None) -> Artifact:
        return Artifact(
            path=file.path,
            size=file.size,
            sha256=file.sha256,
            mime=kinds.mime_of(file.path),
            marks=kinds.marks_of(file.path, self.store.objects / file.sha256),
            cell=cell,
            cell_id=cell_id,
            owner=self._claim.owner,
            sandbox=self._claim.id,
            created=time.time(),
        )

    def _destination(self, path: str) -> str:
        if self._settings.profile.outputs == "in_place":
            return path
        stem = Path(self._claim.notebook or "").name.removesuffix(".ipynb").removesuffix(".py").lstrip(".")
        return "/".join(filter(None, (OUTPUTS_FOLDER, stem, path)))

    def _export(self, artifact: Artifact) -> Artifact:
        if self._exports is None:
            # A kernel with no notebook has a new owner each time, so it looks at all earlier exports.
            self._exports = {}
            for each in self.store.versions(self._claim.notebook):
                if each.exported:
                    self._exports.setdefault(each.exported, set()).add(each.sha256)
        path = self._destination(artifact.path)
        destination = self._claim.folder / path
        ours = self._exports.setdefault(str(destination), set())
        if not export_artifact(self.store, artifact.sha256, self._claim.folder, path, ours.__contains__):
            return artifact
        ours.add(artifact.sha256)
        entry = self.ledger.entries.get(path)
        if entry and entry.sha256 == artifact.sha256 and self.rules.shares(path):
            entry.host, entry.same_as_host = stamp_of(destination), True
        return replace(artifact, exported=str(destination))

    def save(self, wanted: str) -> Artifact:
        """Export a stored version again, for a cell. Cells are hostile, so only passive data may go."""
        artifact = self.store.find(self._claim.owner, wanted)
        why = kinds.why_not_passive(artifact.path, artifact.marks)
        if why or self._settings.profile.outputs == "none":
            raise SandboxError(
                ErrorCode.INVALID_ARGUMENT,
                f"A cell cannot save {artifact.path!r} to the host ({why or 'outputs is none'}). "
                f"In a terminal, run: cellwall artifacts save {artifact.sha256[:12]}",
            )
        try:
            saved = self._export(artifact)
        except (TakenError, OSError) as error:
            raise SandboxError(
                ErrorCode.INVALID_ARGUMENT, f"{artifact.path!r} was not saved: {error}."
            ) from None
        if saved.exported != artifact.exported:
            self.store.record(self._claim.owner, [saved])
        return replace(saved, exported=str(self._claim.folder / self._destination(artifact.path)))
