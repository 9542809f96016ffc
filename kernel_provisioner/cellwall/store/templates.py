"""Templates: snapshots of an image with ipykernel up and the preloaded modules imported."""

import os
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from cellwall.store.disk import read_record
from cellwall.store.home import Home
from cellwall.store.images import key_of
from cellwall.store.shared import borrow, for_user, store_of

FORMAT = 1
RECORD = "template.json"
ROOT, ROOTS_DISK = "root", "disk"  # In `Origin.machine`: an OCI root's digest, and how much may be written.


@dataclass(frozen=True)
class Origin:
    """What a sandbox was booted from. Every snapshot of it needs the same to be restored."""

    backend: str
    runtime: str
    image: str
    preload: list[str]
    env: dict[str, str]
    cpus: int
    machine: dict[str, str | int] = field(default_factory=dict)  # The backend's own, and the root's.

    @property
    def root(self) -> str | None:
        return str(self.machine[ROOT]) if ROOT in self.machine else None


@dataclass(frozen=True)
class Template:
    origin: Origin
    folder: Path
    kernel_info: dict[str, Any]
    debug_info: dict[str, Any]
    identity: str  # Tells this build from a later one in the same folder.


def processor() -> str:
    """A snapshot needs the CPU features that it was made with, and a home folder can change machines."""
    with open("/proc/cpuinfo") as lines:
        return next((line for line in lines if line.startswith(("flags", "Features"))), "")


def template_folder(home: Home, origin: Origin) -> Path:
    return home.templates / key_of(FORMAT, asdict(origin), processor())


def open_template(folder: Path) -> Template | None:
    with suppress(OSError, ValueError, KeyError):
        record = read_record(folder / RECORD, FORMAT)
        return Template(
            Origin(**record["origin"]),
            folder,
            record["kernel_info"],
            record["debug_info"],
            record["identity"],
        )
    return None


def find_template(home: Home, origin: Origin) -> Template | None:
    folder = template_folder(home, origin)
    if not folder.exists() and (store := store_of(home)):
        borrow(home, for_user(store.templates / folder.name, os.getuid()), folder)
    if template := open_template(folder):
        os.utime(template.folder)  # Clean-up goes by the time of last use.
    return template
