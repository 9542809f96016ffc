"""Unpacked wheels and tools, one folder each, and the sets of them that sandboxes are shown."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from cellwall.store.disk import read_record, remove_tree, write_record
from cellwall.store.home import Home
from cellwall.store.images import key_of

FORMAT = 2  # It added `origin`, and the folders of `paths.FOR_PREFIX` and `paths.FOR_ROOT`.
FILES = "files"
_RECORD = "package.json"
INDEX, GUEST, TOOL = "index", "guest", "tool"


@dataclass(frozen=True)
class Package:
    key: str  # Its folder's name.
    name: str
    version: str
    wheel: str  # The file's name.
    sha256: str
    size: int  # Unpacked.
    python: str  # The release that it was chosen and compiled for, such as 3.11.
    needs: list[str]  # The names of all that it may depend on.
    origin: str = INDEX  # Or a guest made it, from a path, a URL or a repository; or it is a host's program.

    def summary(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("name", "version", "wheel", "sha256", "size")}


def write_package(folder: Path, package: Package) -> None:
    write_record(folder / _RECORD, FORMAT, asdict(package))


def open_package(home: Home, key: str) -> Package | None:
    with suppress(OSError, ValueError, TypeError):
        return Package(**read_record(home.packages / key / _RECORD, FORMAT))
    return None


def digest_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def files_of(home: Home, key: str) -> Path:
    return home.packages / key / FILES


def stored_packages(home: Home) -> Iterator[Package]:
    return filter(None, (open_package(home, each) for each in os.listdir(home.packages)))


def note_use(home: Home, keys: Iterable[str]) -> None:
    """Clean-up goes by this time."""
    for key in keys:
        with suppress(OSError):
            os.utime(home.packages / key)


def set_name(keys: Iterable[str]) -> str:
    return key_of(list(keys))[:16]


def link_set(home: Home, keys: list[str], sets: Path) -> None:
    """Merge these into one folder of links, as an installer would. Of two files, the later stays."""
    if (target := sets / set_name(keys)).exists():
        return
    remove_tree(partial := sets.with_name(f"partial-{target.name}"))
    partial.mkdir(0o755)
    for key in reversed(keys):
        _link_into(files_of(home, key), partial)
    partial.rename(target)


def _link_into(source: Path, target: Path) -> None:
    for entry in os.scandir(source):
        with suppress(FileExistsError, NotADirectoryError):
            if entry.is_symlink():  # Only a tool has any.
                os.symlink(os.readlink(entry.path), target / entry.name)
            elif not entry.is_dir():
                os.link(entry.path, target / entry.name)
            elif not (target / entry.name).is_symlink():
                (target / entry.name).mkdir(0o755, exist_ok=True)
                _link_into(Path(entry.path), target / entry.name)
