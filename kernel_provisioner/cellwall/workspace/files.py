"""One sandbox's files, in and out: what the supervisor uses of this package."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.settings import Settings
from cellwall.store.artifacts import Artifact, Artifacts
from cellwall.store.disk import remove_tree
from cellwall.store.home import Home
from cellwall.store.ledger import Ledger
from cellwall.store.notebooks import NotebookRegister
from cellwall.workspace import inbound, kinds
from cellwall.workspace.agent import Agent
from cellwall.workspace.claim import Claim, Whereabouts
from cellwall.workspace.collector import Collector, Fetched, Haul
from cellwall.workspace.export import TakenError
from cellwall.workspace.exporter import Exporter
from cellwall.workspace.sharing import Rules
from cellwall.workspace.staging import Staging
from cellwall.workspace.survey import stamp_of


@dataclass
class Collection:
    artifacts: list[Artifact] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def extend(self, other: "Collection") -> None:
        self.artifacts += other.artifacts
        self.notes += other.notes


class Workspace:
    def __init__(
        self,
        home: Home,
        settings: Settings,
        claim: Claim,
        inputs: Path,
        restarted: bool,
        on_moved: Callable[[], None] = lambda: None,
    ) -> None:
        self.store = Artifacts(home)
        self.ledger = Ledger(home, claim.id)
        if restarted:
            self.ledger.take_over()
        register = NotebookRegister(home)
        self._whereabouts = Whereabouts(claim, register, self.ledger.moves)
        self.ledger.moves = self._whereabouts.moves
        self._exporter = Exporter(self.store, register, claim, settings.profile.outputs == "in_place")
        self.rules = Rules(claim.folder, settings.profile.share)
        self.notices: list[str] = []  # For the user, with the next cell.
        self._on_moved = on_moved
        self._home = home
        self._settings = settings
        self._claim = claim
        self._told: set[str] = set()
        # Cells in subshells run side by side, but their file steps must not.
        self.turn = asyncio.Lock()
        self.staging = self.staging_at(inputs)

    async def follow(self, *, surely: bool = False) -> None:
        """Notice that the folder or the notebook has moved. The caller holds `turn`."""
        if surely or self._whereabouts.is_stale():
            await self._relocate(self._whereabouts.update)

    async def belong_to(self, notebook: str) -> None:
        """For a client that names the notebook only after the start."""
        async with self.turn:
            await self._relocate(lambda: self._whereabouts.belong_to(notebook))

    async def _relocate(self, find: Callable[[], None]) -> None:
        await asyncio.to_thread(find)
        if self.staging.folder != self._claim.folder:
            self.staging.folder = self._claim.folder
            self.staging.rules = self.rules = Rules(self._claim.folder, self._settings.profile.share)
        self._exporter.forget()
        self.ledger.moves = self._whereabouts.moves
        self.ledger.store()
        self._on_moved()

    def staging_at(self, inputs: Path) -> Staging:
        return Staging(self._claim.folder, inputs, self.rules, self._home.path.resolve())

    async def switch_to(self, staging: Staging, ledger: dict[str, Any]) -> None:
        """Follow the guest to a checkpoint."""
        async with self.turn:
            old, self.staging = self.staging, staging
            staging.folder, staging.rules = self._claim.folder, self.rules
            self.ledger.load(ledger)
        await asyncio.to_thread(remove_tree, old.root)

    async def stage(self) -> None:
        """Share the folder with a sandbox that has not looked at it yet."""
        async with self.turn:
            await self.follow()
            applied = await asyncio.to_thread(lambda: self.staging.apply(self.staging.outdated(), ()))
        self._tell_once(applied.notices)

    async def put_back(self, agent: Agent) -> None:
        if missing := await inbound.put_back(agent, self.ledger, self.store):
            self.notices.append(f"These files could not be brought back: {inbound.name_some(missing)}.")

    async def sync(self, agent: Agent, mirror: inbound.Mirror) -> None:
        async with self.turn:
            await self.follow()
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
            await self.follow()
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
        collection.notes += self._exporter.notes[:5]
        self._exporter.notes.clear()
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

    def _export(self, artifact: Artifact) -> Artifact:
        if (exported := self._exporter.export(artifact)) is None:
            return artifact
        path = self._exporter.destination(artifact.path)
        entry = self.ledger.entries.get(path)
        if entry and entry.sha256 == artifact.sha256 and self.rules.shares(path):
            entry.host, entry.same_as_host = stamp_of(self._claim.folder / path), True
        return exported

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
        return replace(saved, exported=str(self._claim.folder / self._exporter.destination(artifact.path)))
