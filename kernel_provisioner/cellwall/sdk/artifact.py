"""A file that sandboxed code wrote, as the host has stored it."""

import io
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.store.artifacts import Artifacts
from cellwall.store.home import Home
from cellwall.workspace.export import TakenError, export_artifact


@dataclass(frozen=True)
class Artifact:
    """One version of a file. It can be read after its sandbox has ended, until the retention runs out."""

    path: str
    size: int
    sha256: str
    mime: str
    marks: tuple[str, ...]
    _home: Home = field(repr=False, compare=False)
    root: str | None = None  # The project, if `path` starts there and not at the working folder.

    @classmethod
    def _from(cls, summary: Mapping[str, Any], home: Home) -> Self:
        marks = tuple(summary.get("marks", ()))
        return cls(
            summary["path"],
            summary["size"],
            summary["sha256"],
            summary["mime"],
            marks,
            home,
            summary.get("root"),
        )

    def read(self) -> bytes:
        """The contents, checked against the digest."""
        contents = io.BytesIO()
        Artifacts(self._home).copy(self.sha256, contents)
        return contents.getvalue()

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write it to a host file, or into a folder under its own name. Gives the file's path.

        The sandbox chose that name, so in a folder it neither replaces a file nor makes a hidden one.
        """
        target = Path(path).expanduser()
        if into_folder := target.is_dir() or os.fspath(path).endswith("/"):
            target /= Path(self.path).name
        try:
            if into_folder and target.name.startswith("."):
                raise TakenError("it would be a hidden file")
            target.parent.mkdir(parents=True, exist_ok=True)
            store = Artifacts(self._home)
            export_artifact(store, self.sha256, target.parent, target.name, lambda digest: not into_folder)
        except TakenError as error:
            message = f"{str(target)!r} was not saved: {error}. Give the name to save it as."
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, message) from None
        return target
