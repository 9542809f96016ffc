"""Keeps a sandbox's files with its snapshots, and puts them back for a restore or an undo."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from contextlib import ExitStack, asynccontextmanager, contextmanager
from pathlib import Path
from typing import Any

from cellwall.store import legacy as stored_legacy
from cellwall.store.checkpoints.manifests import CheckpointFolder
from cellwall.store.ledger import layout_of
from cellwall.workspace import legacy
from cellwall.workspace.agent import Running
from cellwall.workspace.earlier import saved_changes
from cellwall.workspace.earlier.footprint import Footprint
from cellwall.workspace.earlier.saved_changes import SavedChanges
from cellwall.workspace.earlier.swapping import Replacements, swapped
from cellwall.workspace.inbound import saved_nodes
from cellwall.workspace.inbound.editing import Editor
from cellwall.workspace.inbound.tree import Tree
from cellwall.workspace.pending import Pending
from cellwall.workspace.rules import databases


class Moving:
    def __init__(
        self, tree: Tree, editor: Editor, undo_folder: Path, is_own_set: bool, is_undoable: bool
    ) -> None:
        self.footprint = Footprint(tree, editor, undo_folder)
        self._is_undoable = is_undoable  # Whether to keep what an undo needs.
        self._tree = tree
        self._editor = editor
        self._is_own_set = is_own_set
        self._newest = ""

    def mark(self, name: str) -> None:
        if self._is_undoable:
            with self._tree.lock:
                self._tree.catch_up()
                self.footprint.mark(name)
                self._newest = name

    def keep_only(self, marks: list[str]) -> None:
        """The newest stays too, as a sleep may yet become a step. If a cell is writing, this is put off."""
        if self._tree.lock.acquire(blocking=False):
            try:
                self.footprint.keep_only({*marks, self._newest})
            finally:
                self._tree.lock.release()

    def take_back(self, mark: str, paths: Iterable[str]) -> None:
        with self._tree.lock:
            self._tree.catch_up()
            self.footprint.take_back(mark, {each for path in paths for each in databases.family_of(path)})

    async def prepare(self, guest: Running, folder: CheckpointFolder) -> None:
        """The slow part of `keep`, while the guest still runs."""

        def link() -> bool:
            folder.files.mkdir(mode=0o700)
            with self._tree.lock:
                saved_changes.link_blobs(self._tree, folder.files)
                if guest.files is None or guest.files.keeps_numbers:
                    return False
                files = guest.files.files
                folders = [
                    each for each in files.nodes.open if each.found.is_folder and not files.is_own(each)
                ]
                return bool(files.astray()) or not all(map(files.nodes.look_again, folders))

        if await asyncio.to_thread(link):
            await guest.let_go()

    def keep(self, guest: Running, folder: CheckpointFolder, mark: str) -> None:
        """The guest is paused, and its snapshot has been taken."""
        with self._tree.lock:
            saved_changes.save(self._tree, folder.files)
            if guest.files is not None:
                saved_nodes.save(guest.files.files, folder.files, keeps_numbers=guest.files.keeps_numbers)
            self.mark(mark)

    @asynccontextmanager
    async def going_to(
        self,
        old: Running | None,
        folder: CheckpointFolder | None,
        ledger: Mapping[str, Any],
        mark: str | None,
        has_files: bool = False,
    ) -> AsyncIterator[list[str]]:
        """With a `mark` it is an undo. With `has_files`, the tree is already as the checkpoint needs it.

        Gives the paths that stay as they are. If the block fails, all do.
        """
        files = old.files.files if old and old.files else None
        with ExitStack() as way_back:
            if files is not None:
                files.is_writable = False
            try:
                yield await asyncio.to_thread(
                    way_back.enter_context, self._going_to(folder, ledger, mark, has_files)
                )
            except BaseException:
                if files is not None:
                    files.is_writable = True
                raise

    @contextmanager
    def _going_to(
        self, folder: CheckpointFolder | None, ledger: Mapping[str, Any], mark: str | None, has_files: bool
    ) -> Iterator[list[str]]:
        tree, left_alone = self._tree, list[str]()
        assert tree.shared is not None
        with ExitStack() as way_back:
            with tree.lock:
                tree.catch_up()
                saved = SavedChanges() if folder is None else self._saved_in(folder, ledger)
                if mark is not None:
                    left_alone = way_back.enter_context(self.footprint.returning_to(mark))
                elif not has_files:
                    replacements = saved_changes.replacements(tree, saved, self._is_own_set)
                    self._swap(way_back, tree.shared, replacements, saved)
                if folder is not None and (nodes := saved_nodes.read(folder.files)):
                    for pending, each in saved_changes.of_open_files(
                        tree, self._editor, nodes.nodes, saved.sandbox
                    ).items():
                        self._swap(way_back, pending, each, SavedChanges({}, {self._editor.cell: tree.me}))
            yield left_alone
        with tree.lock:
            self.footprint.close_stretch()

    def _swap(
        self, way_back: ExitStack, pending: Pending, replacements: Replacements, saved: SavedChanges
    ) -> None:
        for below in replacements if pending is self._tree.shared else ():
            self.footprint.note(below)
        way_back.enter_context(swapped(pending, replacements, saved.authors))

    def _saved_in(self, folder: CheckpointFolder, ledger: Mapping[str, Any]) -> SavedChanges:
        if folder.files.exists():
            return saved_changes.read(folder.files)
        return self.from_old_ledger(stored_legacy.collected(ledger), layout_of(ledger).below is not None)

    def from_old_ledger(
        self, entries: Mapping[str, stored_legacy.Collected], starts_at_project: bool
    ) -> SavedChanges:
        assert self._tree.shared is not None
        key, start = os.urandom(6).hex(), "" if starts_at_project else self._tree.me.folder
        return SavedChanges(legacy.changes_of(self._tree.shared, entries, start, key), {key: self._tree.me})

    def take_in(self, saved: SavedChanges) -> None:
        """Where nothing is pending yet."""
        assert self._tree.shared is not None
        with self._tree.shared.log.changing():
            free = saved.changes.keys() - self._tree.shared.log.changes.keys()
            self._tree.shared.take_in({below: saved.changes[below] for below in free}, saved.authors)
