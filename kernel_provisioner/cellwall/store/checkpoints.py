"""Checkpoints on disk: one folder each, renamed into place whole.

One lock covers every change of a name, so a reader never sees the moment between a new checkpoint's
arrival and its namesake's removal. `checkpoint_names` has the rules.
"""

import os
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.store.checkpoint_names import (
    LAST_SESSION,
    can_replace,
    earlier_session_name,
    meant_by,
    without_replaced,
)
from cellwall.store.disk import (
    discard,
    is_abandoned,
    locked,
    partial_folder,
    remove_tree,
    set_aside,
    sync_path,
)
from cellwall.store.home import Home
from cellwall.store.images import key_of
from cellwall.store.manifests import (
    CheckpointFolder,
    CheckpointManifest,
    Kind,
    checksum_of,
    read_manifest,
    unreadable,
    write_manifest,
)

Scan = tuple[list[CheckpointManifest], dict[Path, SandboxError]]


class NameTaken(Exception):
    """Another of the owner's checkpoints has the name."""


class Checkpoints:
    def __init__(self, home: Home) -> None:
        self._home = home

    def folder(self, manifest: CheckpointManifest) -> CheckpointFolder:
        return CheckpointFolder(self._home.checkpoints / key_of(manifest.owner) / manifest.id)

    def scan(self, owner: str | None = None) -> Scan:
        """Every checkpoint, oldest first, sleeping kernels too; and the folders that cannot be read."""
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
        """Oldest first. A sleeping kernel whose supervisor has gone becomes last-session here."""
        found = self.scan(owner)[0]
        live = self._live_runs(found)
        if orphans := [each for each in found if each.kind == Kind.SLEEP and each.run not in live]:
            for orphan in orphans:
                with suppress(OSError):
                    self.keep_as_last_session(orphan)
            found = self.scan(owner)[0]
        # On a full disk the new name could not be written, but the state must be within reach.
        ids = {each.id for each in orphans}
        shown = [
            replace(each, name=LAST_SESSION, kind=Kind.AUTOMATIC) if each.kind == Kind.SLEEP else each
            for each in found
            if each.kind != Kind.SLEEP or each.id in ids
        ]
        return without_replaced(shown, live)

    def find(self, owner: str | None, name_or_id: str, sandbox: str | None = None) -> CheckpointManifest:
        """`sandbox` is the one that asks, whose own checkpoint a name means first."""
        visible = self.visible(owner)
        matches = meant_by(name_or_id, visible, sandbox)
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

    def commit(self, draft: CheckpointFolder, manifest: CheckpointManifest) -> CheckpointManifest:
        """Make a written folder a checkpoint, durably, in place of its namesakes. This fills in `files`."""
        paths = [draft.session, *draft.snapshot.iterdir()]
        for path in paths:
            path.chmod(0o600)
        with ThreadPoolExecutor(1) as pool:
            flushed = pool.map(sync_path, [*paths, draft.snapshot])
            files = {str(path.relative_to(draft.path)): checksum_of(path) for path in paths}
            list(flushed)
        with self._changing() as replaced:
            manifest = self._put_first(replace(manifest, files=files), replaced)
            self._put_in_place(draft.path, manifest)
        return manifest

    def _put_in_place(self, draft: Path, manifest: CheckpointManifest) -> None:
        write_manifest(draft, manifest)
        place = self.folder(manifest).path
        place.parent.mkdir(mode=0o700, exist_ok=True)
        draft.rename(place)
        for folder in (place.parent, self._home.checkpoints):
            sync_path(folder)

    def verify(self, manifest: CheckpointManifest) -> None:
        for name, expected in manifest.files.items():
            try:
                if checksum_of(self.folder(manifest).path / name) == expected:
                    continue
            except FileNotFoundError:
                pass
            except OSError as error:
                raise unreadable(f"Checkpoint {manifest.name!r}", error) from None
            message = f"Checkpoint {manifest.name!r} is damaged: {name} is missing or fails its checksum."
            raise SandboxError(ErrorCode.CHECKPOINT_CORRUPT, message)

    def reveal(self, manifest: CheckpointManifest, name: str) -> None:
        """Make a supervisor's hidden state an automatic checkpoint, in place of its namesakes."""
        with self._changing() as replaced:
            manifest = self._put_first(replace(manifest, name=name, kind=Kind.AUTOMATIC), replaced)
            write_manifest(self.folder(manifest).path, manifest)

    def _refuse_taken_name(self, manifest: CheckpointManifest) -> None:
        for other in self._scan(manifest.owner)[0]:
            if other.name == manifest.name and other.id != manifest.id and other.kind != Kind.SLEEP:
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

        It is linked there first, so that a kill never leaves it with neither.
        """
        moved = replace(manifest, owner=owner, by_fork=False)
        with partial_folder(self._home) as partial:
            shutil.copytree(
                self.folder(manifest).path, partial / "moved", symlinks=True, copy_function=os.link
            )
            with self._changing() as replaced:
                if moved.kind != Kind.SLEEP:
                    self._refuse_taken_name(moved)
                self._put_in_place(partial / "moved", moved)
                replaced.append(manifest)
        return moved

    def keep_as_last_session(self, sleep: CheckpointManifest) -> None:
        """The newest state gets the name. An earlier one goes only if this very kernel was offered it."""
        with self._changing() as replaced:
            found = self._scan(sleep.owner)[0]
            if not any(each.id == sleep.id and each.kind == Kind.SLEEP for each in found):
                return  # Another process has seen to it.
            sessions = [
                each
                for each in found
                if each.id == sleep.id or (each.name == LAST_SESSION and each.kind != Kind.SLEEP)
            ]
            write_manifest(self.folder(sleep).path, replace(sleep, name=LAST_SESSION, kind=Kind.AUTOMATIC))
            for earlier in sessions[:-1]:
                if earlier.id != sleep.id and sleep.sandbox in self._offered_to(earlier):
                    replaced.append(earlier)
                else:
                    renamed = replace(earlier, name=earlier_session_name(earlier), kind=Kind.AUTOMATIC)
                    write_manifest(self.folder(earlier).path, renamed)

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

    def delete(self, manifest: CheckpointManifest) -> None:
        discard(self._home, self.folder(manifest).path)
