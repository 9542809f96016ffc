"""What sealing has recorded in the image about the environment that it was made from."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass

from cellwall_guest.protocol import paths

RECORD = f"{paths.PROGRAM}/environment.json"
# What to install when a later release of one of these does not work.
KNOWN_TO_WORK = {"ipykernel": "ipykernel==7.4.*", "ipython": "ipython==9.19.*"}


@dataclass(frozen=True)
class SealedEnvironment:
    how_to_add: str  # A package to it, on the host. Half a sentence, with PACKAGE in the place of a name.
    old_paths: dict[str, str]  # Paths of the host's that programs have built in, and where they are now.


def sealed_environment() -> SealedEnvironment:
    with open(RECORD, "rb") as file:
        return SealedEnvironment(**json.load(file))


def how_to_add(package: str) -> str:
    return package.join(sealed_environment().how_to_add.rsplit("PACKAGE", 1))


def install_advice(package: str = "PACKAGE") -> str:
    how = how_to_add(package)
    return f"{how[0].upper()}{how[1:]} and restart the kernel"


def link_old_paths() -> None:
    """Let a conda environment from /tmp be found there too: its libraries name their data by full paths."""
    for old, new in sealed_environment().old_paths.items():
        os.makedirs(os.path.dirname(old), exist_ok=True)
        with suppress(FileExistsError):
            os.symlink(new, old)
