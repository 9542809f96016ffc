"""What the SDK tells of a sandbox and of a checkpoint."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Self

from cellwall.client.server import Server, segment
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.sdk.outside import Package
from cellwall.sdk.waiting import wait_for
from cellwall.store.checkpoints.checkpoints import Checkpoints
from cellwall.store.home import Home


@dataclass(frozen=True)
class RootInfo:
    """Of a sandbox whose root is an OCI image."""

    digest: str
    user: str
    workdir: str
    entrypoint: list[str]  # The image's. It is not run.
    python: str  # Whose runs cells: "image", "own" for Cellwall's, or "none".
    python_version: str
    python_note: str  # Why it is not the image's.


@dataclass(frozen=True)
class SandboxInfo:
    sandbox_id: str
    state: str  # starting, idle, busy, hibernated or stopped.
    backend: str
    notebook: str | None
    image: str | None  # The digest; None while it is starting.
    memory_used: int
    weaker_limits: list[str]  # A sentence for each limit that this machine cannot enforce in full.
    profile: dict[str, Any] = field(repr=False)  # In bytes and seconds, with `env` by name only.
    node: str | None = None  # Where on a cluster it runs, while it is awake.
    steps_kept: int = 0  # How many steps it keeps for `undo`.
    network: list[str] = field(default_factory=list)  # The destinations that are open.
    packages: list[Package] = field(default_factory=list)  # Those that were installed since sealing.
    metadata: dict[str, str] = field(default_factory=dict)
    ends_in: float | None = field(default=None, compare=False)  # Seconds until its lifetime is over.
    project: str | None = None  # The host folder at which the paths of its changes start.
    root: RootInfo | None = None

    @classmethod
    def _from(cls, info: Mapping[str, Any]) -> Self:
        info = {name: value for name, value in info.items() if value is not None}
        return cls(
            sandbox_id=info["id"],
            state=info["state"],
            backend=info["backend"],
            notebook=info.get("notebook"),
            image=info.get("image"),
            memory_used=info["memory_used"],
            weaker_limits=info.get("weaker_limits", []),
            profile=info.get("profile", {}),
            node=info.get("node"),
            steps_kept=info.get("steps_kept", 0),
            network=info.get("network", []),
            packages=[Package(**each) for each in info.get("packages", ())],
            metadata=info.get("metadata", {}),
            ends_in=info.get("ends_in"),
            project=info.get("project"),
            root=RootInfo(**info["root"]) if "root" in info else None,
        )


@dataclass(frozen=True)
class Checkpoint:
    id: str
    name: str
    created: datetime
    size: int
    _owner: str = field(repr=False, compare=False)
    _home: Home | Server = field(repr=False, compare=False)

    @classmethod
    def _from(cls, summary: Mapping[str, Any], home: Home | Server) -> Self:
        created = datetime.fromtimestamp(summary["created"], UTC)
        return cls(summary["id"], summary["name"], created, summary["size"], summary.get("owner", ""), home)

    def delete(self) -> None:
        """Free its storage. Sandboxes that were started from it go on."""
        if isinstance(self._home, Server):
            try:
                wait_for(self._home.json("DELETE", f"/checkpoints/{segment(self.id)}"))
            except SandboxError as error:
                if error.code != ErrorCode.CHECKPOINT_NOT_FOUND:
                    raise
            return
        store = Checkpoints(self._home)
        for manifest in store.scan()[0]:
            if manifest.id == self.id:
                store.delete(manifest)
