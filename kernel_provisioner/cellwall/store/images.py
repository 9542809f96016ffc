"""Sealed images, and the cheap check that an environment is still the one that was sealed."""

import hashlib
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cellwall.store.disk import read_record
from cellwall.store.home import Home

FORMAT = 1
BILL = "sbom.cdx.json"  # In an image's folder.


@dataclass(frozen=True)
class Image:
    digest: str
    root: Path
    python: str
    env: dict[str, str]
    packages: dict[str, str]
    size: int
    uncompiled: float  # The share of modules that came without usable bytecode.


@dataclass(frozen=True)
class Watch:
    """What is looked at on every start."""

    folders: list[str]  # Their entries only: installers add, remove or rewrite a dist-info there.
    trees: list[str]  # Source that people edit in place.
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
    return Image(digest, folder / "root", **read_record(folder / "image.json", FORMAT))


def current_image(home: Home, python: str, tools: Iterable[str]) -> Image | None:
    """The image of this environment, unless it has changed since it was sealed."""
    with suppress(OSError, ValueError):
        record = read_record(environment_record(home, python, tools), FORMAT)
        if Watch(**record["watch"]).fingerprint() == record["fingerprint"]:
            return open_image(home, record["image"])
    return None
