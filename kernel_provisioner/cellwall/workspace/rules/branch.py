"""One top-level folder of the shared tree, and which of the host's names beneath it are let through.

A granted path is let through whatever its name. What lies beneath it is filtered as the notebook's folder
is, and the folders on the way to it show nothing else.
"""

import os
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from pathlib import Path

from cellwall.model.grants import is_within
from cellwall.store.stamps import Stamp, settled_stamp, stamp_of
from cellwall.workspace.rules.sharing import ENVIRONMENT_MARKS, IGNORE_FILE, Rules, is_ignore_file


class Branch:
    def __init__(
        self,
        base: str,
        roots: Mapping[str, Rules | None],
        shown_folders: Collection[str],
        is_withheld: Callable[[str], bool],
    ) -> None:
        """Paths start at the host's folder `base`. Each root may have narrower rules of its own."""
        self.base = base
        self.notices: list[str] = []
        self.ignore_files: dict[str, Stamp | None] = {}
        self._roots = roots
        self._is_withheld = is_withheld
        self._rules = Rules(Path(base), "folder")
        self._rules.flat = False
        self._on_the_way = {"", *shown_folders}
        for path in (*roots, *shown_folders):
            while path := os.path.dirname(path):
                self._on_the_way.add(path)
        self._reach: dict[str, list[str]] = {}
        self._examined: dict[str, tuple[Stamp | None, bool]] = {}

    def with_only(self, root: str) -> "Branch":
        """As it would be with one grant."""
        return Branch(self.base, {root: None}, (), self._is_withheld)

    def has_root(self, path: str) -> bool:
        """Whether this very path is shared, with no rules of its own."""
        return path in self._roots and self._roots[path] is None

    def ignores(self, path: str, is_folder: bool) -> bool:
        """Whether an ignore file or a `share` glob leaves it out. Its folder has been looked at."""
        self._roots_reaching(os.path.dirname(path))
        is_unlisted = any(
            own.by_glob and not own.has_glob_for(path[len(root) :].lstrip("/"))
            for root, own in self._roots.items()
            if own is not None and (not root or is_within(path, root))
        )
        return is_unlisted or self._rules.ignores(path, is_folder)

    def is_only_hidden(self, path: str, is_folder: bool) -> bool:
        """Whether its folder is shown, and nothing but its name keeps it out."""
        is_kept_out = self.ignores(path, is_folder) or self._is_withheld(self.host_path(path))
        return self.admits(os.path.dirname(path), True) and not is_kept_out

    def host_path(self, path: str) -> str:
        return os.path.join(self.base, path) if path else self.base

    def look_afresh(self) -> bool:
        """Forget which folders are open. Gives whether an ignore file has changed."""
        self._reach = {}
        has_changed = any(stamp_of(path) != stamp for path, stamp in list(self.ignore_files.items()))
        if has_changed:
            self._examined, self.ignore_files = {}, {}
        return has_changed

    def admits(self, path: str, is_folder: bool) -> bool:
        if is_folder and path in self._on_the_way:
            return True
        return bool(self._roots_reaching(path)) if is_folder else bool(self._roots_admitting(path, False))

    def is_on_the_way(self, folder: str) -> bool:
        return folder in self._on_the_way

    def is_only_searched(self, folder: str) -> bool:
        """Whether it is admitted only because a `share` glob may match something in it."""
        return folder not in self._on_the_way and all(
            (own := self._roots[root])
            and own.by_glob
            and not own.has_glob_for(f"{folder[len(root) :]}/any".lstrip("/"))
            for root in self._roots_reaching(folder)
        )

    def reaches(self, path: str) -> bool:
        """Whether it lies in a folder that is shared as a whole, whatever its own name is."""
        wide = (root for root, own in self._roots.items() if own is None or not own.by_glob)
        return any(is_within(path, root) or not root for root in wide) and not self._is_withheld(
            self.host_path(path)
        )

    def _roots_admitting(self, path: str, is_folder: bool) -> list[str]:
        above = self._roots_reaching(os.path.dirname(path)) if path else []
        found = [root for root in above if self._passes(root, path, is_folder)] + (
            [path] if path in self._roots else []
        )
        return [] if found and self._is_withheld(self.host_path(path)) else found

    def _passes(self, root: str, path: str, is_folder: bool) -> bool:
        if is_git_history(self.host_path(root)):
            return True  # A branch may have any name.
        own = self._roots[root]
        is_wanted = own is None or own.admits(path[len(root) :].lstrip("/"), is_folder)
        return is_wanted and self._rules.admits(path, is_folder)

    def _roots_reaching(self, folder: str) -> list[str]:
        """The roots through which this folder's entries may be seen."""
        if (found := (reach := self._reach).get(folder)) is None:
            found = self._roots_admitting(folder, True)
            if not found and folder not in self._on_the_way:
                return found  # Not kept: a guest can make up any number of names.
            if self._examine(folder):
                found = [root for root in found if root == folder]
            if folder in self._examined:
                reach[folder] = found
        return found

    def _examine(self, folder: str) -> bool:
        """Take in the folder's ignore files. Gives whether it is a Python environment."""
        place = self.host_path(folder)
        stamp, is_environment = self._examined.get(folder, (None, False))
        if stamp is None or stamp != stamp_of(place):
            with suppress(OSError):
                stamp, names = settled_stamp(place), _names_in(place)
                ignore_files = list(filter(is_ignore_file, names))
                for typed in (os.path.join(place, name) for name in ignore_files):
                    self.ignore_files |= {path: stamp_of(path) for path in (typed, os.path.realpath(typed))}
                notices = self._rules.read_ignore_files(folder, ignore_files)
                self.notices += [each for each in notices if each not in self.notices]
                is_environment = any(mark in names for mark in ENVIRONMENT_MARKS)
                self._examined[folder] = stamp, is_environment
        return is_environment

    def path_of(self, host_path: str) -> str | None:
        return host_path[len(self.base) :].lstrip("/") if is_within(host_path, self.base) else None


def _names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except PermissionError:
        # Its files may still be opened by name, so its ignore file must count.
        return [IGNORE_FILE] if os.path.lexists(f"{folder}/{IGNORE_FILE}") else []


def is_git_history(host_path: str) -> bool:
    return "/.git/" in f"{host_path}/"
