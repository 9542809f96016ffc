"""Shows the project and the granted folders, each at its host path.

Parts of the host's tree are mounted in the view: the project writable, the others read-only.

Where the host cannot serve the tree, one overlay covers the copy of it. When the project is first shown, the
workspace's layer is moved into that overlay's, so the files that cells have written or hold open stay.
"""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice

from cellwall_guest import linux
from cellwall_guest.agent import inputs, processes
from cellwall_guest.agent.layer import Layer
from cellwall_guest.agent.platform import Platform
from cellwall_guest.agent.roots import roots
from cellwall_guest.agent.view import View, bind, inside, overlay
from cellwall_guest.protocol import calls, paths
from cellwall_guest.protocol.board import Board

_MERGED = f"{paths.PRIVATE}/shared"
_UPPER = f"{paths.DISK}/shared"
_KEPT = f"{paths.PRIVATE}/kept"
# A single file is reached by a link into its folder here. A mount of it would not follow a replacement.
_FILES = "/run/shared"
_MOST_ROOT_LINKS = 100


def _is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")


class Shares:
    def __init__(self, platform: Platform, view: View, layer: Layer, board: Board, kernel: int) -> None:
        self._platform = platform
        self._view = view
        self._layer = layer
        self._board = board
        self._kernel = kernel
        self._tree = _MERGED
        self._workspace: str | None = ""  # The folder of the tree that is mounted there; "" for the overlay.
        self._lower: str | None = None
        self._wanted: calls.Arrange | None = None
        self._mounted: dict[str, str] = {}  # A guest path, and its folder in the tree.
        self._links: list[str] = []
        self._needs_root_links = False

    def forget_names(self) -> None:
        if not roots.is_project:
            self._platform.forget_names(roots.merged)
        if self._lower is not None:
            self._platform.forget_names(_MERGED)

    def serve(self, wanted: calls.Arrange) -> None:
        if self._tree != paths.TREE:
            self._tree = paths.TREE
            bind(paths.TREE, self._view.make_folder(paths.UNMOUNTED), read_only=True)
            bind(f"{paths.TREE}/{paths.HELD}", self._view.make_folder(paths.HELD_PLACE))
        workspace = (
            None if wanted.project else os.path.normpath(f"{paths.TREE}/{paths.PROJECT}/{wanted.below}")
        )
        with self._kernel_following(), self._view.without_mounts():
            if workspace != self._workspace:
                self._needs_root_links = workspace is None and not wanted.is_new and bool(wanted.below)
                with suppress(OSError):  # gVisor detaches a mount whose folder has gone.
                    linux.unmount(inside(paths.WORKSPACE))
                if workspace is not None:
                    bind(workspace, inside(paths.WORKSPACE))
            self._wanted, self._workspace = wanted, workspace
            self._mount(wanted)

    def arrange(self, wanted: calls.Arrange) -> None:
        if self._lower is None:
            self._lower = f"{paths.INPUTS}/{paths.LINKED}"
            os.makedirs(_MERGED, exist_ok=True)
            overlay(self._lower, _UPPER, _MERGED)
        self.refresh([], everything=True)
        with self._kernel_following(), self._view.without_mounts():
            if wanted.project and not roots.is_project:
                self._enter_project(wanted)
            self._wanted = wanted
            self._mount(wanted)

    @contextmanager
    def _kernel_following(self) -> Iterator[None]:
        cwd = self._board.next_cwd or processes.working_folders().get(self._kernel, paths.START)
        if self._wanted and self._wanted.project and cwd == _notebook_folder(self._wanted):
            cwd = paths.WORKSPACE  # It follows the notebook's folder, should that have been renamed.
        try:
            yield
        finally:
            self._board.next_cwd = cwd

    def _enter_project(self, wanted: calls.Arrange) -> None:
        upper = f"{_UPPER}/{paths.PROJECT}"
        moved = os.path.normpath(f"{upper}/{wanted.below}")
        os.makedirs(os.path.dirname(moved), exist_ok=True)
        os.rename(paths.LAYER, moved)
        linux.unmount(inside(paths.WORKSPACE))
        roots.upper, roots.lower = upper, f"{self._lower}/{paths.PROJECT}"
        roots.merged = f"{_MERGED}/{paths.PROJECT}"
        self._needs_root_links = not wanted.is_new and bool(wanted.below)
        self._layer.moved(wanted.below)
        self.forget_names()

    def _mount(self, wanted: calls.Arrange) -> None:
        places = wanted.project
        holders = {f"{_FILES}/{top}": top for top in (name.split("/")[0] for name in wanted.files.values())}
        mounts = wanted.folders | holders | dict.fromkeys(places, paths.PROJECT)
        self._unmount(place for place, _ in mounts.items() ^ self._mounted.items())
        for place in sorted(mounts.keys() - self._mounted.keys()):
            self._mount_one(place, mounts[place])
        for place, name in wanted.files.items():
            self._link(place, f"{_FILES}/{name}")
        if places:
            roots.places = tuple(places)
            os.makedirs(inside(_notebook_folder(wanted)), exist_ok=True)
            self._view.link(paths.WORKSPACE, _notebook_folder(wanted))
        if self._needs_root_links:
            # A path that was worked out from /workspace/.. before the project was shown still leads there.
            for name in islice(os.listdir(f"{self._tree}/{paths.PROJECT}"), _MOST_ROOT_LINKS):
                if not os.path.lexists(inside(f"/{name}")):
                    self._link(f"/{name}", f"{places[0]}/{name}")

    def _mount_one(self, place: str, name: str) -> None:
        target = self._view.make_folder(place)
        # The sealed environment may lie inside, as a project's .venv does, and must stay in sight.
        sealed = sorted({each for each in (sys.prefix, sys.base_prefix) if _is_within(each, place)})
        for prefix in sealed:
            if not os.path.isdir(_KEPT + prefix):
                os.makedirs(_KEPT + prefix)
                bind(inside(prefix), _KEPT + prefix)
            os.makedirs(f"{self._tree}/{name}{prefix.removeprefix(place)}", exist_ok=True)
        bind(f"{self._tree}/{name}", target, read_only=name != paths.PROJECT)
        self._mounted[place] = name
        for prefix in sealed:
            bind(_KEPT + prefix, inside(prefix))

    def _link(self, place: str, target: str) -> None:
        self._view.link(place, target)
        self._links.append(place)

    def _unmount(self, places: Iterable[str]) -> None:
        """With all that is mounted beneath them, and every link."""
        while self._links:
            with suppress(OSError):
                self._view.unlink(self._links.pop())
        above = list(places)
        for place in sorted(self._mounted, reverse=True):
            if any(_is_within(place, each) for each in above):
                del self._mounted[place]
                with suppress(OSError):  # A cell may have renamed a folder above it.
                    linux.unmount(inside(place))

    @contextmanager
    def taken_down(self) -> Iterator[None]:
        """For changing the disk beneath."""
        with self._kernel_following(), self._view.without_mounts():
            self._unmount(self._mounted)
            if self._lower is not None:
                linux.unmount(_MERGED)
            if has_overlay := not roots.is_project and self._tree == _MERGED:
                linux.unmount(inside(paths.WORKSPACE))
            try:
                yield
            finally:
                if has_overlay:
                    self._view.mount_workspace()
                if self._lower is not None:
                    overlay(self._lower, _UPPER, _MERGED)
                if self._wanted is not None:
                    self._mount(self._wanted)

    def refresh(self, names: list[str], everything: bool) -> list[str]:
        self.forget_names()
        used = {*processes.in_use(), *self._mounted, sys.prefix}
        busy = inputs.with_folders(
            name + path.removeprefix(place)
            for place, name in self._mounted.items()
            for path in used
            if _is_within(path, place)
        )
        for name in busy if everything else busy.intersection(names):
            inputs.relist(_MERGED, _UPPER, name)
        return [name for name in names if name in busy]


def _notebook_folder(wanted: calls.Arrange) -> str:
    return os.path.normpath(f"{wanted.project[0]}/{wanted.below}")
