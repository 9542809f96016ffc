"""Where a Python environment lies, and whether Cellwall can use it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cellwall.sealing.conda import is_conda

OLDEST_PYTHON = [3, 11]
OLDEST_RELEASE = ".".join(map(str, OLDEST_PYTHON))
SYSTEM_PREFIXES = ("/", "/usr", "/usr/local")
IPYKERNEL = "ipykernel>=6.29,<8"
_OLDEST_IPYKERNEL, _TOO_NEW_IPYKERNEL = [6, 29], [8]


@dataclass(frozen=True)
class Environment:
    version: list[int]
    executable: str
    prefix: str
    base_prefix: str
    stdlib: str
    path: list[str]
    user_base: str | None
    editable: list[str]
    packages: dict[str, str]
    lacking: list[str]  # Modules that the guest needs, and that a build of Python can be without.
    time_zones: list[str]  # The folders that `zoneinfo` was built to search.
    is_brought: bool = False  # By a project, so that it is hostile.

    @property
    def site(self) -> str:
        """Where installers put packages, beneath the prefix."""
        return f"lib/{Path(self.stdlib).name}/site-packages"

    @property
    def conda_prefix(self) -> str | None:
        """The conda environment whose packages it has: its own, or one that it inherits them from."""
        inherits = f"{self.stdlib}/site-packages" in self.path
        return next(filter(is_conda, [self.prefix, self.base_prefix] if inherits else [self.prefix]), None)


def why_too_old(version: Sequence[int]) -> str | None:
    if list(version) >= OLDEST_PYTHON:
        return None
    return f"Python {'.'.join(map(str, version))}; Cellwall needs {OLDEST_RELEASE} or later"


def is_usable_ipykernel(release: str | None) -> bool:
    return _OLDEST_IPYKERNEL <= [int(each) for each in re.findall(r"\d+", release or "")] < _TOO_NEW_IPYKERNEL
