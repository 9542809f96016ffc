"""The supervisor's side: a sandbox on a node, behind a local socket that carries its stream."""

import asyncio
import socket
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from cellwall.backends.gvisor.backend import GvisorBackend
from cellwall.backends.protocol import ClusterError, Ending, Enforcement, Launch
from cellwall.backends.ray.contact import Contact
from cellwall.backends.ray.listing import Listing, list_tree
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.progress import Progress
from cellwall.model.settings import Settings
from cellwall.store.home import Home
from cellwall.store.templates import Origin
from cellwall_guest.protocol.frames import WINDOW

# A mount with more entries would slow every cell, so it is brought up to date only at a start or a wake.
MOST_WATCHED = 20_000
_QUICK = 200


class RayBackend:
    """Nodes run the caller's own runsc, which travels like an image.

    `node` is for `doctor`: the id of a node to use, however full it is.
    """

    title = "gVisor, on a Ray cluster"
    caveat: str | None = None
    slowness = 1

    def __init__(self, settings: Settings, home: Home, node: str | None = None) -> None:
        if find_spec("ray") is None:
            raise SandboxError(
                ErrorCode.BACKEND_UNAVAILABLE, "The ray backend needs Ray: pip install 'cellwall[ray]'."
            )
        self.machine: dict[str, str | int] = {}
        self._home, profile = home, settings.profile
        self._address = str(profile.cluster)
        self._demand = {"cpus": profile.cpus, "memory": settings.limits.memory, "wait": profile.queue_timeout}
        self._node = node
        self._local = GvisorBackend(home)

    def runtime(self) -> str:
        return self._local.runtime()

    def prepare(self, origin: Origin, progress: Progress) -> None:
        progress("Connecting to the cluster, and sending the image to a node", 0, 0)

    def objection(self, origin: Origin) -> str | None:
        return self._local.objection(origin)

    def start(self, launch: Launch) -> "RayInstance":
        order = {"launch": asdict(launch), "demand": self._demand, "node": self._node}
        return RayInstance(self._home, self._address, launch, order)

    def explain(self, log: str) -> str:
        return self._local.explain(log)


class RayInstance:
    kernel_channel: tuple[socket.socket, socket.socket] | None = None
    window = WINDOW
    files = None

    def __init__(self, home: Home, address: str, launch: Launch, order: dict[str, Any]) -> None:
        self.node = ""
        self.enforcement = Enforcement("", [], False)
        self._order = order
        self._watched = [launch.inputs, *(Path(each) for each in launch.mounts.values() if each)]
        self._mirrored: dict[Path, Listing] = {}
        self._inputs = launch.inputs
        # The far end stays open here until the start is over, so that a failure is told by `arrive`.
        self._stream, self._far_end = socket.socketpair()
        self._stream.setblocking(False)
        self.reader = self.writer = self._stream.fileno()
        self._contact = Contact(home, address, [self._far_end.fileno()])

    async def arrive(self) -> None:
        placed = await self._contact.call("start", **self._order)
        # The node is the watchdog, where one is needed.
        self.node, self.enforcement = (
            placed["node"],
            Enforcement(placed["mechanism"], placed["weaker"], False),
        )
        self._far_end.close()

    def _look(self) -> dict[Path, Listing]:
        found = {
            each: list_tree(each, None if each == self._inputs else MOST_WATCHED) for each in self._watched
        }
        return {folder: listing for folder, listing in found.items() if listing is not None}

    async def mirror(self) -> None:
        is_quick = self._mirrored and sum(map(len, self._mirrored.values())) < _QUICK
        present = self._look() if is_quick else await asyncio.to_thread(self._look)
        self._watched = list(present)
        if changed := [folder for folder in present if present[folder] != self._mirrored.get(folder)]:
            # A lost node also ends the stream, and that is how the user hears of it.
            with suppress(ClusterError):
                await self._contact.call("mirror", folders=changed)
            self._mirrored = present

    def pace(self, *, idle: bool) -> None:
        """The node is not told, so its sandboxes never doze."""

    async def snapshot(self, folder: Path, pools: Sequence[Path]) -> None:
        try:
            await self._contact.call("snapshot", folder=folder, pools=list(pools))
        except ClusterError:
            raise SandboxError(ErrorCode.CHECKPOINT_FAILED, f"the node {self.node} was lost") from None

    def memory_used(self) -> int:
        return self._contact.memory_used

    def over_memory_limit(self) -> bool:
        """The node ends such a sandbox, and `destroy` then says why."""
        return False

    async def destroy(self) -> Ending:
        try:
            return Ending(**await self._contact.call("destroy"))
        except SandboxError:
            return Ending(False, "", "The connection to the Ray cluster was lost, and the sandbox with it")
        finally:
            await self._contact.close()
            self._stream.close()
            self._far_end.close()
