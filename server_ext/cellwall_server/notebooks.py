"""Translates between Jupyter's paths, which REST speaks, and the host's, which the store keeps."""

import os
import posixpath
from pathlib import Path

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.grants import is_within
from cellwall.store.home import Home
from cellwall.store.notebooks.artifacts import Artifact
from cellwall.store.notebooks.register import NotebookRegister


class Notebooks:
    def __init__(self, root: str, home: Home) -> None:
        self.register = NotebookRegister(home)
        self.root = Path(root).resolve()

    def on_host(self, path: str) -> Path:
        """Links are left as they are, so the parent is the folder in which Jupyter starts the kernel."""
        parts = path.strip("/").split("/")
        if {"", ".", ".."} & set(parts) or not all(map(_is_file_name, parts)):
            message = f"{path[:200]!r} is not the path of a notebook below the server's root folder."
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, message)
        return self.root.joinpath(*parts)

    def owner(self, path: str) -> str:
        """The key that its checkpoints and artifacts are stored under."""
        return self.register.key_at(os.path.realpath(self.on_host(path)))

    def in_jupyter(self, host_path: str | None) -> str | None:
        """None for a path outside the root, and for an owner that is a sandbox's id."""
        if host_path is None or not is_within(path := os.path.normpath(host_path), str(self.root)):
            return None
        return path[len(str(self.root)) :].lstrip("/") or "."

    def holds(self, host_path: str) -> bool:
        """Whether it is the root or lies below it, wherever links lead."""
        return "\0" not in host_path and Path(os.path.realpath(host_path)).is_relative_to(self.root)

    def place_of(self, artifact: Artifact, notebook: str) -> str | None:
        """Where a save that keeps folders puts it. None if that is outside the root."""
        if artifact.root is None:
            return posixpath.join(posixpath.dirname(notebook.strip("/")), artifact.path)
        return self.in_jupyter(os.path.join(os.path.realpath(artifact.root), artifact.path))


def _is_file_name(name: str) -> bool:
    return "\0" not in name and len(name.encode(errors="replace")) <= 255
