"""Takes a cell's files for the record, and gives a later run the same. It does blocking I/O."""

import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

from cellwall.store.images import key_of
from cellwall.workspace.claim import Claim
from cellwall.workspace.inbound.file_system import Access
from cellwall.workspace.inbound.trace import Depth, Trace, aspect_of
from cellwall.workspace.inbound.tree import IN_PROJECT, Tree, is_cache
from cellwall.workspace.recorded import outputs
from cellwall.workspace.recorded.inputs import InputCheck, Inputs, NotRecordable
from cellwall.workspace.recorded.outputs import Left

_MOST_UNTRACKED = 20_000


class RecordedFiles:
    def __init__(self, tree: Tree, trace: Trace, access: Access, claim: Claim) -> None:
        self.trace = trace
        self._tree = tree
        self._access = access
        self._claim = claim
        self._check = InputCheck(tree, access)

    @property
    def _notebook(self) -> str | None:
        return self._claim.notebook and self._tree.users.path_of(self._claim.notebook)

    def take(self, folder: Path | None) -> dict[str, Any]:
        """All since the last cell. `folder` gets the files. Raises OSError and NotRecordable."""
        with self._tree.lock:
            self._tree.catch_up()
            notes = self.trace.take()
            inputs = self._check.of(notes, self._notebook)
            left = outputs.keep(self._tree, notes.changed, folder)
            self._know(inputs, left)
        return asdict(inputs) | {"left": left}

    def _know(self, inputs: Inputs, left: Collection[Left]) -> None:
        known, tree = self.trace.known, self._tree
        known |= {each.path: each.aspect for each in inputs.names if each.depth >= Depth.TIME}
        for path in (IN_PROJECT + each.below for each in left):
            known[path] = aspect_of(tree, path, tree.find(path))

    def first_change(self) -> str | None:
        """Among the files that the run's cells have used so far."""
        with self._tree.lock:
            self._tree.catch_up()
            return self._check.first_change_among(self.trace.known)

    def give(self, taken: Mapping[str, Any], folder: Path | None) -> str | None:
        """Make the cell's changes, or give the reason why its record does not hold."""
        inputs, left = Inputs.from_json(taken), [Left(*each) for each in taken["left"]]
        with self._tree.lock:
            self._tree.catch_up()
            if why := self._check.first_change(inputs):
                return why
            was_on, self.trace.is_on = self.trace.is_on, False
            try:
                if left:
                    outputs.put(self._tree, self._access, left, folder)
            except OSError as error:
                self._access.stops.take()
                return f"its files could not be made again ({error.strerror})"
            finally:
                self.trace.is_on = was_on
            self._know(inputs, left)
            if folder is not None:  # Its snapshot takes the place of the guest that was traced so far.
                self.trace.take()
        return None

    def untracked(self, mounts: Collection[str], *, is_served: bool) -> str:
        """A digest of all that the guest can read without the host's seeing it. Raises NotRecordable."""
        everything = [*islice(_stamps_in(mounts), _MOST_UNTRACKED + 1)]
        if not is_served:
            with self._tree.lock:
                self._tree.catch_up()
                everything += islice(self._shared(), _MOST_UNTRACKED + 1)
        if len(everything) > _MOST_UNTRACKED:
            raise NotRecordable(
                f"it can read more than {_MOST_UNTRACKED:,} files without Cellwall's seeing which"
            )
        return key_of(sorted(everything))

    def _shared(self) -> Iterator[str]:
        tree, notebook = self._tree, self._notebook
        for top in tree.users.branches:
            with suppress(OSError):
                for path, found in tree.walk(top, root) if (root := tree.find(top)) else ():
                    if path != notebook and not is_cache(path):
                        yield repr([path, aspect_of(tree, path, found)])


def _stamps_in(mounts: Collection[str]) -> Iterator[str]:
    for mount in mounts:
        for folder, folders, files in os.walk(mount):
            for path in (f"{folder}/{name}" for name in (*folders, *files)):
                with suppress(OSError):
                    status = os.lstat(path)
                    yield repr([path, status.st_size, status.st_mtime_ns, status.st_ctime_ns])
