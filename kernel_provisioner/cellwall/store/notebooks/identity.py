"""The rules that tell one notebook from another while files are moved, replaced, copied and deleted.

A notebook is known by its file, so it follows a rename or a move, and a copy is a new one. Another file
at the same path is the same notebook, saved anew by git or an editor, unless the first file is found
nearby, Jupyter deleted it, or the new one is blank. What a file holds never makes it a known notebook.
"""

import json
import os
import time
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from cellwall.store.file_identity import find_near, identity_of

_MOVES_KEPT = 20
_LARGEST_BLANK = 4096


@dataclass
class Notebook:
    path: str
    file: str | None  # The identities of the file and of its folder, when they were last seen.
    folder: str | None
    since: float
    has_ended: bool = False  # Deleted or displaced. Only its own file, out of the trash, brings it back.
    folder_moves: list[list[str]] = field(default_factory=list)  # Old and new paths, oldest first.

    def follow_folder(self, old: str, new: str) -> None:
        self.path = str(new / Path(self.path).relative_to(old))
        self.folder_moves = [*self.folder_moves, [old, new]][-_MOVES_KEPT:]


def _is_blank(path: str) -> bool:
    with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
        if os.path.isfile(path) and os.path.getsize(path) <= _LARGEST_BLANK:
            return bool(json.loads(Path(path).read_bytes())["cells"] == [])
    return False


class KnownNotebooks:
    """By key. A key is the notebook's first path, with a number if an earlier notebook had that path."""

    def __init__(self, by_key: dict[str, Notebook], state: Path) -> None:
        self.by_key = by_key
        self._state = state

    def unused_key(self, path: str) -> str:
        keys = (f"{path}#{number}" if number > 1 else path for number in count(1))
        return next(key for key in keys if key not in self.by_key)

    def add(self, path: str) -> str:
        key = self.unused_key(path)
        self.by_key[key] = Notebook(path, identity_of(path), identity_of(os.path.dirname(path)), time.time())
        return key

    def key_at(self, path: str) -> str | None:
        """The known notebook that is at this path now. Moves that come to light are noted."""
        file = identity_of(path)
        arrived = self._with_file(file, path)
        for key, notebook in self.by_key.items():
            if notebook.path != path or notebook.has_ended or key == arrived:
                continue
            if notebook.file != file and self._follow(notebook):
                continue
            if arrived or (notebook.file != file and _is_blank(path)):
                notebook.has_ended = True
            else:
                arrived = key
        arrived = arrived or self._in_moved_folder(path)
        if arrived is not None:
            self._move(self.by_key[arrived], path)
        return arrived

    def _with_file(self, file: str | None, path: str) -> str | None:
        for key, notebook in self.by_key.items() if file else ():
            # If the old path still has the file, this is a second link to it, and counts as a copy.
            if notebook.file == file and (notebook.path == path or identity_of(notebook.path) != file):
                return key
        return None

    def _in_moved_folder(self, path: str) -> str | None:
        """For a file that was saved anew, in a folder that was moved as well."""
        folder, name = identity_of(os.path.dirname(path)), os.path.basename(path)
        for key, notebook in self.by_key.items() if folder else ():
            old_folder, old_name = os.path.split(notebook.path)
            is_alike = (notebook.folder, old_name, notebook.has_ended) == (folder, name, False)
            if is_alike and identity_of(old_folder) != folder and not _is_blank(path):
                return key
        return None

    def _follow(self, notebook: Notebook) -> bool:
        """Look for a notebook whose file is no longer at its path."""
        folder, name = os.path.split(notebook.path)
        found = notebook.file and find_near(notebook.path, notebook.file, self._state)
        # Some editors save by renaming the old file to a backup, such as `a.ipynb~`.
        if found and Path(found).suffix != Path(name).suffix:
            found = None
        if not found and notebook.folder and identity_of(folder) != notebook.folder:
            moved = find_near(folder, notebook.folder, self._state)
            found = moved and os.path.join(moved, name)
        if found:
            self._move(notebook, found)
        return bool(found)

    def _move(self, notebook: Notebook, path: str) -> None:
        old, new = os.path.dirname(notebook.path), os.path.dirname(path)
        folder = identity_of(new)
        if old != new and folder and folder == notebook.folder:
            for each in self.by_key.values():
                if each.folder == folder and os.path.dirname(each.path) == old:
                    each.follow_folder(old, new)
        notebook.path, notebook.has_ended = path, False
        notebook.file, notebook.folder = identity_of(path) or notebook.file, folder or notebook.folder

    def look_for(self, key: str) -> None:
        if (notebook := self.by_key.get(key)) and not notebook.has_ended:
            self.key_at(notebook.path)

    def _beneath(self, path: str) -> list[Notebook]:
        return [each for each in self.by_key.values() if Path(each.path).is_relative_to(path)]

    def end(self, path: str) -> None:
        """What was at or beneath this path is gone, whatever is there now."""
        for notebook in self._beneath(path):
            is_still_there = notebook.file is not None and identity_of(notebook.path) == notebook.file
            if not (notebook.has_ended or is_still_there):
                notebook.has_ended = True

    def rename(self, old: str, new: str) -> None:
        """A file or a folder was renamed, perhaps onto another file system."""
        self.end(new)
        for notebook in self._beneath(old):
            if notebook.path != old:
                notebook.follow_folder(old, new)
            if not notebook.has_ended:
                self._move(notebook, new if notebook.path == old else notebook.path)
