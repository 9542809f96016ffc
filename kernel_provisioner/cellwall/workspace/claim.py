"""Whose sandbox this is, and where its folder and its notebook are as they get moved."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cellwall.store.file_identity import identity_of
from cellwall.store.notebooks.register import NotebookRegister, Owner


@dataclass
class Claim:
    id: str
    folder: Path
    notebook: str | None = None  # Its present path.
    key: str | None = None  # Its key in the register of notebooks.
    family: str | None = None  # The owner that a fork shares with its parent.
    is_kernel: bool = True  # Whether a notebook client manages it.
    in_vscode: bool = False
    wants_text: bool = False
    is_remote: bool = False
    metadata: dict[str, str] = field(default_factory=dict)

    @property
    def owner(self) -> str:
        return self.key or self.family or self.id

    @property
    def is_fork(self) -> bool:
        return self.key is None and self.family is not None


class Whereabouts:
    """Keeps a claim up to date. The folder is held open, so it is followed as a working directory is."""

    def __init__(self, claim: Claim, register: NotebookRegister, earlier: dict[str, Any]) -> None:
        """`earlier` is the `moves` from before a restart, at which Jupyter gives the old paths again."""
        self._claim = claim
        self._register = register
        self._asked_for = str(claim.folder)
        self._held: int | None = None
        self._file: str | None = None
        if earlier.get("asked_for") != self._asked_for:
            earlier = {}
        if os.path.isdir(earlier.get("folder", "")):
            claim.folder = Path(earlier["folder"])
        self._hold()
        if claim.notebook and earlier.get("key") and not os.path.exists(claim.notebook):
            self._take(register.locate([earlier["key"]])[earlier["key"]])
        elif claim.notebook:
            self.belong_to(claim.notebook)

    @property
    def moves(self) -> dict[str, Any]:
        return {"asked_for": self._asked_for, "folder": str(self._claim.folder), "key": self._claim.key}

    def belong_to(self, notebook: str) -> None:
        self._take(self._register.claim(notebook))

    def _take(self, owner: Owner) -> None:
        self._claim.key, self._claim.notebook = owner.key, owner.name
        self._file = identity_of(owner.name)

    def _hold(self) -> None:
        with suppress(OSError):
            held, self._held = self._held, os.open(self._claim.folder, os.O_PATH | os.O_DIRECTORY)
            if held is not None:
                os.close(held)

    def _folder_now(self) -> Path | None:
        """None if it was deleted. git does that, and then makes another in its place."""
        with suppress(OSError):
            if self._held is not None and os.path.isdir(path := os.readlink(f"/proc/self/fd/{self._held}")):
                return Path(path)
        return None

    def is_stale(self) -> bool:
        """Cheap enough for every cell."""
        notebook = self._claim.notebook
        folder = self._folder_now()
        has_moved = os.path.isdir(self._claim.folder) if folder is None else folder != self._claim.folder
        return has_moved or (notebook is not None and identity_of(notebook) != self._file)

    def update(self) -> None:
        claim, old = self._claim, self._claim.folder
        claim.folder = self._folder_now() or old
        self._hold()
        if claim.key is None or claim.notebook is None:
            return
        if claim.folder != old and Path(claim.notebook).is_relative_to(old):
            # The register searches only nearby, and this is the likeliest place.
            self._register.key_at(str(claim.folder / Path(claim.notebook).relative_to(old)))
        self._take(self._register.locate([claim.key])[claim.key])
