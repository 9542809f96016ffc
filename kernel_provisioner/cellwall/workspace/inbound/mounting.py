"""Turns read grants into the branches of the user's files, and says where the guest is to mount each."""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from cellwall.model.grants import is_within
from cellwall.model.rules import Restrictions
from cellwall.sealing.contents import guest_path
from cellwall.store.images import key_of
from cellwall.store.ledger import Layout
from cellwall.workspace.inbound.tree import Tree
from cellwall.workspace.rules.branch import Branch
from cellwall.workspace.rules.project import ipython_profile, is_too_wide, jupyter_folders, model_cache
from cellwall.workspace.rules.sharing import HISTORY, Rules
from cellwall_guest.protocol import calls, paths

_GUESTS_CACHE = f"{paths.HOME}/.cache/huggingface/hub"
_KEPT_BY_IPYTHON = (
    "db",
    "log",
    "pid",
    "security",
    *(f"history.sqlite{end}" for end in ("", "-journal", "-wal")),
)


def _places(host_path: str) -> list[str]:
    """Where the guest finds it: at its own path, and under ~ if that is where the host has it."""
    is_taken = is_within(host_path, paths.WORKSPACE) or is_within(host_path, paths.PRIVATE)
    places = [guest_path(host_path) if is_taken else host_path]
    if host_path == model_cache():
        places.append(_GUESTS_CACHE)
    elif host_path == ipython_profile():
        return places  # The guest's IPython has a profile of its own, and writes there.
    elif is_within(host_path, home := os.path.realpath(Path.home())) and home != "/":
        places.append(paths.HOME + host_path.removeprefix(home))
    return list(dict.fromkeys(places))


class Mounting:
    def __init__(self, tree: Tree, forbidden: Restrictions, state: Path) -> None:
        self.wants_project = False  # Whether the project is to be shown at its own path.
        self.outside: list[str] = []  # Granted paths beyond the project.
        self._tree = tree
        self._forbidden = forbidden
        self._state = state
        self._project_places: list[str] = []
        self._below = ""
        self._denied: list[str] = []
        self._is_at_home = False

    @cached_property
    def _own_folders(self) -> list[str]:
        kept_by_ipython = (f"{ipython_profile()}/{name}" for name in _KEPT_BY_IPYTHON)
        return [str(self._state), *jupyter_folders(), *kept_by_ipython]

    def _is_withheld(self, path: str) -> bool:
        is_kept_out = any(is_within(path, each) for each in (*self._own_folders, *self._denied))
        return is_kept_out or self._forbidden.withholds(path)

    def configure(
        self,
        project: Path,
        folder: Path,
        rules: Rules,
        granted: Sequence[str],
        sources: Sequence[str],
        *,
        denied: Sequence[str] = (),
        is_at_home: bool = False,
    ) -> None:
        """`sources` are those of editable installs. They are shown live wherever the project is shown.

        With `is_at_home`, a guest that is served has the notebook's folder at its own path from the start.
        """
        # A no to a folder does not take away what was given inside it.
        given = (str(folder), *granted, *sources)
        self._denied = [each for each in denied if not any(is_within(inner, each) for inner in given)]
        top, has_project = str(project), not is_too_wide(str(project))
        self._below = "" if folder == project else str(folder.relative_to(project))
        inside = [each for each in granted if has_project and is_within(each, top)]
        beyond = sorted({*granted} - {*inside})
        self.outside = [each for each in beyond if not any(is_within(each, b) for b in {*beyond} - {each})]
        branches = {key_of(each): self._outer_branch(each, beyond, top) for each in self.outside}
        for branch in branches.values():
            if (below := branch.path_of(top)) and Branch(branch.base, {"": None}, (), bool).admits(
                below, True
            ):
                inside.append(top)
        code = [path for each in sources if has_project and is_within(path := os.path.realpath(each), top)]
        roots: dict[str, Rules | None] = {} if rules.nothing else {self._below: rules}
        roots |= {path[len(top) + 1 :]: None for path in (*inside, *code) if has_project}
        # Programs find a project's top by its history, so that is seen to exist.
        has_history = os.path.isdir(project / HISTORY) and not os.path.islink(project / HISTORY)
        history = [HISTORY] if is_at_home and has_project and has_history else []
        branches[paths.PROJECT] = Branch(top, roots, [self._below, *history], self._is_withheld)
        # An environment in a place such as /tmp is sealed elsewhere, and names its sources there.
        self._project_places = list(dict.fromkeys([*_places(top), *([guest_path(top)] if code else [])]))
        # A path with .. leads somewhere only if the notebook's folder is at its own path.
        is_near = any(os.path.relpath(each, top).count("..") <= 2 for each in {*beyond} - {model_cache()})
        self.wants_project = has_project and (bool(inside) or is_near)
        self._is_at_home = has_project and is_at_home
        self._tree.users.named, self._tree.users.branches = set(granted), branches

    def _outer_branch(self, path: str, granted: list[str], project: str) -> Branch:
        base = os.path.dirname(path) if os.path.isfile(path) else path
        roots = {each[len(base) :].lstrip("/"): None for each in granted if is_within(each, path)}
        on_the_way = [project[len(base) + 1 :]] if is_within(project, path) else []
        return Branch(base, roots, on_the_way, self._is_withheld)

    def arrangement(self, layout: Layout, is_live: bool) -> calls.Arrange:
        folders: dict[str, str] = {}
        files: dict[str, str] = {}
        for path in self.outside:
            if self._tree.users.branches[key_of(path)].base == path:
                folders |= dict.fromkeys(_places(path), key_of(path))
            else:
                files |= dict.fromkeys(_places(path), f"{key_of(path)}/{os.path.basename(path)}")
        # A project stays where the guest first saw it, even if the host moves it.
        is_wanted = self.wants_project or (self._is_at_home and layout.is_served)
        project = layout.places or (self._project_places if is_wanted else [])
        # Read-only, or git would keep an index of its own, which the host's next commit would outdate.
        if (
            project
            and (found := self._tree.users.find(history := f"{paths.PROJECT}/.git"))
            and found[0].is_folder
        ):
            folders |= {f"{place}/.git": history for place in project}
        return calls.Arrange(is_live, project, self._below, folders, files, False)

    def notices(self) -> list[str]:
        return [notice for branch in self._tree.users.branches.values() for notice in branch.notices]
