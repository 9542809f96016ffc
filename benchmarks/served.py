"""Restarts and cells through a real Jupyter server's API."""

import json
import secrets
import socket
import statistics
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import websocket
from jupyter_client.session import Session

from driver import SANDBOX, STOCK, Row, alternate, settle, timed

_REFILL_WAIT = 1.2
_PATIENCE = 60
_CELLS = 25


class _Server:
    def __init__(self, port: int, token: str) -> None:
        self._address = f"127.0.0.1:{port}/api"
        self._headers = {"Authorization": f"token {token}"}

    def post(self, path: str, body: dict[str, str]) -> Any:
        request = urllib.request.Request(
            f"http://{self._address}/{path}", json.dumps(body).encode(), self._headers
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
            return json.load(answer)

    def _connected(self, kernel: str) -> "closing[websocket.WebSocket]":
        url = f"ws://{self._address}/kernels/{kernel}/channels"
        return closing(websocket.create_connection(url, _PATIENCE, header=self._headers))

    def restart_to_result(self, kernel: str) -> float:
        """As Lab does, it connects again once the restart is answered."""
        time.sleep(_REFILL_WAIT)
        settle()
        began = time.perf_counter()
        self.post(f"kernels/{kernel}/restart", {})
        with self._connected(kernel) as channels:
            _run(channels)
            return time.perf_counter() - began

    def back_to_back(self, kernel: str) -> float:
        """The mean of cells that are each sent when the result before them has come."""
        settle()
        with self._connected(kernel) as channels:
            _run(channels)
            return statistics.mean(timed(partial(_run, channels)) for _ in range(_CELLS))


def _run(channels: websocket.WebSocket) -> None:
    request = Session().msg("execute_request", {"code": "1", "silent": False})
    channels.send(json.dumps(request | {"channel": "shell"}, default=str))
    while json.loads(channels.recv())["msg_type"] != "execute_result":
        pass


@contextmanager
def _server(folder: Path) -> Iterator[_Server]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port, token = free.getsockname()[1], secrets.token_hex(16)
    options = [f"--port={port}", f"--IdentityProvider.token={token}", "--allow-root", "--log-level=ERROR"]
    command = [sys.executable, "-m", "jupyter_server", "--ServerApp.port_retries=0", *options]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            yield _Server(port, token)
        finally:
            process.terminate()


def rows(folder: Path, rounds: int) -> Iterator[Row]:
    with _server(folder) as server:
        kernels = [server.post("kernels", {"name": name})["id"] for name in (STOCK, SANDBOX)]
        for name, work, target in (
            ("Restart to first result, in a Jupyter server", server.restart_to_result, 0.45),
            ("Trivial cells back to back, in a Jupyter server", server.back_to_back, 1.2),
        ):
            stock, sandbox = (partial(work, each) for each in kernels)
            yield alternate(name, stock, sandbox, rounds, target)
