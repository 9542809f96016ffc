"""Settings that have been checked, as plain values. `profile.py` and `policy.py` check them."""

import sys
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from cellwall.model.rules import Rule

PROJECTS_OWN, IMAGES_OWN, NO_PYTHON = "project", "image", "none"  # As the setting `python`.


@dataclass
class Limits:
    """The settings that a grant can raise while a kernel runs. Whoever holds this object sees that."""

    memory: int
    disk: int
    processes: int
    open_files: int
    files: int
    cell_timeout: float | None
    output_limit: int
    artifact_limit: int
    network_limit: int

    def change_to(self, other: "Limits") -> None:
        for each in fields(self):
            setattr(self, each.name, getattr(other, each.name))


@dataclass(frozen=True)
class FixedProfile:
    """All the others."""

    backend: Literal["gvisor", "microvm", "ray"]
    accel: Literal["kvm", "tcg"]
    cluster: str | None
    queue_timeout: float
    image: str | None
    dockerfile: dict[str, Any] | None
    user: str | None
    python: str
    tools: list[str]
    preload: list[str] | None
    env: dict[str, str] = field(repr=False)
    cpus: float
    idle_timeout: float | None
    idle_action: Literal["hibernate", "shutdown"]
    max_lifetime: float | None
    share: Literal["folder", "project", "none"] | list[str]
    project: str | None
    writable: list[str]
    ask: bool
    mounts: dict[str, str]
    outputs: Literal["folder", "in_place", "none"]
    scripts: Literal["ask", "frame", "block"]
    wheelhouse: str | None
    packages: list[str]
    network: list[str]
    secrets: dict[str, dict[str, Any]] = field(repr=False)
    steps: int | None
    reuse: bool
    pool: int | None

    @property
    def interpreter(self) -> str:
        """The one that is sealed. Jupyter's own stands in until the project is known, and beside an image."""
        return self.python if self.python.startswith("/") else sys.executable

    @property
    def root(self) -> str | dict[str, Any] | None:
        """What names its OCI image, if it has one."""
        return self.image or self.dockerfile


@dataclass(frozen=True)
class FixedPolicy:
    max_sandboxes: int
    storage_quota: int
    retention: float | None
    audit_quota: int
    ceilings: dict[str, Any]
    forbid: list[str]
    allow: list[str]
    rules: list[Rule]
    shared_store: str | None
    audit_syslog: str | None
    remote_settings: list[str]
    remote_grants: list[str]
    images: dict[str, str]
    max_image_size: int
    max_image_files: int
    doubts: list[str]
