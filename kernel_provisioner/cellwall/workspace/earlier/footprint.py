"""What this kernel's cells have changed, so that an undo can take it back and a redo can do it again.

The changes between two moments are a *stretch*. Stretches form a tree, as steps do, and a *mark* names the
end of one. For each of its paths a stretch has the version on this side, and an image of the other side.
Crossing it swaps the two. A path that is not as the stretch left it was edited since, and is left alone.
"""

import os
import stat
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from cellwall.store.changes.applications import Past
from cellwall.store.changes.log import FILE, FOLDER, GONE, LINK, Change, State
from cellwall.store.stamps import is_unedited
from cellwall.workspace.earlier.swapping import Replacements, swapped
from cellwall.workspace.inbound.editing import Editor
from cellwall.workspace.inbound.tree import IN_PROJECT, Found, Tree, Version, is_cache, version_of
from cellwall.workspace.rules import databases


class Image(NamedTuple):
    found: Found | None
    contents: str = ""  # A link to its blob, or a link's target. The user's files are found by their stamps.

    @property
    def version(self) -> Version:
        return version_of(self.found)


@dataclass(eq=False)
class Stretch:
    parent: "Stretch | None"
    images: dict[str, Image] = field(default_factory=dict)
    versions: dict[str, Version] = field(default_factory=dict)

    def way_up(self) -> Iterator["Stretch"]:
        stretch: Stretch | None = self
        while stretch is not None:
            yield stretch
            stretch = stretch.parent


class Footprint:
    """The caller holds the tree's lock."""

    def __init__(self, tree: Tree, editor: Editor, folder: Path) -> None:
        self._tree = tree
        self._editor = editor
        self._folder = folder
        self._last = Stretch(None)  # The one that ends at the present, but for `_open`.
        self._open: dict[str, Image] = {}
        self._all = [self._last]
        self._marks: dict[str, Stretch] = {}
        self._is_crossing = False

    def note(self, below: str) -> None:
        """It is about to be changed."""
        if below not in self._open and self._marks and not self._is_crossing:
            self._open[below] = self._image(below)

    def _image(self, below: str) -> Image:
        found = self._tree.find(path := IN_PROJECT + below)
        if found is not None and stat.S_ISLNK(found.mode):
            return Image(found, self._tree.read_link(path, found))
        if found is None or found.change is None or not found.is_file:
            return Image(found)
        self._folder.mkdir(mode=0o700, exist_ok=True)
        os.link(self._tree.contents_of(path, found), kept := f"{self._folder}/{os.urandom(8).hex()}")
        return Image(found, kept)

    @property
    def is_open(self) -> bool:
        return bool(self._open)

    def close_stretch(self) -> None:
        if images := self._open:
            versions = {below: version_of(self._tree.find(IN_PROJECT + below)) for below in images}
            self._last, self._open = Stretch(self._last, images, versions), {}
            self._all.append(self._last)

    def mark(self, name: str) -> None:
        self.close_stretch()
        self._marks[name] = self._last

    def has_mark(self, name: str) -> bool:
        return name in self._marks

    def keep_only(self, marks: Collection[str]) -> None:
        self._marks = {name: each for name, each in self._marks.items() if name in marks}
        ways = [list(each.way_up()) for each in {self._last, *self._marks.values()}]
        common = set.intersection(*map(set, ways))
        root = next(each for each in ways[0] if each in common)
        needed = {each for way in ways for each in way} - common
        for stretch in self._all:
            if stretch not in needed:
                _free(stretch.images.values())
                stretch.images, stretch.versions = {}, {}
        root.parent, self._all = None, [root, *needed]

    def give_way(self) -> bool:
        """Give up the oldest mark, to make room. False if there is none."""
        had_any = bool(self._marks)
        self.keep_only(list(self._marks)[1:])
        return had_any

    @contextmanager
    def returning_to(self, mark: str) -> Iterator[list[str]]:
        """Gives the paths that stay as they are. If the block fails, all do. Takes the lock itself."""
        pending = self._tree.shared
        assert pending is not None
        with pending.log.changing():
            self.close_stretch()
            target = self._marks[mark]
            up, down = list(self._last.way_up()), list(target.way_up())
            way = [each for each in up if each not in down] + [
                each for each in reversed(down) if each not in up
            ]
            crossing = _Crossing(self._tree)
            crossed = [crossing.cross(stretch, self._image) for stretch in way]
            replacements = self._replacements(crossing)
        try:
            with swapped(pending, replacements, {self._editor.cell: self._tree.me}):
                yield sorted(crossing.left_alone)
        except BaseException:
            _free(crossing.taken)
            raise
        with self._tree.lock:
            for stretch, (images, versions) in zip(way, crossed, strict=True):
                stretch.images, stretch.versions = stretch.images | images, stretch.versions | versions
            _free(crossing.wanted.values())
            self._last = target

    def take_back(self, mark: str, paths: set[str]) -> None:
        """For good, and only for these paths. The mark lies on the way up."""
        pending, crossing, spent = self._tree.shared, _Crossing(self._tree), list[Image]()
        assert pending is not None
        if not paths or (target := self._marks.get(mark)) is None:
            return
        with pending.log.changing():
            self.close_stretch()
            for stretch in takewhile(lambda each: each is not target, self._last.way_up()):
                part = Stretch(None)
                for below in paths & stretch.images.keys():
                    part.images[below], part.versions[below] = (
                        stretch.images.pop(below),
                        stretch.versions.pop(below),
                    )
                crossing.cross(part, self._image)
                spent += part.images.values()
            replacements = self._replacements(crossing)
        with swapped(pending, replacements, {self._editor.cell: self._tree.me}):
            _free([*spent, *crossing.taken])

    def _replacements(self, crossing: "_Crossing") -> Replacements:
        self._is_crossing = True
        try:
            return crossing.replacements(self._editor)
        finally:
            self._is_crossing = False


def _free(images: Collection[Image]) -> None:
    for image in images:
        if image.found and image.found.is_file and image.contents:
            with suppress(FileNotFoundError):
                os.unlink(image.contents)


class _Crossing:
    def __init__(self, tree: Tree) -> None:
        assert tree.shared is not None
        self.wanted: dict[str, Image] = {}
        self.taken: list[Image] = []
        self.left_alone: set[str] = set()
        self._tree, self._pending = tree, tree.shared
        self._past = Past(tree.shared.home, tree.shared.root)

    def cross(
        self, stretch: Stretch, take: Callable[[str], Image]
    ) -> tuple[dict[str, Image], dict[str, Version]]:
        """Gives the stretch as it is from its other side."""
        stuck = {below for below in stretch.images if not self._can_cross(stretch, below)}
        stuck |= {each for below in stuck for each in databases.family_of(below) if each in stretch.images}
        self.left_alone |= {each for each in stuck if stretch.images[each].version != stretch.versions[each]}
        images, versions = {}, {}
        for below in stretch.images.keys() - stuck:
            if (here := self.wanted.get(below)) is None:
                self.taken.append(here := take(below))
            self.wanted[below] = there = stretch.images[below]
            images[below], versions[below] = here, there.version
        return images, versions

    def _can_cross(self, stretch: Stretch, below: str) -> bool:
        here = self.wanted[below].found if below in self.wanted else self._tree.find(IN_PROJECT + below)
        if version_of(here) != stretch.versions[below] or (here and here.is_conflict):
            return False
        return self._contents(below, stretch.images[below]) is not None

    def _contents(self, below: str, image: Image) -> str | None:
        if (
            image.found is None
            or image.found.stamp is None
            or not image.found.is_file
            or not image.found.size
        ):
            return image.contents
        return self._past.contents(below, image.found.stamp)

    def replacements(self, editor: Editor) -> dict[str, tuple[Change, str] | None]:
        made: dict[str, tuple[Change, str] | None] = {}
        for below in sorted(self.wanted, reverse=True):
            image, present = self.wanted[below], self._tree.find(path := IN_PROJECT + below)
            if present and present.is_folder and not (image.found and image.found.is_folder):
                inner = (
                    self.wanted.get(f"{below}/{name}")
                    for name in self._tree.listing(path)
                    if not is_cache(name)
                )
                if not all(each and each.found is None for each in inner):
                    self.wanted[below] = Image(present)  # It has been given other files since.
                    continue
            if image.version != version_of(present):
                made[below] = self._replacement(editor, below, image, present)
        return made

    def _replacement(
        self, editor: Editor, below: str, image: Image, present: Found | None
    ) -> tuple[Change, str] | None:
        found, path, users = image.found, IN_PROJECT + below, self._pending.users(below)
        if found is None:
            return (change, "") if (change := editor.successor(path, present, GONE)) else None
        if found.stamp and users and is_unedited(users, found.stamp) and users.mode == found.stamp.mode:
            return None
        kind = FILE if found.is_file else FOLDER if found.is_folder else LINK
        fields = {"mode": found.mode & 0o777, "mtime": found.mtime, "identity": found.identity}
        change = editor.successor(
            path, present, kind, target=image.contents if kind == LINK else "", **fields
        )
        assert change is not None
        if (old := found.change) is not None:
            state = old.state if old.state in (State.CUT, State.HELD, State.LOCAL) else State.READY
            origin = old.origin if change.base == old.base else None
            change = change._replace(size=old.size, state=state, origin=origin, is_borrowed=old.is_borrowed)
            change = change._replace(by=old.by) if old.by in self._pending.log.authors else change
        return change._replace(is_borrowed=change.is_borrowed or old is None), self._contents(
            below, image
        ) or ""
