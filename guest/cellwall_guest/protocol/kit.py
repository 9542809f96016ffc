"""What the host tells a guest about the image that is its root. It is in the kit, at `paths.PROGRAM`."""

import json
from dataclasses import dataclass

from cellwall_guest.protocol import paths
from cellwall_guest.protocol.shapes import checked
from cellwall_guest.protocol.users import User

RECORD = f"{paths.PROGRAM}/kit.json"
SUPPLIED = f"{paths.PROGRAM}/supplied"  # ipykernel, for the image's own Python.
SEALED = f"{paths.PROGRAM}/sealed"  # The host's environment, which runs the agent.
IMAGE = "/image"  # Where the agent finds the image's files.


@dataclass(frozen=True)
class Kit:
    user: User
    env: dict[str, str]
    interpreter: list[str] | None  # The command that starts Python for cells.
    why_none: str  # What a cell is told if there is none.
    site: str | None  # Where that Python's packages are, if it is the image's own.
    prefix: str | None
    shell: list[str] | None  # Cellwall's own, for an image that has none.


def read_kit() -> Kit:
    with open(RECORD, "rb") as file:
        kit: Kit = checked(json.load(file), Kit)
    return kit
