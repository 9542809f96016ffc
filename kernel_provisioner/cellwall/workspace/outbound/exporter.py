"""Decides where a sandbox's passive files go on the host, and which files there it may replace."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from cellwall.store.artifacts import Artifact, Artifacts
from cellwall.store.notebooks import NotebookRegister, Owner
from cellwall.workspace.claim import Claim
from cellwall.workspace.outbound.export import TakenError, export_artifact

OUTPUTS_FOLDER = "sandbox-outputs"
_MOST_EARLIER = 1000


def _stem(notebook: str | None) -> str:
    return Path(notebook or "").name.removesuffix(".ipynb").removesuffix(".py").lstrip(".")


class Exporter:
    def __init__(self, store: Artifacts, register: NotebookRegister, claim: Claim, in_place: bool) -> None:
        self.notes: list[str] = []
        self._store = store
        self._register = register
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

    def export(self, artifact: Artifact) -> Artifact | None:
        """None if a file of the user's has these very bytes. Raises TakenError, OSError or SandboxError."""
        if self._exports is None:
            # A kernel with no notebook has a new owner each time, so it looks at all earlier exports.
            self._exports = {}
            for each in self._store.versions(self._claim.key):
                if each.exported:
                    self._exports.setdefault(each.exported, set()).add(each.sha256)
        folder, path = self._claim.folder, self.destination(artifact.path)
        ours = self._exports.setdefault(str(folder / path), set())

        def may_replace(sha256: str) -> bool:
            return sha256 in ours or self._copy_aside(folder / path, sha256)

        if not export_artifact(self._store, artifact.sha256, folder, path, may_replace):
            return None
        ours.add(artifact.sha256)
        return replace(artifact, exported=str(folder / path))

    def _copy_aside(self, destination: Path, sha256: str) -> bool:
        """Make way, if the file is the unedited export of a notebook that had this one's name before."""
        stem = _stem(self._claim.notebook)
        if self._in_place or not stem:
            return False
        for owner in self._register.owners().values():
            if owner.key == self._claim.key or (_stem(owner.name) == stem and not owner.is_deleted):
                continue
            for earlier in self._store.versions(owner.key):
                if (earlier.exported, earlier.sha256) == (str(destination), sha256):
                    self._export_again(owner, earlier, stem)
                    return True
        return False

    def _export_again(self, owner: Owner, earlier: Artifact, stem: str) -> None:
        for folder in self._folders_for(owner, stem):
            path = f"{OUTPUTS_FOLDER}/{folder}/{earlier.path}"
            try:
                export_artifact(self._store, earlier.sha256, self._claim.folder, path, lambda sha256: False)
            except TakenError:
                continue
            self._store.record(owner.key, [replace(earlier, exported=str(self._claim.folder / path))])
            self.notes.append(f"An earlier notebook's {earlier.path!r} was moved to {path!r}.")
            return
        raise TakenError("an earlier notebook's file has that name")

    def _folders_for(self, owner: Owner, stem: str) -> Iterator[str]:
        if not owner.is_deleted and Path(owner.name).parent == self._claim.folder:
            yield _stem(owner.name)
        yield from (f"{stem}-earlier" + f"-{number}" * (number > 1) for number in range(1, _MOST_EARLIER))
