"""The Ray driver for all of a user's sandboxes on one cluster.

Importing Ray and connecting take a second and a hundred megabytes, which no supervisor could afford. The
first that needs a broker starts it, with the cluster's address, the socket's path and its descriptor. It
ends a while after the last has gone. It owns the actors, so Ray ends them if it dies.
"""

import json
import logging
import os
import resource
import select
import socket
import sys
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cellwall.backends.protocol import ClusterError
from cellwall.backends.ray import wire
from cellwall.backends.ray.contact import lock_of
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.store.disk import locked
from cellwall.store.home import Home

if TYPE_CHECKING:
    from cellwall.backends.ray.session import Driver, Session

_log = logging.getLogger(__name__)
_LINGER = 60
_KNOCK_PATIENCE = 10
_CONNECT_PATIENCE = 45
_CALLS = ("nodes", "start", "mirror", "snapshot", "destroy")


def _unreachable(address: str, why: object) -> ClusterError:
    message = f"The Ray cluster at {address} cannot be reached: {str(why).strip().rstrip('.')}."
    return wire.Unreachable(ErrorCode.BACKEND_UNAVAILABLE, message)


def _knock(address: str) -> None:
    """Ray itself would go on trying for minutes."""
    host, _, port = address.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), _KNOCK_PATIENCE).close()
    except OSError as error:
        raise _unreachable(address, error.strerror or error) from None


def _connect(address: str) -> "Driver":
    _knock(address)
    try:
        import ray

        from cellwall.backends.ray.placement import Placement
        from cellwall.backends.ray.session import Driver
        from cellwall.backends.ray.shipping import Shipper

        ray.init(address, log_to_driver=False, logging_level=logging.WARNING)
        home = Home.current()
        return Driver(home, Placement(address), Shipper(home))
    except Exception as error:
        _log.exception("Ray did not connect")
        raise _unreachable(address, str(error)[:600]) from None


class Broker:
    def __init__(self, address: str, path: Path, listener: socket.socket) -> None:
        self._address = address
        self._path = path
        self._listener = listener
        self._driver: Future[Driver] = Future()
        self._connections: list[threading.Thread] = []
        self._is_retired = False

    def run(self) -> None:
        threading.Thread(target=self._accept, daemon=True).start()
        late = threading.Timer(_CONNECT_PATIENCE, self._fail, [_unreachable(self._address, self._silence())])
        late.start()
        try:
            driver = _connect(self._address)
            late.cancel()
            self._driver.set_result(driver)
        except ClusterError as error:
            late.cancel()
            self._fail(error)
        threading.Event().wait()

    def _silence(self) -> str:
        return (
            f"Ray did not connect within {_CONNECT_PATIENCE} s. This machine must be one of its nodes "
            f"(ray start --address={self._address} --num-cpus=0), and have its token"
        )

    def _fail(self, error: ClusterError) -> None:
        self._retire()
        if not self._driver.done():
            self._driver.set_exception(error)

    def _retire(self) -> None:
        """Serve those who have connected, and leave later ones to a new broker."""
        with suppress(OSError), locked(lock_of(self._path)):
            if not self._is_retired:
                self._path.unlink(missing_ok=True)
            self._is_retired = True
        self._is_retired = True

    def _accept(self) -> None:
        poll, needed = select.poll(), time.monotonic()
        poll.register(self._listener, select.POLLIN)
        while True:
            was_retired = self._is_retired
            if poll.poll(1000):
                with suppress(OSError):
                    thread = threading.Thread(
                        target=self._serve, args=[self._listener.accept()[0]], daemon=True
                    )
                    thread.start()
                    self._connections.append(thread)
                needed = time.monotonic()
                continue
            self._connections = [each for each in self._connections if each.is_alive()]
            if self._connections:
                needed = time.monotonic()
            elif was_retired:
                # Ray's own shutdown waits for a cluster that may be gone.
                os._exit(0)
            elif time.monotonic() - needed > _LINGER:
                self._retire()

    def _serve(self, connection: socket.socket) -> None:
        sending = threading.Lock()

        def tell(fields: dict[str, Any]) -> None:
            with sending, suppress(OSError):
                connection.sendall(wire.line_of(fields))

        with connection, suppress(OSError):
            version, descriptors, _, _ = socket.recv_fds(connection, 1, 1)
            stream = socket.socket(fileno=descriptors[0]) if descriptors else None
            if version != bytes([wire.VERSION]):
                return
            failure = self._driver.exception()
            session = None if failure else self._driver.result().new_session(stream, tell)

            def answer(request: dict[str, Any]) -> None:
                try:
                    tell({"id": request["id"], "result": self._perform(session, request)})
                except SandboxError as error:
                    tell({"id": request["id"], "error": wire.error_fields(error)})

            try:
                for line in connection.makefile("rb"):
                    threading.Thread(target=answer, args=[json.loads(line)], daemon=True).start()
            finally:
                if session is not None:
                    session.destroy()

    def _perform(self, session: "Session | None", request: dict[str, Any]) -> Any:
        try:
            self._driver.result()
            if (call := request["call"]) not in _CALLS:
                raise ValueError(f"there is no call {call!r}")
            if call in ("nodes", "start"):
                _knock(self._address)
            return getattr(session, call)(**request["arguments"])
        except wire.Unreachable:
            self._retire()
            raise
        except SandboxError:
            raise
        except Exception as error:
            _log.exception("The call %s failed", request["call"])
            message = f"Cellwall's connection to Ray failed: {error!r}."
            raise SandboxError(ErrorCode.BACKEND_UNAVAILABLE, message) from error


def main() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s")
    # Each sandbox takes a few descriptors.
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    address, path, listener = sys.argv[1:]
    Broker(address, Path(path), socket.socket(fileno=int(listener))).run()


if __name__ == "__main__":
    main()
