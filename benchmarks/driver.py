"""One client for both kernels, and the statistics that every benchmark prints."""

import os
import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import zmq
from jupyter_client.manager import KernelManager
from traitlets.config import Config

from cellwall.client.pool import pool
from cellwall.provisioner import SandboxProvisioner

STOCK, SANDBOX = "python3", "sandboxed-python"
_PATIENCE_MS = 600_000


class Kernel:
    """It sends its first cell at once: `wait_for_ready` would add 200 ms to both sides."""

    def __init__(self, name: str, folder: Path, **profile: Any) -> None:
        self.manager = KernelManager(kernel_name=name, config=Config(SandboxProvisioner=profile))
        environment = os.environ | {"JPY_SESSION_NAME": "benchmark.ipynb"}
        self.manager.start_kernel(cwd=str(folder), env=environment, extra_arguments=["--log-level=ERROR"])
        self._context = zmq.Context()
        # ZeroMQ's default of 100 ms between attempts would count against whichever kernel binds later.
        self._context.setsockopt(zmq.RECONNECT_IVL, 2)
        self._context.setsockopt(zmq.RCVHWM, 0)
        self._context.setsockopt(zmq.LINGER, 0)
        self._shell = self._connect(zmq.DEALER, self.manager.shell_port)
        self._iopub = self._connect(zmq.SUB, self.manager.iopub_port)
        self._iopub.subscribe(b"")
        self._receive(self._iopub)

    def _connect(self, kind: int, port: int) -> "zmq.Socket[bytes]":
        socket = self._context.socket(kind)
        socket.rcvtimeo = _PATIENCE_MS
        socket.connect(f"tcp://{self.manager.ip}:{port}")
        return socket

    def _receive(self, socket: "zmq.Socket[bytes]") -> dict[str, Any]:
        session = self.manager.session
        return session.deserialize(session.feed_identities(socket.recv_multipart())[1])

    def send(self, kind: str, content: dict[str, Any]) -> str:
        """Gives the message's id, and waits for nothing."""
        sent = self.manager.session.send(self._shell, kind, content)
        assert sent is not None
        return str(sent["header"]["msg_id"])

    def submit(self, code: str) -> str:
        return self.send("execute_request", {"code": code, "silent": False, "stop_on_error": False})

    def outputs(self, request: str) -> Iterator[dict[str, Any]]:
        """What a request publishes before its idle status. Messages of other requests are dropped."""
        while True:
            message = self._receive(self._iopub)
            if message["parent_header"].get("msg_id") != request:
                continue
            if message["content"].get("execution_state") == "idle":
                return
            yield message

    def wait_for_idle(self, request: str) -> None:
        for _ in self.outputs(request):
            pass

    def take_reply(self) -> dict[str, Any]:
        self.reply = self._receive(self._shell)
        return dict(self.reply["content"])

    def wait_for_reply(self, raising: str | None = None) -> None:
        if (content := self.take_reply()).get("ename") != raising or content["status"] == "aborted":
            raise RuntimeError(content.get("evalue"))

    def run(self, code: str, raising: str | None = None) -> float:
        """Seconds until both the reply and the idle status have come."""
        began = time.perf_counter()
        self.wait_for_idle(self.submit(code))
        self.wait_for_reply(raising)
        return time.perf_counter() - began

    def processes(self) -> list[psutil.Process]:
        first = psutil.Process(getattr(self.manager.provisioner, "pid", None))
        return [first, *first.children(recursive=True)]

    def close(self) -> None:
        self._context.destroy()
        self.manager.shutdown_kernel(now=True)


@contextmanager
def kernel(name: str, folder: Path, **profile: Any) -> Iterator[Kernel]:
    started = Kernel(name, folder, **profile)
    try:
        yield started
    finally:
        started.close()


def start_to_result(name: str, folder: Path, code: str = "1", **profile: Any) -> float:
    began = time.perf_counter()
    with kernel(name, folder, **profile) as started:
        started.run(code)
        return time.perf_counter() - began


@contextmanager
def as_in_a_server() -> Iterator[None]:
    """Sandboxed kernels keep as many steps as a Jupyter server gives them. Spares end with the block."""
    SandboxProvisioner.usual_steps = 20
    try:
        yield
    finally:
        SandboxProvisioner.usual_steps = 0
        pool.close()


def cpu_seconds(processes: list[psutil.Process]) -> float:
    return sum(sum(each.cpu_times()[:2]) for each in processes)


def settle() -> None:
    """Wait until nothing that this process started is at work: a spare or a step, or a pool that spins."""
    while True:
        with suppress(psutil.NoSuchProcess):
            before = cpu_seconds(psutil.Process().children(recursive=True))
            time.sleep(0.35)  # A step begins 0.25 s after a cell.
            if abs(cpu_seconds(psutil.Process().children(recursive=True)) - before) < 0.035:
                return


def timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


@dataclass(frozen=True)
class Row:
    """`baseline` is empty for a figure that has a bound of its own."""

    name: str
    baseline: Sequence[float]
    measured: Sequence[float]
    target: float | None = None
    unit: str = "s"

    @property
    def figure(self) -> float:
        median = statistics.median(self.measured)
        return median / statistics.median(self.baseline) if self.baseline else median

    def _spread(self, values: Sequence[float]) -> str:
        if not values:
            return ""
        scale, unit = (1000, "ms") if self.unit == "s" else (1, self.unit)
        median, p95 = statistics.median(values), sorted(values)[-(-len(values) * 95 // 100) - 1]
        digits = 0 if median * scale >= 100 else 1
        return f"{median * scale:,.{digits}f} {unit}" + f" ({p95 * scale:,.{digits}f})" * (len(values) > 1)

    def __str__(self) -> str:
        ratio = f"{self.figure:.2f}" if self.baseline else ""
        target = ""
        if self.target is not None:
            bound = self.target * (1000 if not self.baseline and self.unit == "s" else 1)
            target = f"{bound:g}: {'met' if self.figure <= self.target else '**missed**'}"
        cells = (self.name, self._spread(self.baseline), self._spread(self.measured), ratio, target)
        return f"| {' | '.join(cells)} |"


HEADER = "| Work | Baseline, median (p95) | Cellwall, median (p95) | Ratio | At most |\n|---|---|---|---|---|"


def alternate(
    name: str,
    baseline: Callable[[], float],
    measured: Callable[[], float],
    rounds: int,
    target: float | None = None,
) -> Row:
    """Turn about, after one round that is thrown away, so that both meet the same machine."""
    pairs = [(baseline(), measured()) for _ in range(rounds + 1)][1:]
    return Row(name, [pair[0] for pair in pairs], [pair[1] for pair in pairs], target)
