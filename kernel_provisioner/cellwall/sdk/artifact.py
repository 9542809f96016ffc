"""A file that sandboxed code wrote, as the host has stored it."""

import hashlib
import io
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, Self

from cellwall.client.server import Server
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.sdk.waiting import wait_for
from cellwall.store.deleting import delete_artifacts
from cellwall.store.home import Home
from cellwall.store.notebooks.artifacts import Artifacts
from cellwall.workspace.outbound.saving import save_as
from cellwall.workspace.outbound.writer import TakenError


class _Downloads:
    def __init__(self, server: Server) -> None:
        self._server = server

    def copy(self, sha256: str, target: BinaryIO) -> None:
        digest = hashlib.sha256()

        def take(piece: bytes) -> None:
            digest.update(piece)
            target.write(piece)

        wait_for(self._server.download(f"/artifacts/{sha256}", take))
        if digest.hexdigest() != sha256:
            message = f"Artifact {sha256[:12]} is damaged: the bytes that came do not have its digest."
            raise SandboxError(ErrorCode.FILE_NOT_FOUND, message)


@dataclass(frozen=True)
class Artifact:
    """One version of a file. It can be read after its sandbox has ended, until the retention runs out."""

    path: str
    size: int
    sha256: str
    mime: str
    marks: tuple[str, ...]
    _home: Home | Server = field(repr=False, compare=False)
    root: str | None = None  # The project, if `path` starts there and not at the working folder.
    _sandbox: str | None = field(default=None, repr=False, compare=False)

    @classmethod
    def _from(cls, summary: Mapping[str, Any], home: Home | Server, sandbox: str) -> Self:
        marks = tuple(summary.get("marks", ()))
        return cls(
            summary["path"],
            summary["size"],
            summary["sha256"],
            summary["mime"],
            marks,
            home,
            summary.get("root"),
            sandbox,
        )

    @property
    def _store(self) -> Artifacts | _Downloads:
        return _Downloads(self._home) if isinstance(self._home, Server) else Artifacts(self._home)

    def delete(self) -> None:
        """Remove this version from the host. The sandbox keeps its file. Deleting twice is no error."""
        if isinstance(self._home, Server):
            query = {"path": self.path, "sandbox": self._sandbox, "missing_ok": True}
            wait_for(self._home.json("DELETE", f"/artifacts/{self.sha256}", query=query))
        else:
            meant = self._sandbox, self.path, self.sha256
            delete_artifacts(self._home, lambda each: (each.sandbox, each.path, each.sha256) == meant)

    def read(self) -> bytes:
        """The contents, checked against the digest."""
        contents = io.BytesIO()
        self._store.copy(self.sha256, contents)
        return contents.getvalue()

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write it to a host file, or into a folder under its own name. Gives the file's path.

        The sandbox chose that name, so in a folder it neither replaces a file nor makes a hidden one. A file
        that it replaces is kept as an artifact.
        """
        target = Path(path).expanduser()
        if into_folder := target.is_dir() or os.fspath(path).endswith("/"):
            target /= Path(self.path).name
        try:
            if into_folder and target.name.startswith("."):
                raise TakenError("it would be a hidden file")
            target.parent.mkdir(parents=True, exist_ok=True)
            home = self._home if isinstance(self._home, Home) else Home.current()
            place = target.parent, target.name
            save_as(home, self._store, self.sha256, place, self._sandbox or "saved", force=not into_folder)
        except TakenError as error:
            message = f"{str(target)!r} was not saved: {error}. Give the name to save it as."
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, message) from None
        return target
