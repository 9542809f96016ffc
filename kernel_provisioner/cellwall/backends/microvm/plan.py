"""What a supervisor tells the host processes of one microVM, and where a snapshot keeps its parts."""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from cellwall_guest import linux

SCRATCH = "scratch"  # In the instance's folder.
SAVED_RAM, SAVED_SCRATCH, SAVED_DEVICES, SAVED_RECORD = (
    "pages.img",
    "scratch.img",
    "devices.img",
    "machine.json",
)
SAVED_FORMAT = 1


@dataclass(frozen=True)
class Plan:
    parent: int
    cgroups: list[str]
    affinity: list[int]
    programs: str
    accel: str
    memory: int
    cpus: int
    root_disk: str
    disk: int
    snapshot: str | None
    command: list[str]
    env: dict[str, str]
    shared: dict[str, str | None]  # The file server's folders, and the host's behind them.

    def write(self, folder: Path) -> None:
        (folder / "plan").write_text(json.dumps(asdict(self)))

    @classmethod
    def follow(cls) -> Self:
        """Read the one in the working directory, and put this process under its limits."""
        plan = cls(**json.loads(Path("plan").read_text()))
        for members in plan.cgroups:
            linux.write_setting(members, "0")
        if plan.affinity:
            os.sched_setaffinity(0, plan.affinity)
        return plan
