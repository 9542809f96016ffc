"""Writes a running sandbox into the store as a checkpoint, and opens a checkpoint for restoring."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from typing import Any

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.units import format_size
from cellwall.sandbox.guest import Guest
from cellwall.sandbox.starter import Starter
from cellwall.session.lineage import Lineage
from cellwall.store.checkpoint_names import BEFORE_RESTORE, check_own_name
from cellwall.store.checkpoints import Checkpoints
from cellwall.store.disk import partial_folder, read_record, write_record
from cellwall.store.manifests import FORMAT, CheckpointFolder, CheckpointManifest, Kind, new_id, unreadable
from cellwall.store.notebooks import NotebookRegister
from cellwall.store.quota import over_quota, storage_used
from cellwall.store.templates import Origin
from cellwall.workspace.claim import Claim
from cellwall.workspace.files import Workspace
from cellwall.workspace.staging import link_tree
from cellwall_guest.protocol.frames import VERSION

# What a sandbox's memory holds beyond its snapshot, at most: the runtime's own.
_RUNTIME_MEMORY = 256 << 20


@dataclass(frozen=True)
class SessionState:
    """What the supervisor knows of the guest, which must go back with it."""

    filter: dict[str, Any]
    subshells: dict[str, str]
    mounts: list[str]
    limits: dict[str, int]  # Those that were set inside the guest, and cannot change.
    ledger: dict[str, Any]
    lineage: dict[str, Any]
    answers: dict[str, Any]  # For `asleep.answer`.


@contextmanager
def explained(what: str, kept: str) -> Iterator[None]:
    """Make a whole message of the half sentence that a failed save raises."""
    try:
        yield
    except SandboxError as error:
        if error.state_lost:
            raise
        raise SandboxError(error.code, f"{what}: {error}. {kept}.") from None


class Saver:
    def __init__(self, starter: Starter, claim: Claim, workspace: Workspace) -> None:
        self.store = Checkpoints(starter.home)
        self._starter = starter
        self._claim = claim
        self._workspace = workspace

    def names(self) -> list[str]:
        return list(dict.fromkeys(each.name for each in self.store.visible(self._claim.owner)))

    def summary(self, manifest: CheckpointManifest) -> dict[str, Any]:
        return manifest.summary(NotebookRegister(self._starter.home).owners()[manifest.owner])

    def name_for(self, typed: str | None) -> str:
        if typed is not None:
            return check_own_name(typed)
        # Forks share their checkpoints, and may save in the same second.
        stem = time.strftime("%Y-%m-%d-%H%M%S")
        return stem if self._claim.notebook and stem not in self.names() else f"{stem}-{new_id()[:6]}"

    def would_replace(self, name: str) -> bool:
        return bool(self.store.replaced_by(self._manifest(name, Kind.NAMED, self._starter.template.origin)))

    def _manifest(
        self, name: str, kind: Kind, origin: Origin, lineage: Lineage | None = None
    ) -> CheckpointManifest:
        lineage = lineage or Lineage()
        return CheckpointManifest(
            id=new_id(),
            name=name,
            kind=kind,
            owner=self._claim.owner,
            sandbox=self._claim.id,
            run=self._starter.run.path.name,
            created=time.time(),
            after_cell=lineage.count,
            after_cell_id=lineage.cell_id,
            after_code=lineage.first_line,
            stream=VERSION,
            origin=origin,
            artifacts=self._workspace.ledger.digests(),
            files={},
            by_fork=self._claim.is_fork,
        )

    def _check_room(
        self, manifest: CheckpointManifest, draft: CheckpointFolder | None, least: int = 0
    ) -> None:
        home, quota = self._starter.home, self._starter.settings.policy.storage_quota
        # A way back is hidden at first, and replaces the earlier one once the restore has succeeded.
        shown = replace(manifest, kind=Kind.AUTOMATIC) if manifest.name == BEFORE_RESTORE else manifest
        after = storage_used(home, adding=draft, dropping=self.store.replaced_by(shown)) + least
        if after > quota:
            needed = storage_used(home, adding=draft) + least - (used := storage_used(home))
            raise over_quota(quota, needed, used)

    async def check_room_for(self, guest: Guest, name: str, kind: Kind) -> None:
        """Refuses at once what clearly will not fit."""
        least = max(1, guest.instance.memory_used() - _RUNTIME_MEMORY)
        await asyncio.to_thread(
            self._check_room, self._manifest(name, kind, guest.launch.origin), None, least
        )

    async def save(self, guest: Guest, name: str, kind: Kind, state: SessionState) -> CheckpointManifest:
        """The stream is paused, and the workspace's turn is held. Errors are half sentences."""
        manifest = self._manifest(name, kind, guest.launch.origin, Lineage(**state.lineage))
        try:
            with partial_folder(self._starter.home) as partial:
                draft = CheckpointFolder(partial / "checkpoint")
                for folder in (draft.path, draft.snapshot):
                    folder.mkdir(mode=0o700)
                write_record(draft.session, FORMAT, asdict(state), durable=False)
                await asyncio.to_thread(link_tree, self._workspace.staging.root, draft.inputs)
                await guest.snapshot(draft.snapshot)
                await asyncio.to_thread(self._check_room, manifest, draft)
                return await asyncio.to_thread(self.store.commit, draft, manifest)
        except OSError as error:
            raise SandboxError(
                ErrorCode.CHECKPOINT_FAILED, f"it could not be written ({error.strerror})"
            ) from error

    def session_of(self, manifest: CheckpointManifest) -> SessionState:
        try:
            return SessionState(**read_record(self.store.folder(manifest).session, FORMAT))
        except (OSError, ValueError, TypeError) as error:
            raise unreadable(f"Checkpoint {manifest.name!r}", error) from None

    def check_limits(self, manifest: CheckpointManifest, session: SessionState) -> None:
        """A restore must not be a way to raise a limit."""
        for key, allowed in self._starter.guest_limits.items():
            if (saved := session.limits[key]) > allowed:
                shown = format_size(saved) if key == "disk" else saved
                message = f"Checkpoint {manifest.name!r} needs a kernel whose `{key}` is at least {shown}."
                raise SandboxError(ErrorCode.CHECKPOINT_INCOMPATIBLE, message)

    async def open(self, name: str, from_anywhere: bool) -> CheckpointManifest:
        """Find, pin and verify one of this notebook's checkpoints, or with `from_anywhere` any by its id."""
        home = self._starter.home
        async with self._starter.store_held():
            is_foreign = from_anywhere and any(each.id == name for each in self.store.visible())
            manifest = self.store.find(None if is_foreign else self._claim.owner, name, self._claim.id)
            origin = manifest.origin
            self._starter.run.pin(origin.image, origin.runtime)
        problem: str | None
        if manifest.stream > VERSION:
            problem = "it was made by a later release of Cellwall"
        elif origin.backend != self._starter.settings.profile.backend:
            problem = f"it was made by the {origin.backend} backend"
        elif not (home.images / origin.image).exists():
            problem = f"the image that it was made with is no longer in {home.path}"
        else:
            problem = self._starter.backend.objection(origin)
        if problem:
            raise SandboxError(
                ErrorCode.CHECKPOINT_INCOMPATIBLE, f"Checkpoint {name!r} cannot be restored: {problem}."
            )
        await asyncio.to_thread(self.store.verify, manifest)
        return manifest
