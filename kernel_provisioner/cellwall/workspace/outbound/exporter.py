"""Mirrors a sandbox's passive files. It replaces and removes only its own unedited exports."""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from cellwall.model.errors import SandboxError
from cellwall.model.grants import is_within
from cellwall.store.changes.applications import Application
from cellwall.store.changes.log import FILE, GONE
from cellwall.store.home import Home
from cellwall.store.notebooks.artifacts import Artifact, Artifacts
from cellwall.store.notebooks.register import NotebookRegister, Owner
from cellwall.store.stamps import pinned_stamp
from cellwall.workspace.claim import Claim
from cellwall.workspace.outbound.saving import present_file
from cellwall.workspace.outbound.writer import TAKEN, Put, TakenError, write
from cellwall.workspace.rules.sharing import OUTPUTS_FOLDER

SAME_BYTES = "a file of yours has these very bytes"
_MOST_EARLIER = 1000
_MOST_TRIES = 20


def _stem(notebook: str | None) -> str:
    return Path(notebook or "").name.removesuffix(".ipynb").removesuffix(".py").lstrip(".")


class Exporter:
    def __init__(self, home: Home, claim: Claim, in_place: bool) -> None:
        self.notes: list[str] = []
        self._home = home
        self._store = Artifacts(home)
        self._claim = claim
        self._in_place = in_place
        self._exports: dict[str, set[str]] | None = None

    def forget(self) -> None:
        """The notebook or its folder has moved."""
        self._exports = None

    def destination(self, path: str) -> str:
        """Relative to the claim's folder."""
        if self._in_place:
            return path
        return "/".join(filter(None, (OUTPUTS_FOLDER, _stem(self._claim.notebook), path)))

    def _ours(self, destination: str) -> set[str]:
        if self._exports is None:
            # A kernel with no notebook has a new owner each time, so it looks at all earlier exports.
            self._exports = {}
            for each in self._store.versions(self._claim.key):
                if each.exported and (self._in_place or f"/{OUTPUTS_FOLDER}/" in each.exported):
                    self._exports.setdefault(each.exported, set()).add(each.sha256)
        return self._exports.setdefault(f"{self._claim.folder}/{destination}", set())

    def export(self, artifacts: Sequence[Artifact], removed: Iterable[str] = ()) -> dict[str, str]:
        """`removed` are paths that no longer have such a file. Gives why not, for each that did not go."""
        self._remove(removed)
        failed: dict[str, str] = {}
        puts: dict[str, tuple[Artifact, Put]] = {}
        for artifact in artifacts:
            try:
                if put := self._put_for(artifact):
                    puts[put.path] = artifact, put
            except (TakenError, OSError, SandboxError) as error:
                failed[artifact.path] = getattr(error, "strerror", None) or str(error)
        for tries in range(_MOST_TRIES, -1, -1) if puts else ():
            try:
                write(
                    self._home, Application(str(self._claim.folder), None), [put for _, put in puts.values()]
                )
                break
            except (TakenError, OSError, SandboxError) as error:
                path = getattr(error, "path", "")
                stuck = [each for each in puts if tries and is_within(each, path or "/")]
                for each in stuck or list(puts):
                    failed[puts.pop(each)[0].path] = getattr(error, "strerror", None) or str(error)
                if not puts:
                    break
        for destination, (artifact, _) in puts.items():
            self._ours(destination).add(artifact.sha256)
        return failed

    def _put_for(self, artifact: Artifact) -> Put | None:
        folder, path = self._claim.folder, self.destination(artifact.path)
        put = Put(path, FILE, None, partial(self._store.copy, artifact.sha256))
        if os.access(f"{folder}/{path}", os.F_OK, follow_symlinks=False) and (
            present := present_file(folder, path)
        ):
            put.expected, digest = present
            if digest not in self._ours(path) and not self._copy_aside(folder / path, digest):
                raise TakenError(SAME_BYTES if digest == artifact.sha256 else TAKEN)
            if digest == artifact.sha256:
                return None
        return put

    def _remove(self, paths: Iterable[str]) -> None:
        folder, puts = self._claim.folder, {}
        for path in map(self.destination, paths):
            with suppress(TakenError, OSError):
                if (present := present_file(folder, path)) and present[1] in self._ours(path):
                    puts[path] = Put(path, GONE, present[0])
        emptied = {each.rpartition("/")[0] for each in puts}
        while emptied and not self._in_place:
            emptied.remove(path := max(emptied, key=len))
            is_ours = path.count("/") > self.destination("").count("/")
            with suppress(OSError):
                if is_ours and all(f"{path}/{name}" in puts for name in os.listdir(folder / path)):
                    puts[path] = Put(path, GONE, pinned_stamp(f"{folder}/{path}"))
                    emptied.add(path.rpartition("/")[0])
        if puts:
            with suppress(TakenError, OSError):
                write(self._home, Application(str(folder), None), puts.values())

    def _copy_aside(self, destination: Path, sha256: str) -> bool:
        """Make way, if the file is the unedited export of a notebook that had this one's name before."""
        stem = _stem(self._claim.notebook)
        if self._in_place or not stem:
            return False
        for owner in NotebookRegister(self._home).owners().values():
            if owner.key == self._claim.key or (_stem(owner.name) == stem and not owner.is_deleted):
                continue
            for earlier in self._store.versions(owner.key):
                if (earlier.exported, earlier.sha256) == (str(destination), sha256):
                    self._export_again(owner, earlier, stem)
                    return True
        return False

    def _export_again(self, owner: Owner, earlier: Artifact, stem: str) -> None:
        root = self._claim.folder
        for folder in self._folders_for(owner, stem):
            path = f"{OUTPUTS_FOLDER}/{folder}/{earlier.path}"
            try:
                if (present_file(root, path) or (None, None))[1] != earlier.sha256:
                    put = Put(path, FILE, None, partial(self._store.copy, earlier.sha256))
                    write(self._home, Application(str(root), None), [put])
            except TakenError:
                continue
            self._store.record(owner.key, [replace(earlier, exported=str(root / path))])
            self.notes.append(f"An earlier notebook's {earlier.path!r} was moved to {path!r}.")
            return
        raise TakenError("an earlier notebook's file has that name")

    def _folders_for(self, owner: Owner, stem: str) -> Iterator[str]:
        if not owner.is_deleted and Path(owner.name).parent == self._claim.folder:
            yield _stem(owner.name)
        yield from (
            f"{stem}-earlier" + (f"-{number}" if number > 1 else "") for number in range(1, _MOST_EARLIER)
        )
