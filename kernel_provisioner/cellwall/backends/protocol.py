"""What a backend must do: start from an image or a snapshot, give a stream, snapshot, report, destroy."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from socket import socket
from typing import Protocol, runtime_checkable

from cellwall.limits import Allowance
from cellwall.model.errors import SandboxError
from cellwall.model.progress import Progress
from cellwall.store.templates import Origin
from cellwall.workspace.inbound.fuse import Fuse


@dataclass(frozen=True)
class Launch:
    origin: Origin
    snapshot: Path | None  # None boots the image.
    folder: Path  # The supervisor's own, for the backend's files.
    inputs: Path
    mounts: Mapping[str, str | None]  # Name to host folder; None for an empty one.
    allowance: Allowance
    disk: int  # For a backend that makes a clone's disk on the host.
    # For a checkpoint that is sent to another machine: whose pages it has, and its template's folder.
    pool: str | None = None
    template: Path | None = None
    files: Path | None = None  # The checkpoint's, with what the guest had open.


@dataclass(frozen=True)
class Ending:
    out_of_memory: bool
    log: str  # The last words of the runtime or the guest: hostile text.
    cause: str | None = None  # What took it away from outside, as the first half of a sentence.


@dataclass(frozen=True)
class Enforcement:
    mechanism: str
    weaker: list[str]
    needs_watchdog: bool


class Instance(Protocol):
    """One running sandbox. Its stream ends when it does."""

    reader: int
    writer: int
    # The host's and the kernel's ends of a socket pair, if the kernel has a channel that bypasses the agent.
    kernel_channel: tuple[socket, socket] | None
    window: int  # How many bytes of a lane the guest may send ahead.
    enforcement: Enforcement

    @property
    def files(self) -> Fuse | None:
        """What serves it the tree, once it has greeted. None where nothing can."""

    def pace(self, *, idle: bool) -> None:
        """Told every second whether no request is open, and at once when work is on its way."""

    async def snapshot(self, folder: Path, pools: Sequence[Path]) -> None:
        """Write the whole sandbox into `folder` and let it go on. Raises `SandboxError`.

        Pages that are in `pools`, the owner's first, need not be fetched from another machine.
        """

    def memory_used(self) -> int: ...

    def over_memory_limit(self) -> bool:
        """Asked every second, and more often when `enforcement.needs_watchdog`."""

    async def destroy(self) -> Ending:
        """End it, if it has not ended, and leave nothing behind. Called once."""


class ClusterError(SandboxError):
    """The cluster is full or out of reach, which says nothing against the snapshot that was to start."""


@runtime_checkable
class Distant(Protocol):
    """What an instance on another machine does besides."""

    node: str

    async def arrive(self) -> None:
        """Wait until it runs. Called once, before the stream is used. Raises `SandboxError`."""

    async def mirror(self) -> None:
        """Bring that machine's copies of the inputs and mounts up to date. Raises `SandboxError`."""


@runtime_checkable
class Elastic(Protocol):
    """What an instance does besides, if its memory can change while it runs."""

    def set_memory(self, memory: int) -> None:
        """Raises OSError."""


class Backend(Protocol):
    title: str
    caveat: str | None  # Why it must not be trusted with hostile code, if that is so.
    slowness: int  # By how much a guest's time to answer, or to obey an interrupt, is stretched.
    machine: dict[str, str | int]  # What else of the profile its snapshots are bound to.

    def runtime(self) -> str:
        """The digest of the runtime that new sandboxes use. Raises `SandboxError` if there is none."""

    def prepare(self, origin: Origin, progress: Progress) -> None:
        """Do the slow work that booting this image needs. It runs in a process of its own."""

    def objection(self, origin: Origin) -> str | None:
        """Why a snapshot from this origin cannot be restored here, as half a sentence."""

    def start(self, launch: Launch) -> Instance: ...

    def explain(self, log: str) -> str:
        """Why a sandbox with this log failed to start, and how to mend it."""


@runtime_checkable
class Eager(Protocol):
    """What a backend does besides, if it can set a sandbox up while its memory is being put together."""

    def start_ahead(self, launch: Launch) -> tuple[Instance, Callable[[], None]]:
        """It reads the snapshot's largest file only after the function has been called."""
