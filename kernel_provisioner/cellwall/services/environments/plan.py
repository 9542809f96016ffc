"""What a project's files ask for, and the reading of those files."""

import os
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from cellwall.model.credentials import is_credential_name, is_hidden_credential
from cellwall.services.packages.arguments import Source, Wanted
from cellwall.services.packages.uv import Wheel

_LARGEST = 32 << 20


@dataclass(frozen=True)
class Locked:
    name: str
    version: str
    wheels: dict[Wheel, str]  # Each with its URL.
    source: tuple[str, str] | None  # The URL of its archive, and that one's SHA-256.
    is_direct: bool = False  # Whether it was named by its URL, and so is on no index.

    @property
    def hosts(self) -> set[str]:
        return {host_of(url) for url in (*self.wheels.values(), *(self.source or ())[:1])}


@dataclass
class Plan:
    """Raises ValueError while it is being made."""

    folder: Path  # That of its main file.
    python: str = ""  # The interpreter to build on. A conda environment brings its own.
    version: str = ""
    is_ready: bool = False  # Whether `python` is an environment that has its packages already.
    locked: list[Locked] = field(default_factory=list)
    wanted: Wanted = field(
        default_factory=Wanted
    )  # What is still to be resolved, and paths and repositories.
    direct: set[str] = field(default_factory=set)  # The locked names that the project itself asks for.
    indexes: list[str] = field(default_factory=list)  # That a lock names, for the card.
    channels: list[str] = field(default_factory=list)
    conda: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)

    def add_path(self, path: str, *, is_editable: bool, hashes: tuple[str, ...] = ()) -> None:
        place = os.path.normpath(self.folder / path)
        if all(each.place != place for each in self.wanted.sources):
            self.wanted.sources.append(Source(place, is_editable, hashes=list(hashes)))


def host_of(url: str) -> str:
    address = urlsplit(url)
    if address.scheme not in ("http", "https") or not address.hostname:
        raise ValueError(f"{ascii(url.rpartition('@')[2])[:100]} is not an address on the web")
    return address.netloc.rpartition("@")[2].lower()


class ProjectFiles:
    """Reads nothing beyond the project, and remembers what it was asked for."""

    def __init__(self, project: Path) -> None:
        self.project = project
        self.watched: set[str] = set()

    def exists(self, path: Path) -> bool:
        self.watched.add(str(path))
        return path.is_file()

    def read(self, path: Path) -> bytes:
        if not path.resolve().is_relative_to(self.project):
            raise ValueError(f"{path} lies outside the project")
        # An error quotes the line that it met, and a name is sent to the index.
        if (
            is_credential_name(name := path.resolve().name)
            or is_hidden_credential(name)
            or ".git" in path.resolve().parts
        ):
            raise ValueError(f"{path} is not shared")
        if not self.exists(path) or path.stat().st_size > _LARGEST:
            raise ValueError(f"{path} is not a file of at most {_LARGEST >> 20} MiB")
        return path.read_bytes()

    def text(self, path: Path) -> str:
        from charset_normalizer import from_bytes

        if (text := from_bytes(self.read(path), cp_isolation=["utf_8", "utf_16", "cp1252"]).best()) is None:
            raise ValueError(f"{path.name} is not text")
        return str(text)

    def toml(self, path: Path) -> dict[str, Any]:
        """Empty if there is none."""
        try:
            return tomllib.loads(self.text(path)) if self.exists(path) else {}
        except tomllib.TOMLDecodeError as error:
            raise ValueError(f"{path.name} is not valid TOML: {error}") from None
