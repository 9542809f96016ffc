"""One kernel's checkpoints on disk: names them, writes them within the quota, and opens them again."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Collection, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.settings import Settings
from cellwall.model.units import format_size
from cellwall.reports.cards import when
from cellwall.sandbox.guest import Guest
from cellwall.sandbox.starter import Arriving, Starter
from cellwall.session.records.lineage import Lineage
from cellwall.session.records.packing import Packer, Packing
from cellwall.store.checkpoints.checkpoints import SHUT_DOWN, Checkpoints
from cellwall.store.checkpoints.manifests import (
    SESSION_FORMAT,
    CheckpointFolder,
    CheckpointManifest,
    Kind,
    manifest_from,
    new_id,
    unreadable,
)
from cellwall.store.checkpoints.names import check_own_name
from cellwall.store.checkpoints.pools import Pool, base_name
from cellwall.store.disk import partial_folder, read_record, remove_tree, set_aside, write_record
from cellwall.store.home import Home
from cellwall.store.ledger import layout_of
from cellwall.store.notebooks.register import NotebookRegister
from cellwall.store.packer import Job
from cellwall.store.quota import clear_disk_for
from cellwall.store.templates import Origin
from cellwall.workspace.agent import AgentError
from cellwall.workspace.claim import Claim
from cellwall.workspace.files import Workspace
from cellwall_guest.protocol.frames import VERSION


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


@dataclass
class Draft:
    """A checkpoint on its way into the store."""

    folder: CheckpointFolder
    manifest: CheckpointManifest
    template: Path | None
    packer: Packer | None
    cleanup: ExitStack
    seconds: float = 0  # Of the processor, for packing it.


@dataclass(frozen=True)
class Recorded:
    """Makes a step one of the kind RECORD."""

    owner: str
    name: str
    fill: Callable[[Draft], None]  # Called on a thread, while the guest is paused.


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except AgentError as error:
        raise SandboxError(
            ErrorCode.CHECKPOINT_FAILED, f"its open files could not be flushed ({error})"
        ) from None
    except OSError as error:
        raise SandboxError(
            ErrorCode.CHECKPOINT_FAILED, f"it could not be written ({error.strerror})"
        ) from error


@contextmanager
def explained(what: str, kept: str) -> Iterator[None]:
    """A failed save raises only its cause. Put that between `what` failed and what was `kept`."""
    try:
        yield
    except SandboxError as error:
        if error.state_lost:
            raise
        raise SandboxError(error.code, f"{what}: {error}. {kept}.") from None


async def _remove_after(unpacking: "asyncio.Task[Path]", folder: Path) -> None:
    await asyncio.gather(unpacking, return_exceptions=True)
    await asyncio.to_thread(remove_tree, folder)


class CheckpointFiles:
    def __init__(
        self,
        home: Home,
        settings: Settings,
        starter: Starter,
        claim: Claim,
        workspace: Workspace,
        packing: Packing,
    ) -> None:
        self.store = Checkpoints(home)
        self._home = home
        self._settings = settings
        self._starter = starter
        self._claim = claim
        self._workspace = workspace
        self.packing = packing
        self._bases: list[tuple[Origin, str]] = []  # Of the checkpoints that were restored.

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

    def name_step(self, step: CheckpointManifest, name: str) -> CheckpointManifest:
        """A record may have another owner. Raises NameTaken and OSError."""
        named = self.store.name_step(step, name)
        try:
            return named if named.owner == self._claim.owner else self.store.move(named, self._claim.owner)
        except BaseException:
            self.store.delete(named)
            raise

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

    def discard(self, *hidden: CheckpointManifest) -> None:
        """They leave the store at once. Their room is freed later, so that no cell waits for that."""
        for each in hidden:
            with suppress(OSError):
                self.packing.remove_soon(set_aside(self._home, self.store.folder(each).path))
        for owner in {each.owner for each in hidden}:
            self.packing.free_soon(owner)

    def _manifest(self, name: str, kind: Kind, origin: Origin) -> CheckpointManifest:
        return CheckpointManifest(
            id=new_id(),
            name=name,
            kind=kind,
            owner=self._claim.owner,
            sandbox=self._claim.id,
            run=self._starter.run.path.name,
            created=time.time(),
            after_cell=0,
            after_cell_id=None,
            after_code="",
            stream=VERSION,
            origin=origin,
            artifacts=self._workspace.ledger.digests(),
            files={},
            by_fork=self._claim.is_fork,
        )

    def _base_for(self, origin: Origin) -> tuple[str | None, Path | None]:
        """The pages that a guest's snapshots lie over, and the template to make them from."""
        for restored, base in reversed(self._bases):
            if restored == origin:
                return base, None
        if (template := self._starter.template_of(origin)) is None:
            return None, None
        self._starter.run.pin(template.folder.name, base_name(template))
        return base_name(template), template.folder

    async def clear_disk_for(self, guest: Guest) -> None:
        """Steps give way to a save, which needs room for the whole snapshot and for its new pages."""
        with suppress(OSError):
            await asyncio.to_thread(clear_disk_for, self._home, 2 * guest.instance.memory_used())

    async def begin(self, guest: Guest, name: str, kind: Kind, owner: str | None = None) -> Draft:
        """A draft with the guest's files, for `fill`, `commit` and `close`.

        The caller holds the workspace's turn until `fill` is over, and words errors with `explained`.
        """
        with _writing(), ExitStack() as cleanup:
            folder = CheckpointFolder(cleanup.enter_context(partial_folder(self._home)) / "checkpoint")
            for path in (folder.path, folder.snapshot):
                path.mkdir(mode=0o700)
            await self._workspace.prepare_snapshot(guest, folder)
            base, template = self._base_for(guest.launch.origin)
            manifest = replace(
                self._manifest(name, kind, guest.launch.origin), base=base, owner=owner or self._claim.owner
            )
            # A step's starts later, so that it does not lengthen the pause.
            packer = None if manifest.gives_way else cleanup.enter_context(self.packing.start())
            if packer is not None:
                cleanup.callback(packer.kill)
            return Draft(folder, manifest, template, packer, cleanup.pop_all())

    async def fill(self, draft: Draft, guest: Guest, record: SessionRecord) -> None:
        """The one part that needs the guest paused."""
        last = Lineage(**record.lineage)
        draft.manifest = manifest = replace(
            draft.manifest, after_cell=last.count, after_cell_id=last.cell_id, after_code=last.first_line
        )
        with _writing():
            write_record(draft.folder.session, SESSION_FORMAT, asdict(record), durable=False)
            await guest.snapshot(
                draft.folder.snapshot, Pool.of(self._home, manifest.owner).over(manifest.base)
            )
            await asyncio.to_thread(self._workspace.moving.keep, guest, draft.folder, manifest.id)

    async def commit(self, draft: Draft, in_place_of: Collection[str] = ()) -> CheckpointManifest:
        """`in_place_of` are the ids of steps that make way for it."""
        manifest = draft.manifest
        job = Job(
            manifest.owner,
            in_background=manifest.gives_way,
            draft=str(draft.folder.path),
            manifest=asdict(manifest),
            template=str(draft.template) if draft.template else None,
            quota=self._settings.policy.storage_quota,
            in_place_of=list(in_place_of),
        )
        with _writing():
            answer = await self.packing.run(job, draft.packer)
        draft.seconds = answer["seconds"]
        return manifest_from(answer["manifest"])

    def close(self, draft: Draft) -> None:
        self.packing.in_thread(draft.cleanup.close)

    @asynccontextmanager
    async def unpacked(self, manifest: CheckpointManifest) -> AsyncIterator[Arriving]:
        """Its snapshot, from when only the guest's memory is lacking until a sandbox has started from it."""
        empty = self._starter.run.path / f"snapshot-{new_id()}"
        nearly: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        whole = asyncio.create_task(self._unpack(manifest, empty, nearly))
        either: list[asyncio.Future[Any]] = [nearly, whole]
        try:
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            yield Arriving(whole.result() if whole.done() else empty, whole)
        finally:
            self.packing.behind(_remove_after(whole, empty))

    async def _unpack(
        self, manifest: CheckpointManifest, empty: Path, nearly: "asyncio.Future[None]"
    ) -> Path:
        def say_nearly() -> None:
            nearly.get_loop().call_soon_threadsafe(nearly.set_result, None)

        def unpack() -> Path:
            clear_disk_for(self._home, manifest.paged)
            empty.mkdir(mode=0o700)
            return self.store.unpack(manifest, empty, say_nearly)

        try:
            snapshot = await asyncio.to_thread(unpack)
        except OSError as error:
            await asyncio.to_thread(remove_tree, empty)
            message = f"Its snapshot, of {format_size(manifest.size)}, could not be put together in "
            message += f"{self._home.path} ({error.strerror})."
            raise SandboxError(ErrorCode.BACKEND_UNAVAILABLE, message) from None
        if manifest.base is not None and (manifest.origin, manifest.base) not in self._bases[-1:]:
            self._starter.run.pin(manifest.base)
            self._bases = [*self._bases[-7:], (manifest.origin, manifest.base)]
        return snapshot

    async def finish(self) -> None:
        """At the session's end. A step that was stored just as it was given up goes with the run's folder."""
        with suppress(OSError):
            (self._starter.run.path / SHUT_DOWN).touch()
        await self.packing.finish()

    def pool_name(self, manifest: CheckpointManifest) -> str:
        return Pool.of(self._home, manifest.owner).path.name

    def record_of(self, manifest: CheckpointManifest) -> SessionRecord:
        try:
            return SessionRecord(**read_record(self.store.folder(manifest).session, SESSION_FORMAT))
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
        """Find and pin one of this notebook's checkpoints, or with `from_anywhere` any by its id."""
        async with self._starter.store_held():
            is_foreign = from_anywhere and any(each.id == name for each in self.store.scan()[0])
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
        return manifest
