"""One kernel's checkpoints on disk: names them, writes them within the quota, and opens them again."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from typing import Any

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.settings import Settings
from cellwall.model.units import format_size
from cellwall.reports.cards import when
from cellwall.sandbox.guest import Guest
from cellwall.sandbox.starter import Starter
from cellwall.session.lineage import Lineage
from cellwall.store.checkpoint_names import BEFORE_RESTORE, check_own_name
from cellwall.store.checkpoints import Checkpoints
from cellwall.store.disk import partial_folder, read_record, remove_tree, set_aside, write_record
from cellwall.store.home import Home
from cellwall.store.ledger import layout_of
from cellwall.store.manifests import FORMAT, CheckpointFolder, CheckpointManifest, Kind, new_id, unreadable
from cellwall.store.notebooks import NotebookRegister
from cellwall.store.quota import over_quota, storage_used
from cellwall.store.templates import Origin
from cellwall.workspace.claim import Claim
from cellwall.workspace.files import Workspace
from cellwall.workspace.staging import link_tree
from cellwall_guest.protocol.frames import VERSION

# The most memory that the runtime uses for itself. The rest of a sandbox's goes into its snapshot.
_RUNTIME_MEMORY = 256 << 20


@dataclass(frozen=True)
class SessionRecord:
    """A checkpoint's session.json: what the supervisor knew of the guest, and needs again to restore it."""

    filter: dict[str, Any]
    subshells: dict[str, str]
    mounts: list[str]
    limits: dict[str, int]  # Those that were set inside the guest, and cannot change.
    ledger: dict[str, Any]
    lineage: dict[str, Any]
    answers: dict[str, Any]  # For `asleep.answer`.


@contextmanager
def explained(what: str, kept: str) -> Iterator[None]:
    """A failed save raises only its cause. Put that between `what` failed and what was `kept`."""
    try:
        yield
    except SandboxError as error:
        if error.state_lost:
            raise
        raise SandboxError(error.code, f"{what}: {error}. {kept}.") from None


class CheckpointFiles:
    def __init__(
        self, home: Home, settings: Settings, starter: Starter, claim: Claim, workspace: Workspace
    ) -> None:
        self.store = Checkpoints(home)
        self._home = home
        self._settings = settings
        self._starter = starter
        self._claim = claim
        self._workspace = workspace

    def names(self) -> list[str]:
        return list(dict.fromkeys(each.name for each in self.store.visible(self._claim.owner)))

    def summary(self, manifest: CheckpointManifest) -> dict[str, Any]:
        return manifest.summary(NotebookRegister(self._home).owners()[manifest.owner])

    def name_for(self, typed: str | None) -> str:
        if typed is not None:
            return check_own_name(typed)
        # Forks share their checkpoints, and may save in the same second.
        stem = time.strftime("%Y-%m-%d-%H%M%S")
        return stem if self._claim.notebook and stem not in self.names() else f"{stem}-{new_id()[:6]}"

    def would_replace(self, name: str) -> bool:
        return bool(self.store.replaced_by(self._manifest(name, Kind.NAMED, self._starter.template.origin)))

    def restore_advice(self) -> str:
        """A sentence to end the report of a loss with, which names the newest checkpoint. It may be empty."""
        with suppress(OSError):
            for each in reversed(self.store.visible(self._claim.owner)):
                if each.sandbox == self._claim.id or not each.by_fork:
                    return f" `%restore {each.name}` returns to {when(each.created)}."
        return ""

    def note_offer(self, last_session: CheckpointManifest) -> None:
        self.store.note_offer(last_session, self._claim.id)

    def discard(self, sleep: CheckpointManifest) -> None:
        """It leaves the store at once. Its blocks are freed in a thread, so that no cell waits for that."""
        with suppress(OSError):
            spent = set_aside(self._home, self.store.folder(sleep).path)
            asyncio.get_running_loop().run_in_executor(None, remove_tree, spent)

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
        home, quota = self._home, self._settings.policy.storage_quota
        # A before-restore is written as a hidden sleep, but will replace the earlier one of its name, whose
        # space therefore counts as free.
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

    async def write(self, guest: Guest, name: str, kind: Kind, record: SessionRecord) -> CheckpointManifest:
        """The caller has paused the guest, holds the workspace's turn, and words errors with `explained`."""
        manifest = self._manifest(name, kind, guest.launch.origin, Lineage(**record.lineage))
        try:
            with partial_folder(self._home) as partial:
                draft = CheckpointFolder(partial / "checkpoint")
                for folder in (draft.path, draft.snapshot):
                    folder.mkdir(mode=0o700)
                write_record(draft.session, FORMAT, asdict(record), durable=False)
                await asyncio.to_thread(link_tree, self._workspace.staging.root, draft.inputs)
                await guest.snapshot(draft.snapshot)
                await asyncio.to_thread(self._check_room, manifest, draft)
                return await asyncio.to_thread(self.store.commit, draft, manifest)
        except OSError as error:
            raise SandboxError(
                ErrorCode.CHECKPOINT_FAILED, f"it could not be written ({error.strerror})"
            ) from error

    def record_of(self, manifest: CheckpointManifest) -> SessionRecord:
        try:
            return SessionRecord(**read_record(self.store.folder(manifest).session, FORMAT))
        except (OSError, ValueError, TypeError) as error:
            raise unreadable(f"Checkpoint {manifest.name!r}", error) from None

    def check_limits(self, manifest: CheckpointManifest, record: SessionRecord) -> None:
        """A restore must not be a way to raise a limit."""
        for key, allowed in self._starter.guest_limits.items():
            resized = layout_of(record.ledger).disk if key == "disk" else None
            if (saved := resized or record.limits[key]) > allowed:
                shown = format_size(saved) if key == "disk" else saved
                message = f"Checkpoint {manifest.name!r} needs a kernel whose `{key}` is at least {shown}."
                raise SandboxError(ErrorCode.CHECKPOINT_INCOMPATIBLE, message)

    async def open(self, name: str, from_anywhere: bool) -> CheckpointManifest:
        """Find, pin and verify one of this notebook's checkpoints, or with `from_anywhere` any by its id."""
        async with self._starter.store_held():
            is_foreign = from_anywhere and any(each.id == name for each in self.store.visible())
            manifest = self.store.find(None if is_foreign else self._claim.owner, name, self._claim.id)
            origin = manifest.origin
            self._starter.run.pin(origin.image, origin.runtime)
        problem: str | None
        if manifest.stream > VERSION:
            problem = "it was made by a later release of Cellwall"
        elif origin.backend != self._settings.profile.backend:
            problem = f"it was made by the {origin.backend} backend"
        elif not (self._home.images / origin.image).exists():
            problem = f"the image that it was made with is no longer in {self._home.path}"
        else:
            problem = self._starter.backend.objection(origin)
        if problem:
            raise SandboxError(
                ErrorCode.CHECKPOINT_INCOMPATIBLE, f"Checkpoint {name!r} cannot be restored: {problem}."
            )
        await asyncio.to_thread(self.store.verify, manifest)
        return manifest
