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
    install_command: str  # For the host's shell, short of the packages' names.
    old_paths: dict[str, str]  # Paths of the host's that programs have built in, and where they are now.


def sealed_environment() -> SealedEnvironment:
    with open(RECORD, "rb") as file:
        return SealedEnvironment(**json.load(file))


def install_advice(package: str = "PACKAGE") -> str:
    return f"Run `{sealed_environment().install_command} {package}` on the host and restart the kernel"


def link_old_paths() -> None:
    """Let a conda environment from /tmp be found there too: its libraries name their data by full paths."""
    for old, new in sealed_environment().old_paths.items():
        os.makedirs(os.path.dirname(old), exist_ok=True)
        with suppress(FileExistsError):
            os.symlink(new, old)
