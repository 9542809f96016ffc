"""Works out which changes must wait with one that waits, so that a folder is updated whole. No I/O."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping

from cellwall.store.changes.log import FOLDER, GONE, Change, State
from cellwall.workspace.rules import databases
from cellwall.workspace.rules.coverage import is_folder


class Ties:
    """Changes that make no sense alone: the two ends of a rename, and the files of a database."""

    def __init__(self, changes: Mapping[str, Change]) -> None:
        self._changes = changes
        self._renamed: dict[str, list[str]] = {}
        for path, change in changes.items():
            if change.origin is not None:
                self._renamed.setdefault(change.origin, []).append(path)

    def of(self, path: str) -> Iterator[str]:
        tied = [*self._renamed.get(path, ()), self._changes[path].origin, *databases.family_of(path)]
        return (each for each in tied if each is not None and each != path and each in self._changes)

    def closed(self, paths: set[str]) -> set[str]:
        found = list(paths := set(paths))
        for path in found:
            found += (more := set(self.of(path)) - paths)
            paths |= more
        return paths


def held_up(
    changes: Mapping[str, Change],
    ready: set[str],
    waiting: list[str],
    reaches: Callable[[str, str], bool],
    data_set_of: Callable[[str], str],
) -> dict[str, str]:
    """For each of `ready` that must wait too, the one of `waiting` that it waits for.

    `reaches` says whether a waiting path may hold up another that merely lies in or below its folder.
    `data_set_of` gives that folder, which may lie further up than the one that the path is in.
    """
    by_cell: dict[str, list[str]] = {}
    for path in sorted(ready):
        for cell in changes[path].cells:
            by_cell.setdefault(cell, []).append(path)
    ties, ordered = Ties(changes), sorted(ready)
    causes: dict[str, str] = {}
    searched: set[tuple[str, str, bool]] = set()
    queue = list(waiting)
    for path in queue:
        change, folder = changes[path], path.rpartition("/")[0]
        held = list(ties.of(path))
        if change.kind == GONE and folder in ready and changes[folder].kind != FOLDER:
            held.append(folder)
        if change.kind == FOLDER and change.base is not None and not change.base.is_folder:
            held += _beneath(ordered, path)
        is_new_and_open = change.state == State.OPEN and change.base is None
        folder = folder if path in causes else data_set_of(path)
        for cell in () if is_folder(change) or is_new_and_open else change.cells:
            if (
                key := (cell, folder, path in causes or reaches(path, f"{folder}/any/any".lstrip("/")))
            ) not in searched:
                searched.add(key)
                near = _beneath(by_cell.get(cell, []), folder)
                held += near if path in causes else [each for each in near if reaches(path, each)]
                held += [folder] if folder in ready and cell in changes[folder].cells else []
        for each in held:
            if each in ready and each not in causes:
                causes[each] = causes.get(path, path)
                queue.append(each)
    return causes


def _beneath(ordered: list[str], folder: str) -> list[str]:
    if not folder:
        return ordered
    return ordered[bisect_left(ordered, f"{folder}/") : bisect_left(ordered, f"{folder}0")]
