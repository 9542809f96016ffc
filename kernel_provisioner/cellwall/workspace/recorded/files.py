"""Takes a cell's files for the record, and gives a later run the same. It does blocking I/O."""

from collections.abc import Collection, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from cellwall.workspace.claim import Claim
from cellwall.workspace.inbound.file_system import Access
from cellwall.workspace.inbound.trace import Depth, Trace, aspect_of
from cellwall.workspace.inbound.tree import IN_PROJECT, Tree
from cellwall.workspace.recorded import outputs, untracked
from cellwall.workspace.recorded.inputs import InputCheck, Inputs
from cellwall.workspace.recorded.outputs import Left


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
            self.trace.own.add(path)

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

    def digest_of_all(self) -> str:
        """Raises NotRecordable."""
        with self._tree.lock:
            self._tree.catch_up()
            return untracked.digest_of_tree(self._tree, self._notebook)
