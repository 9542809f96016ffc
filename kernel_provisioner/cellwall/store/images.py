"""Sealed images, and the cheap check that an environment is still the one that was sealed."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cellwall.model.grants import is_within
from cellwall.store.disk import read_record, write_record
from cellwall.store.home import Home
from cellwall.store.shared import borrow, original_of, store_of

FORMAT = 1
BILL = "sbom.cdx.json"  # In an image's folder.
OCI = "oci.json"  # There too.


@dataclass(frozen=True)
class Oci:
    """What an image has besides, if an OCI image is its sandboxes' root. Its own files are then the kit."""

    digest: str  # The root's.
    disk: str
    sealed: str  # The image whose Python runs the agent.
    agent: list[str]  # The command that starts that Python.
    user: str
    ids: list[int]  # That user's own, and its group's.
    workdir: str
    entrypoint: list[str]
    python: str  # Whose runs cells: image, own or none.
    python_version: str
    python_note: str  # Why it is not the image's.
    platform: str  # Of the wheels that fit the image's Python, as uv names it.

    def summary(self) -> dict[str, Any]:
        names = ("digest", "user", "workdir", "entrypoint", "python", "python_version", "python_note")
        return {name: getattr(self, name) for name in names}


@dataclass(frozen=True)
class Image:
    digest: str
    root: Path
    python: str
    env: dict[str, str]
    packages: dict[str, str]
    size: int
    uncompiled: float  # The share of modules that came without usable bytecode.
    oci: Oci | None = None


@dataclass(frozen=True)
class Watch:
    """What is looked at on every start."""

    folders: list[str]  # Their entries only: installers add, remove or rewrite a dist-info there.
    trees: list[str]  # All that is beneath them.
    files: list[str]

    def fingerprint(self) -> str:
        facts = [_fact(path) for path in self.files]
        for folder in self.folders:
            facts += [
                entry.path if entry.is_dir() and not entry.name.endswith("-info") else _fact(entry.path)
                for entry in _entries(folder)
            ]
        pending = list(self.trees)
        while pending:
            for entry in _entries(pending.pop()):
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
                else:
                    facts.append(_fact(entry.path))
        return hashlib.sha256(os.fsencode("\0".join(sorted(facts)))).hexdigest()


@dataclass(frozen=True)
class Source:
    """What an editable install puts on the path. It is sealed too, but a shared project shows it live."""

    path: str
    sealed: list[str]  # The packages and modules that were taken from it.

    def fingerprint(self) -> str:
        code = [
            entry.path
            for entry in _entries(self.path)
            if entry.name.endswith((".py", ".so")) or os.path.exists(f"{entry.path}/__init__.py")
        ]
        files = [path for path in self.sealed if not os.path.isdir(path)]
        return key_of(sorted(code), Watch([], self.sealed, files).fingerprint())


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        return [entry for entry in os.scandir(folder) if not entry.name.startswith(("__pycache__", "."))]
    except OSError:
        return []


def _fact(path: str) -> str:
    try:
        status = os.stat(path)
    except OSError:
        return path
    return f"{path} {status.st_size} {status.st_mtime_ns} {status.st_ino}"


def key_of(*facts: Any) -> str:
    return hashlib.sha256(json.dumps(facts, sort_keys=True).encode()).hexdigest()[:32]


def environment_record(home: Home, python: str, tools: Iterable[str]) -> Path:
    # The guest's own code is part of an image, so two installations of Cellwall do not share a record.
    return home.environments / f"{key_of(python, sorted(tools), __file__)}.json"


def open_image(home: Home, digest: str) -> Image:
    """Raises OSError or ValueError if it is gone or damaged."""
    folder = home.images / digest
    oci = Oci(**read_record(folder / OCI, FORMAT)) if (folder / OCI).exists() else None
    return Image(digest, original_of(folder) / "root", **read_record(folder / "image.json", FORMAT), oci=oci)


def sources_of(home: Home, python: str, tools: Iterable[str]) -> list[Source]:
    with suppress(OSError, ValueError):
        record = read_record(environment_record(home, python, tools), FORMAT)
        return [Source(path, sealed) for path, sealed, _ in record.get("sources", ())]
    return []


def _current_record(path: Path, live: str | None) -> dict[str, Any] | None:
    with suppress(OSError, ValueError):
        record = read_record(path, FORMAT)
        if Watch(**record["watch"]).fingerprint() == record["fingerprint"] and all(
            (live and is_within(os.path.realpath(path), live)) or Source(path, sealed).fingerprint() == then
            for path, sealed, then in record.get("sources", ())
        ):
            return record
    return None


def _borrowed_record(home: Home, own: Path, live: str | None) -> dict[str, Any] | None:
    """Of the shared store's image, which is then the user's too."""
    if (store := store_of(home)) is None or not (
        record := _current_record(path := store.environments / own.name, live)
    ):
        return None
    digest = record["image"]
    if not borrow(
        home, store.images / digest, home.images / digest, lambda: read_record(path, FORMAT) == record
    ):
        return None
    for library in store.libraries.iterdir():  # Saved notebooks name them, whatever becomes of the store.
        if not (home.libraries / library.name).exists():
            os.replace(
                shutil.copy(library, home.partial / os.urandom(8).hex()), home.libraries / library.name
            )
    write_record(own, FORMAT, record)
    return record


def current_image(home: Home, python: str, tools: Iterable[str], live: str | None = None) -> Image | None:
    """The image of this environment, unless it has changed. Source within the folder `live` may have."""
    with suppress(OSError, ValueError):
        path = environment_record(home, python, tools)
        if record := _current_record(path, live) or _borrowed_record(home, path, live):
            return open_image(home, record["image"])
    return None
