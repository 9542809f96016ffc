"""One supervisor's connection to the broker: one sandbox, from its reservation to its end."""

import logging
import os
import socket
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import ray

from cellwall.backends.protocol import ClusterError, Ending, Launch
from cellwall.backends.ray.listing import Listing
from cellwall.backends.ray.node import needed_features
from cellwall.backends.ray.placement import Demand, Placement
from cellwall.backends.ray.remote import NodeLost, Remote
from cellwall.backends.ray.shipping import Shipper
from cellwall.limits import Allowance
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.store.home import Home
from cellwall.store.images import open_image
from cellwall.store.root_cleanup import parts_of
from cellwall.store.templates import Origin

_log = logging.getLogger(__name__)
_ATTEMPTS = 3
_END_PATIENCE = 20
_READ = 1 << 20


@dataclass
class Reservation:
    remote: Remote
    tenants: int = 1


@dataclass
class Driver:
    """What all sessions share."""

    home: Home
    placement: Placement
    shipper: Shipper
    reservations: dict[Path, Reservation] = field(default_factory=dict)  # By the supervisor's folder.
    lock: threading.Lock = field(default_factory=threading.Lock)

    def new_session(self, stream: socket.socket | None, tell: Callable[[Any], None]) -> "Session":
        return Session(self, stream, tell)


def _launch_from(fields: dict[str, Any]) -> Launch:
    paths: dict[str, Any] = {
        key: fields[key] and Path(fields[key]) for key in ("snapshot", "folder", "inputs", "template")
    }
    parts: dict[str, Any] = {
        "origin": Origin(**fields["origin"]),
        "allowance": Allowance(**fields["allowance"]),
    }
    return Launch(**fields | paths | parts)


class Session:
    def __init__(self, driver: Driver, stream: socket.socket | None, tell: Callable[[Any], None]) -> None:
        self._driver = driver
        self._stream = stream
        self._tell = tell
        self._name = os.urandom(8).hex()
        self._reservation: Reservation | None = None
        self._mirrored: dict[str, Listing] = {}
        self._is_lost = False
        self._given_up = threading.Event()
        self._holding = threading.Lock()
        self._mirroring = threading.Lock()

    def nodes(self) -> list[dict[str, Any]]:
        return [asdict(each) | {"features": None} for each in self._driver.placement.nodes(afresh=True)]

    def start(self, launch: dict[str, Any], demand: dict[str, Any], node: str | None) -> dict[str, Any]:
        self._launch = _launch_from(launch)
        mounts = {f"mounts/{key}": Path(source) for key, source in self._launch.mounts.items() if source}
        self._live = {"inputs": self._launch.inputs, **mounts}
        for _ in range(_ATTEMPTS - 1):
            try:
                return self._start(Demand(**demand), node)
            except NodeLost:
                self._leave()
                if self._given_up.is_set():
                    raise
        return self._start(Demand(**demand), node)

    def _start(self, demand: Demand, only: str | None) -> dict[str, Any]:
        launch, shipper = self._launch, self._driver.shipper
        self._remote = remote = self._reserve(demand, only)
        try:
            shipper.send_stored(remote, f"runtimes/{launch.origin.runtime}")
            shipper.send_stored(remote, f"images/{launch.origin.image}")
            if oci := open_image(self._driver.home, launch.origin.image).oci:
                sealed, root = parts_of(oci)
                shipper.send_stored(remote, f"images/{sealed}")
                shipper.send_stored(remote, f"roots/{root}")
                remote.call("make_disk", launch.origin.image)
            if launch.snapshot is not None:
                shipper.send_snapshot(remote, self._name, launch)
            self._mirrored = {}
            self._mirror(self._live.values())
        except OSError as error:
            message = f"The sandbox's files could not be sent to the node {remote.node}: {error}."
            raise SandboxError(ErrorCode.BACKEND_UNAVAILABLE, message) from error
        with self._holding:
            self._refuse_if_given_up()
            enforcement = remote.call("start", self._name, launch)
        for pump in (self._pump_out, self._pump_in):
            threading.Thread(target=self._pump, args=[pump], daemon=True).start()
        self._driver.placement.warm_soon(remote.node_id)
        return {"node": remote.node, **asdict(enforcement)}

    def _refuse_if_given_up(self) -> None:
        if self._given_up.is_set():
            raise ClusterError(ErrorCode.SANDBOX_DIED, "The sandbox was shut down as it started.")

    def _reserve(self, demand: Demand, only: str | None) -> Remote:
        """A sandbox that is to replace a running one shares its reservation."""
        driver, launch = self._driver, self._launch
        needed = None if launch.snapshot is None else needed_features(launch.snapshot)
        with self._holding:
            self._refuse_if_given_up()
            with driver.lock:
                held = driver.reservations.get(launch.folder)
                if held and needed is not None and driver.placement.suits(held.remote.node_id, needed):
                    held.tenants += 1
                    self._reservation = held
                    return held.remote
            is_template = launch.snapshot is None or launch.snapshot.parent == driver.home.templates
            remote = driver.placement.reserve(
                demand, needed, self._given_up, is_template=is_template, only=only
            )
            with driver.lock:
                self._reservation = driver.reservations[launch.folder] = Reservation(remote)
            return remote

    def _pump(self, pump: Callable[[socket.socket], None]) -> None:
        assert self._stream is not None
        try:
            with self._noticing_loss():
                pump(self._stream)
        except SandboxError as error:
            if not self._given_up.is_set():
                _log.warning("%s", error, exc_info=True)
        except OSError:
            pass
        finally:
            self._end_stream()

    def _end_stream(self) -> None:
        if self._stream is not None:
            with suppress(OSError):
                self._stream.shutdown(socket.SHUT_RDWR)

    def _pump_in(self, stream: socket.socket) -> None:
        while data := stream.recv(_READ):
            self._remote.call("write", self._name, data)

    def _pump_out(self, stream: socket.socket) -> None:
        while True:
            with self._remote.translated():
                for each in self._remote.begin("read", self._name):
                    if isinstance(item := ray.get(each), int):
                        self._tell({"memory": item})
                    elif item:
                        stream.sendall(item)
                    else:
                        return

    def _mirror(self, folders: Collection[Path]) -> None:
        with self._mirroring:
            for tree, root in self._live.items():
                if root in folders:
                    # After a failure the node's copy is unknown, and the next call sends the whole listing.
                    before = self._mirrored.pop(tree, None)
                    self._mirrored[tree] = self._driver.shipper.mirror(
                        self._remote, f"{self._name}/{tree}", root, before
                    )

    @contextmanager
    def _noticing_loss(self) -> Iterator[None]:
        """The end of the stream is how a supervisor learns that its sandbox is gone."""
        try:
            yield
        except NodeLost:
            self._is_lost = True
            self._end_stream()
            raise

    def mirror(self, folders: list[str]) -> None:
        with self._noticing_loss():
            self._mirror([Path(each) for each in folders])

    def snapshot(self, folder: str, pools: list[str]) -> None:
        with self._noticing_loss():
            self._driver.shipper.fetch_snapshot(
                self._remote, self._name, Path(folder), list(map(Path, pools))
            )

    def destroy(self) -> dict[str, Any]:
        """May be called again, and while another call is under way."""
        self._given_up.set()
        self._end_stream()
        return asdict(self._leave())

    def _leave(self) -> Ending:
        with self._holding:
            held, self._reservation = self._reservation, None
        if held is None:
            return Ending(False, "")
        driver, remote = self._driver, held.remote
        ending = Ending(False, "", f"The sandbox was lost with its node, {remote.node}")
        if not self._is_lost:
            with suppress(SandboxError):
                ending = remote.call("destroy", self._name, timeout=_END_PATIENCE)
        with driver.lock:
            held.tenants -= 1
            is_last = not held.tenants
            if (is_last or ending.cause) and driver.reservations.get(self._launch.folder) is held:
                del driver.reservations[self._launch.folder]
        if is_last:
            if not ending.cause:
                with suppress(SandboxError):
                    remote.call("move_out", timeout=_END_PATIENCE)
            ray.kill(remote.actor)
        return ending
