"""Checkpoints on disk: one folder each, renamed into place whole.

One lock covers every change of a name, so a reader never sees the moment between a new checkpoint's
arrival and its namesake's removal. `checkpoint_names` has the rules. Whoever also needs the lock of a pool
of pages takes that first.
"""

import os
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.units import counted
from cellwall.store.checkpoints.drafts import finished
from cellwall.store.checkpoints.manifests import (
    CheckpointFolder,
    CheckpointManifest,
    Kind,
    folder_of,
    new_id,
    read_manifest,
    write_manifest,
)
from cellwall.store.checkpoints.names import (
    LAST_SESSION,
    can_replace,
    earlier_session_name,
    meant_by,
    without_replaced,
)
from cellwall.store.checkpoints.pools import Pool
from cellwall.store.disk import (
    is_abandoned,
    locked,
    partial_folder,
    remove_tree,
    set_aside,
    sync_path,
)
from cellwall.store.home import Home
from cellwall.store.images import key_of

Scan = tuple[list[CheckpointManifest], dict[Path, SandboxError]]
Admission = Callable[[CheckpointFolder, CheckpointManifest], None]
# In a supervisor's folder, it says that it was ended on purpose, so that none of its steps is kept.
SHUT_DOWN = "shut-down"


class NameTaken(Exception):
    """Another of the owner's checkpoints has the name."""


class Checkpoints:
    def __init__(self, home: Home) -> None:
        self._home = home

    def folder(self, manifest: CheckpointManifest) -> CheckpointFolder:
        return folder_of(self._home, manifest)

    def scan(self, owner: str | None = None) -> Scan:
        """Every checkpoint, oldest first, hidden ones too; and the folders that cannot be read."""
        with locked(self._home.checkpoints, shared=True):
            return self._scan(owner)

    def _scan(self, owner: str | None) -> Scan:
        found, failed = [], {}
        for folder in self._home.checkpoints.glob(f"{key_of(owner) if owner else '*'}/*"):
            try:
                found.append(read_manifest(folder))
            except SandboxError as error:
                if folder.exists():
                    failed[folder] = error
        return sorted(found, key=lambda each: (each.created, each.id)), failed

    def _live_runs(self, manifests: list[CheckpointManifest]) -> set[str]:
        live = set()
        for run in {each.run for each in manifests if each.kind != Kind.NAMED}:
            with suppress(FileNotFoundError):
                if not is_abandoned(self._home.running / run):
                    live.add(run)
        return live

    def visible(self, owner: str | None = None) -> list[CheckpointManifest]:
        """Oldest first. The last state of a kernel whose supervisor has gone becomes last-session here."""
        found = [each for each in self.scan(owner)[0] if each.kind != Kind.RECORD]
        live = self._live_runs(found)
        orphans = []
        if dead := {each.run for each in found if each.is_hidden} - live:
            for run in dead:
                orphans += self.settle_run([each for each in found if each.run == run])
            found = self.scan(owner)[0]
        # On a full disk the new name could not be written, but the state must be within reach.
        ids = {each.id for each in orphans}
        shown = [
            replace(each, name=LAST_SESSION, kind=Kind.AUTOMATIC) if each.is_hidden else each
            for each in found
            if not each.is_hidden or each.id in ids
        ]
        return without_replaced(shown, live)

    def settle_run(self, saved: list[CheckpointManifest]) -> list[CheckpointManifest]:
        """Of what an ended supervisor saved, keep its sleep, or else its present step. Gives those."""
        steps = [each for each in saved if each.kind == Kind.STEP]
        kept = [each for each in saved if each.kind == Kind.SLEEP]
        if steps and not kept and not (self._home.running / steps[0].run / SHUT_DOWN).exists():
            kept = [max(steps, key=self._last_present)]
        # The others go first, so that a kill here cannot leave one of them to be taken for the newest.
        with suppress(OSError):
            self.delete(
                *(each for each in saved if each.is_hidden and each.kind != Kind.RECORD and each not in kept)
            )
        for each in kept:
            with suppress(OSError):
                self.keep_as_last_session(each)
        return kept

    def _last_present(self, step: CheckpointManifest) -> float:
        with suppress(OSError):
            return self.folder(step).revisited.stat().st_mtime
        return step.created

    def find(self, owner: str | None, name_or_id: str, sandbox: str | None = None) -> CheckpointManifest:
        """`sandbox` is the one that asks, whose own checkpoint a name means first."""
        visible = self.visible(owner)
        matches = meant_by(name_or_id, visible, sandbox) or [
            each for each in self.scan(owner)[0] if each.gives_way and each.id == name_or_id
        ]
        if len(matches) == 1:
            return matches[0]
        if matches:
            message = f"Several checkpoints are named {name_or_id!r}. Give an id: "
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, message + ", ".join(each.id for each in matches))
        missing = f"There is no checkpoint named {name_or_id!r}"
        for error in self.scan(owner)[1].values():
            raise SandboxError(error.code, f"{missing} that can be read. {error}")
        names = ", ".join(each.name for each in visible[-10:])
        advice = f"The newest are: {names}." if names else "%checkpoint makes one."
        raise SandboxError(ErrorCode.CHECKPOINT_NOT_FOUND, f"{missing}. {advice}")

    def record(self, owner: str, record_id: str) -> CheckpointManifest | None:
        with suppress(SandboxError):
            manifest = read_manifest(self._home.checkpoints / key_of(owner) / record_id)
            return manifest if manifest.kind == Kind.RECORD else None
        return None

    def left_over(self, oldest_first: list[CheckpointManifest]) -> list[CheckpointManifest]:
        """Those that were replaced, and that a kill kept from being deleted."""
        kept = {each.id for each in without_replaced(oldest_first, self._live_runs(oldest_first))}
        return [each for each in oldest_first if each.id not in kept]

    def set_aside_unless_changed(self, manifest: CheckpointManifest) -> Path | None:
        """Gives the folder to remove, or None if the checkpoint was renamed or deleted since it was read."""
        with self._changing(), suppress(SandboxError):
            if read_manifest(folder := self.folder(manifest).path) == manifest:
                return set_aside(self._home, folder)
        return None

    def replaced_by(self, manifest: CheckpointManifest) -> list[CheckpointManifest]:
        """Those that would go if this one were saved now."""
        return self._namesakes(manifest, self.scan(manifest.owner)[0])

    def _namesakes(
        self, manifest: CheckpointManifest, found: list[CheckpointManifest]
    ) -> list[CheckpointManifest]:
        live = self._live_runs([each for each in found if each.name == manifest.name])
        return [each for each in found if can_replace(manifest, each, live)]

    @contextmanager
    def _changing(self) -> Iterator[list[CheckpointManifest]]:
        """Holds the lock. Checkpoints that are put in the list are deleted, unless the change fails."""
        replaced: list[CheckpointManifest] = []
        aside = []
        with locked(self._home.checkpoints):
            yield replaced
            for manifest in replaced:
                with suppress(OSError):  # It is hidden already, and clean-up tries again.
                    aside.append(set_aside(self._home, self.folder(manifest).path))
        for folder in aside:
            remove_tree(folder)

    def _put_first(
        self, manifest: CheckpointManifest, replaced: list[CheckpointManifest]
    ) -> CheckpointManifest:
        """Make it the newest of its name, even if another was saved meanwhile or the clock went back."""
        replaced += self._namesakes(manifest, self._scan(manifest.owner)[0])
        return replace(manifest, created=max([manifest.created, *(each.created + 1e-3 for each in replaced)]))

    def commit(
        self,
        draft: CheckpointFolder,
        manifest: CheckpointManifest,
        admit: Admission = lambda draft, manifest: None,
        in_place_of: Collection[CheckpointManifest] = (),
    ) -> CheckpointManifest:
        """Make a written folder a checkpoint, durably, in place of its namesakes. This fills in its sizes.

        `admit` sees it once its pages are stored, and raises to refuse it. The snapshot's large files are
        left beside the draft, for the caller to remove.
        """
        pool, is_stored = Pool.of(self._home, manifest.owner), False
        with pool.locked():
            try:
                admit(draft, manifest := finished(pool, draft, manifest))
                with self._changing() as replaced:
                    manifest = self._put_first(manifest, replaced)
                    self._put_in_place(draft.path, manifest)
                    replaced += in_place_of
                is_stored = True
            finally:
                with suppress(OSError):
                    if not is_stored or replaced:
                        pool.sweep(hasty=is_stored and manifest.gives_way)
        for owner in {each.owner for each in in_place_of} - {manifest.owner}:
            self.free_pages(owner)
        return manifest

    def _put_in_place(self, draft: Path, manifest: CheckpointManifest) -> None:
        write_manifest(draft, manifest)
        place = self.folder(manifest).path
        place.parent.mkdir(mode=0o700, exist_ok=True)
        draft.rename(place)
        for folder in (place.parent, self._home.checkpoints):
            sync_path(folder)

    def verify(self, manifest: CheckpointManifest) -> None:
        from cellwall.store.checkpoints import snapshots

        snapshots.check_files(self.folder(manifest), manifest)
        if snapshots.with_bad_pages(self._home, [manifest]):
            raise self._damage(manifest, "some of its pages are missing or fail their checksum")

    def unpack(
        self, manifest: CheckpointManifest, empty: Path, nearly: Callable[[], None] = lambda: None
    ) -> Path:
        """Verify it, and give a folder with its snapshot: `empty`, or in format 1 its own. Raises OSError."""
        from cellwall.store.checkpoints import snapshots
        from cellwall.store.pages.packs import DamagedPack

        snapshots.check_files(self.folder(manifest), manifest)
        if not manifest.paged:
            return self.folder(manifest).snapshot
        try:
            snapshots.unpack(self._home, manifest, empty, nearly)
        except DamagedPack as error:
            raise self._damage(manifest, str(error)) from None
        return empty

    def _damage(self, manifest: CheckpointManifest, cause: str) -> SandboxError:
        from cellwall.store.checkpoints import snapshots

        if not self.folder(manifest).path.exists():
            return SandboxError(ErrorCode.CHECKPOINT_NOT_FOUND, f"Checkpoint {manifest.name!r} was deleted.")
        others = [each for each in self.scan(manifest.owner)[0] if each.id != manifest.id]
        hit = snapshots.with_bad_pages(self._home, others)
        names = [repr(each.name) for each in hit if not each.is_hidden]
        for kind, noun in (
            (Kind.STEP, "step"),
            (Kind.SLEEP, "sleeping kernel"),
            (Kind.RECORD, "recorded cell"),
        ):
            if count := sum(each.kind == kind for each in hit):
                names.append(counted(count, noun))
        message = f"Checkpoint {manifest.name!r} is damaged: {cause}."
        message += f" The damage also affects {', '.join(names)}." if names else ""
        return SandboxError(
            ErrorCode.CHECKPOINT_CORRUPT, f"{message} `cellwall checkpoints verify` checks all notebooks."
        )

    def reveal(
        self, manifest: CheckpointManifest, name: str, kind: Kind = Kind.AUTOMATIC
    ) -> CheckpointManifest:
        """Give a supervisor's hidden state another name and kind, in place of its namesakes.

        Their pages stay until `free_pages`.
        """
        with self._changing() as replaced:
            manifest = self._put_first(replace(manifest, name=name, kind=kind), replaced)
            write_manifest(self.folder(manifest).path, manifest)
        return manifest

    def name_step(self, step: CheckpointManifest, name: str) -> CheckpointManifest:
        """A named checkpoint of the same state. The step stays. Raises NameTaken."""
        named = replace(step, id=new_id(), name=name, kind=Kind.NAMED)
        with Pool.of(self._home, step.owner).locked(), partial_folder(self._home) as partial:
            shutil.copytree(self.folder(step).path, partial / "named", symlinks=True, copy_function=os.link)
            with self._changing():
                self._refuse_taken_name(named)
                self._put_in_place(partial / "named", named)
        return named

    def _refuse_taken_name(self, manifest: CheckpointManifest) -> None:
        for other in self._scan(manifest.owner)[0]:
            if other.name == manifest.name and other.id != manifest.id and not other.is_hidden:
                raise NameTaken

    def rename(self, manifest: CheckpointManifest, name: str) -> CheckpointManifest:
        """Naming an automatic checkpoint keeps it from expiring. Raises NameTaken."""
        manifest = replace(manifest, name=name, kind=Kind.NAMED)
        with self._changing():
            self._refuse_taken_name(manifest)
            write_manifest(self.folder(manifest).path, manifest)
        return manifest

    def move(self, manifest: CheckpointManifest, owner: str) -> CheckpointManifest:
        """Give it to another owner. Raises NameTaken.

        It is stored there first, so that a kill never leaves it with neither. Owners share no pages.
        """
        moved = replace(manifest, owner=owner, by_fork=False)
        pool = Pool.of(self._home, owner)
        with partial_folder(self._home) as partial, pool.locked():
            draft = CheckpointFolder(partial / "moved")
            shutil.copytree(self.folder(manifest).path, draft.path, symlinks=True, copy_function=os.link)
            try:
                if manifest.paged:
                    remove_tree(draft.snapshot)
                    draft.snapshot.mkdir(mode=0o700)
                    self.unpack(manifest, draft.snapshot)
                    moved = finished(pool, draft, moved)
                with self._changing() as replaced:
                    if not moved.is_hidden:
                        self._refuse_taken_name(moved)
                    self._put_in_place(draft.path, moved)
                    replaced.append(manifest)
            finally:
                pool.sweep()
        self.free_pages(manifest.owner)
        return moved

    def keep_as_last_session(self, sleep: CheckpointManifest) -> None:
        """The newest state gets the name. An earlier one goes only if this very kernel was offered it."""
        with self._changing() as replaced:
            found = self._scan(sleep.owner)[0]
            if not any(each.id == sleep.id and each.is_hidden for each in found):
                return  # Another process has seen to it.
            sessions = [
                each
                for each in found
                if each.id == sleep.id or (each.name == LAST_SESSION and not each.is_hidden)
            ]
            write_manifest(self.folder(sleep).path, replace(sleep, name=LAST_SESSION, kind=Kind.AUTOMATIC))
            for earlier in sessions[:-1]:
                if earlier.id != sleep.id and sleep.sandbox in self._offered_to(earlier):
                    replaced.append(earlier)
                else:
                    renamed = replace(earlier, name=earlier_session_name(earlier), kind=Kind.AUTOMATIC)
                    write_manifest(self.folder(earlier).path, renamed)
        if replaced:
            self.free_pages(sleep.owner)

    def _offered_to(self, manifest: CheckpointManifest) -> list[str]:
        try:
            return self.folder(manifest).offered_to.read_text().splitlines()
        except FileNotFoundError:
            return []

    def announce_last_session(self, owner: str, sandbox: str) -> CheckpointManifest | None:
        """The owner's last session, to the first sandbox that asks."""
        for manifest in meant_by(LAST_SESSION, self.visible(owner), sandbox)[-1:]:
            if not self.folder(manifest).offered_to.exists():
                self.note_offer(manifest, sandbox)
                return manifest
        return None

    def note_offer(self, manifest: CheckpointManifest, sandbox: str) -> None:
        with suppress(OSError), self.folder(manifest).offered_to.open("a") as file:
            file.write(sandbox + "\n")

    def delete(self, *manifests: CheckpointManifest) -> None:
        for manifest in manifests:
            # A hidden one may have become last-session since it was read.
            if not manifest.is_hidden:
                remove_tree(set_aside(self._home, self.folder(manifest).path))
            elif (aside := self.set_aside_unless_changed(manifest)) is not None:
                remove_tree(aside)
        for owner in {each.owner for each in manifests}:
            self.free_pages(owner)

    def free_pages(self, owner: str) -> None:
        """Those that the owner's checkpoints no longer need."""
        if (pool := Pool.of(self._home, owner)).path.exists():
            with pool.locked():
                pool.sweep()
