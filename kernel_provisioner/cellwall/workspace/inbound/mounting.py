"""Turns read grants into the shared tree's branches, and keeps a guest's mounts in step with them."""

import asyncio
import os
import stat
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from cellwall.model.grants import Forbidden, is_within
from cellwall.sealing.contents import guest_path
from cellwall.store.images import key_of
from cellwall.store.ledger import Layout
from cellwall.workspace.agent import Agent, AgentError
from cellwall.workspace.carried.bringing import Mirror, name_some
from cellwall.workspace.carried.linked_tree import LinkedTree, blank_withheld
from cellwall.workspace.inbound.users_files import SharedTree
from cellwall.workspace.rules.branch import Branch
from cellwall.workspace.rules.project import is_too_wide, jupyter_folders, model_cache
from cellwall.workspace.rules.sharing import Rules
from cellwall_guest.protocol import calls, paths

_GUESTS_CACHE = f"{paths.HOME}/.cache/huggingface/hub"
_OLD_GUEST = (
    "This interpreter comes from a checkpoint of an earlier release, which cannot be shown a project or a "
    "granted folder. Restart the kernel to get them."
)


def _places(host_path: str) -> list[str]:
    """Where the guest finds it: at its own path, and under ~ if that is where the host has it."""
    is_taken = is_within(host_path, paths.WORKSPACE) or is_within(host_path, paths.PRIVATE)
    places = [guest_path(host_path) if is_taken else host_path]
    if host_path == model_cache():
        places.append(_GUESTS_CACHE)
    elif is_within(host_path, home := os.path.realpath(Path.home())) and home != "/":
        places.append(paths.HOME + host_path.removeprefix(home))
    return list(dict.fromkeys(places))


class Shares:
    def __init__(self, tree: SharedTree, forbidden: Forbidden, state: Path) -> None:
        self.tree = tree
        self.notices: list[str] = []
        self.wants_project = False  # Whether the project is to be shown at its own path.
        self._forbidden = forbidden
        self._state = state
        self._outside: list[str] = []
        self._project_places: list[str] = []
        self._below = ""
        self._linked: LinkedTree | None = None
        self._sent: calls.Arrange | None = None
        self._all_may_differ = False

    @cached_property
    def _own_folders(self) -> list[str]:
        return [str(self._state), *jupyter_folders()]

    def _is_withheld(self, path: str) -> bool:
        return self._forbidden.withholds(path) or any(is_within(path, each) for each in self._own_folders)

    def configure(
        self, project: Path, folder: Path, rules: Rules, granted: Sequence[str], sources: Sequence[str]
    ) -> None:
        """`sources` are those of editable installs. They are shown live wherever the project is shown."""
        top, has_project = str(project), not is_too_wide(str(project))
        self._below = str(folder.relative_to(project)).removeprefix("." * (folder == project))
        inside = [each for each in granted if has_project and is_within(each, top)]
        beyond = sorted({*granted} - {*inside})
        self._outside = [each for each in beyond if not any(is_within(each, b) for b in {*beyond} - {each})]
        branches = {key_of(each): self._outer_branch(each, beyond, top) for each in self._outside}
        for branch in branches.values():
            if (below := branch.path_of(top)) and Branch(branch.base, {"": None}, (), bool).admits(
                below, True
            ):
                inside.append(top)
        self._project_places = []
        if has_project:
            code = [path for each in sources if is_within(path := os.path.realpath(each), top)]
            roots: dict[str, Rules | None] = {} if rules.nothing else {self._below: rules}
            roots |= {path[len(top) + 1 :]: None for path in (*inside, *code)}
            branches[paths.PROJECT] = Branch(top, roots, [self._below], self._is_withheld)
            # An environment in a place such as /tmp is sealed elsewhere, and names its sources there.
            self._project_places = list(dict.fromkeys([*_places(top), *[guest_path(top)] * bool(code)]))
        # A path with .. leads somewhere only if the notebook's folder is at its own path.
        is_near = any(os.path.relpath(each, top).count("..") <= 2 for each in {*beyond} - {model_cache()})
        self.wants_project = has_project and (bool(inside) or is_near)
        self.tree.named, self.tree.branches = set(granted), branches
        self._linked, self._all_may_differ = None, True

    def _outer_branch(self, path: str, granted: list[str], project: str) -> Branch:
        base = os.path.dirname(path) if os.path.isfile(path) else path
        roots = {each[len(base) :].lstrip("/"): None for each in granted if is_within(each, path)}
        on_the_way = [project[len(base) + 1 :]] if is_within(project, path) else []
        return Branch(base, roots, on_the_way, self._is_withheld)

    def withdraw_from(self, inputs: Path) -> None:
        """Where the tree is linked, a file that is no longer shared must leave before a guest can run."""
        blank_withheld(self.tree, inputs)

    def forget_guest(self) -> None:
        self._linked, self._sent, self._all_may_differ = None, None, True

    def _mode_of(self, path: str) -> int:
        with suppress(OSError):
            return self.tree.status(path).mode
        return 0

    def _arrangement(self, layout: Layout) -> calls.Arrange:
        folders: dict[str, str] = {}
        files: dict[str, str] = {}
        for path in self._outside:
            if self.tree.branches[key_of(path)].base == path:
                folders |= dict.fromkeys(_places(path), key_of(path))
            else:
                files |= dict.fromkeys(_places(path), f"{key_of(path)}/{os.path.basename(path)}")
        # A project stays where the guest first saw it, even if the host moves it.
        project = layout.places or (self._project_places if self.wants_project else [])
        # Read-only, or git would keep an index of its own, which the host's next commit would outdate.
        if project and stat.S_ISDIR(self._mode_of(history := f"{paths.PROJECT}/.git")):
            folders |= {f"{place}/.git": history for place in project}
        is_live = self.tree.is_served if layout.is_live is None else layout.is_live
        return calls.Arrange(is_live, project, self._below, folders, files, False)

    async def show(
        self, agent: Agent, layout: Layout, inputs: Path, mirror: Mirror, is_new: bool
    ) -> str | None:
        """Bring the guest up to date. Gives the notebook's folder in the project, if the guest has that."""
        if layout.is_live is None and not (self.wants_project or self._outside):
            return None
        if not agent.offers(calls.Arrange.name):
            self.notices.append(_OLD_GUEST)
            return None
        wanted = self._sent if self._sent and not self._all_may_differ else self._arrangement(layout)
        if wanted.project and paths.PROJECT not in self.tree.branches:
            self.tree.branches[paths.PROJECT] = Branch(os.devnull, {}, [self._below], bool)
        folders, files, everything = self.tree.changes()
        everything, self._all_may_differ = everything or self._all_may_differ, False
        if not wanted.is_live:
            folders, files = await self._link(agent, inputs, everything)
            await mirror()
        if (wait := self.tree.cached_until - time.monotonic()) > 0:
            await asyncio.sleep(wait)
        if wanted != self._sent:
            await self._arrange(agent, layout, wanted, is_new)
        if folders or files or everything:
            busy = await agent.call(calls.Refresh([*folders, *files], everything))
            if stale := [
                self.tree.host_path(each) for each in files if each in busy and self.tree.admits(each)
            ]:
                self.notices.append(
                    f"Replaced or deleted on the host: {name_some(stale)}. The sandbox has the old version "
                    "open, and sees the change only once that is closed."
                )
        for branch in self.tree.branches.values():
            self.notices += branch.notices
        return wanted.below if layout.places else None

    async def _arrange(self, agent: Agent, layout: Layout, wanted: calls.Arrange, is_new: bool) -> None:
        try:
            await agent.call(replace(wanted, is_new=is_new))
        except AgentError as error:
            self.notices.append(f"A shared folder could not be shown in the sandbox: {error}.")
        # The agent moves the workspace before anything that can fail.
        self._sent, layout.is_live, layout.places = wanted, wanted.is_live, wanted.project

    async def _link(self, agent: Agent, inputs: Path, everything: bool) -> tuple[list[str], list[str]]:
        if self._linked is None:
            self._linked = await asyncio.to_thread(LinkedTree, self.tree, inputs, self._state)
        if not (everything or self._linked.is_stale()):
            return [], []
        linked, outdated = self._linked, await asyncio.to_thread(self._linked.outdated)
        held = await agent.call(calls.Refresh(outdated, False)) if outdated else []
        applied = await asyncio.to_thread(linked.apply, outdated, held)
        self.notices += applied.notices
        folders = {os.path.dirname(path) for path in (*applied.added, *applied.removed)}
        return sorted(folders), [path for path in linked.deferred if linked.staged[path].kind == "file"]

    def shows(self, host_path: str, is_live: bool | None) -> bool:
        """Whether a guest that has the project can read this file of the host's now."""
        with suppress(OSError):
            if (path := self.tree.path_of(host_path)) and self.tree.status(path).identity:
                return bool(is_live or (self._linked and self._linked.host_stamp(path)))
        return False
