"""Roots: OCI images that were pulled or built, and the names that lead to them.

A root's folder has a hard link to each of its layers, so a layer is stored once and goes with its last root.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from cellwall.model.roots import DIGEST
from cellwall.store.disk import read_record, rename_durably, sync_path, write_record
from cellwall.store.home import Home
from cellwall.store.images import key_of

FORMAT = 1
RECORD = "root.json"


@dataclass(frozen=True)
class Config:
    """What an image says about the programs that run in it."""

    env: dict[str, str] = field(default_factory=dict)
    user: str = ""
    workdir: str = ""
    shell: list[str] = field(default_factory=list)
    entrypoint: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Root:
    digest: str  # With its sha256: before it.
    layers: list[str]  # The SHA-256 of each, from the lowest.
    config: Config
    folder: Path

    @property
    def size(self) -> int:
        return sum((self.folder / each).stat().st_size for each in {*self.layers})


@dataclass(frozen=True)
class Name:
    """It leads to a root for as long as the files that it was resolved from are as they were."""

    shown: str  # Empty for a step of a build.
    digest: str
    files: dict[str, str] = field(default_factory=dict)  # With the `state_of` each.
    steps: list[str] = field(default_factory=list)  # The keys of the steps that built it.
    is_given: bool = False  # By a person. Nothing could find it again, so it never expires.


def state_of(path: str | Path) -> str:
    try:
        own, led_to = os.lstat(path), os.stat(path)
    except OSError:
        return ""
    return f"{own.st_ino} {own.st_ctime_ns} {led_to.st_ino} {led_to.st_size} {led_to.st_ctime_ns}"


def open_root(home: Home, digest: str) -> Root | None:
    """By its digest, or a start that no other has."""
    for folder in (found := list(home.roots.glob(f"{digest.removeprefix(DIGEST)}*/")))[: len(found) == 1]:
        with suppress(OSError, ValueError, KeyError, TypeError):
            record = read_record(folder / RECORD, FORMAT)
            return Root(DIGEST + folder.name, record["layers"], Config(**record["config"]), folder)
    return None


def keep_root(home: Home, draft: Path, digest: str, layers: list[str], config: Config) -> Root:
    """`draft` is a folder that holds each layer under its SHA-256, verified."""
    for each in {*layers}:
        if (draft / each).stat().st_nlink == 1:
            sync_path(draft / each)
            with suppress(FileExistsError):
                os.link(draft / each, home.objects / each)
    write_record(draft / RECORD, FORMAT, {"layers": layers, "config": asdict(config)})
    folder = home.roots / digest.removeprefix(DIGEST)
    try:
        rename_durably(draft, folder)
    except OSError:
        os.utime(folder)  # Another process has kept it meanwhile.
    return Root(digest, layers, config, folder)


def link_layer(home: Home, layer: str, target: Path) -> bool:
    """False if the store lacks it."""
    try:
        os.link(home.objects / layer, target)
    except FileNotFoundError:
        return False
    return True


def name_key(named: str | Mapping[str, Any]) -> str:
    """For a reference, or for an order to build."""
    return key_of(named)


def name_file(home: Home, key: str) -> Path:
    return home.roots / f"{key}.json"


def write_name(home: Home, key: str, name: Name) -> None:
    write_record(name_file(home, key), FORMAT, asdict(name))


def read_name(home: Home, key: str) -> Name | None:
    with suppress(OSError, ValueError, TypeError):
        return Name(**read_record(name_file(home, key), FORMAT))
    return None


def all_names(home: Home, *, strictly: bool = False) -> Iterator[tuple[str, Name]]:
    """With `strictly`, one that cannot be read raises OSError or ValueError."""
    for path in home.roots.glob("[!.]*.json"):
        if strictly:
            read_record(path, FORMAT)
        if name := read_name(home, path.stem):
            yield path.stem, name


def named_root(home: Home, key: str) -> Root | None:
    name = read_name(home, key)
    if name is None or any(state_of(path) != then for path, then in name.files.items()):
        return None
    if root := open_root(home, name.digest):
        os.utime(root.folder)  # Clean-up goes by the time of last use.
    return root


def known_root(home: Home, named: str | Mapping[str, Any]) -> Root | None:
    """The one that a setting leads to, if nothing must be pulled or built for it."""
    if isinstance(named, str) and named.startswith(DIGEST):
        return open_root(home, named)
    return named_root(home, name_key(named))
