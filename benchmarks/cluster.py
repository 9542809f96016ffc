"""The ray backend, against the local one, on a cluster of a head and two workers on this machine.

Ray may run only in a network namespace of its own, so `rows` runs this file again inside one.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import asdict
from pathlib import Path

import psutil

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from cellwall.store.home import Home
from driver import SANDBOX, STOCK, Row, alternate, kernel, start_to_result, timed
from memory import memory_of
from support.isolation import isolated
from support.ray_cluster import ADDRESS, Cluster

_RAY = {"backend": "ray", "cluster": ADDRESS}
# Time for the node to start its next idle worker. Both backends get the same pause.
_SETTLE = 3
_MANY = 8


def rows(scratch: Path) -> Iterator[Row]:
    command = isolated([sys.executable, __file__, scratch])
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as inside:
        assert inside.stdout is not None
        yield from (Row(**json.loads(line)) for line in inside.stdout)
    if inside.returncode:
        raise RuntimeError("The cluster's benchmark failed.")


def _broker() -> psutil.Process:
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if "cellwall.backends.ray.broker" in process.cmdline():
                return process
    raise RuntimeError("There is no broker.")


def _disk(*folders: Path) -> float:
    """MB, with linked files counted once."""
    said = subprocess.run(["du", "-scB1", *folders], capture_output=True, text=True).stdout
    return int(said.split()[-2]) / 1e6


def _starts(folder: Path) -> Iterator[Row]:
    def settled(**profile: str) -> float:
        time.sleep(_SETTLE)
        return start_to_result(SANDBOX, folder, **profile)

    with ExitStack() as stack:
        # Each takes more than half a node, so the two go to different ones.
        def start() -> None:
            stack.enter_context(kernel(SANDBOX, folder, **_RAY, memory="20GiB")).run("1")

        first = timed(start) + timed(start)
        yield Row("First start on each of two nodes: connect, send the image, make the template", [], [first])
    yield alternate(
        "Start to first result on a warm node, against local", settled, lambda: settled(**_RAY), 9, 3
    )
    hurried = [start_to_result(SANDBOX, folder, **_RAY) for _ in range(9)]
    yield Row("The same, with no pause for Ray to start a worker ahead", [], hurried)


def _cells(folder: Path) -> Iterator[Row]:
    with kernel(SANDBOX, folder) as local, kernel(SANDBOX, folder, **_RAY) as distant:

        def running(name: str, code: str, rounds: int) -> Row:
            return alternate(
                f"{name}, against local", lambda: local.run(code), lambda: distant.run(code), rounds
            )

        time.sleep(_SETTLE)
        with kernel(STOCK, folder) as stock:
            turns = [[each.run("import pandas") for each in (stock, local, distant)] for _ in range(301)]
        in_stock, here, there = zip(*turns[1:], strict=True)
        yield Row("Trivial cell, against local", here, there)
        more = statistics.median(there) - statistics.median(here)
        yield Row("What Ray adds to it, against a trivial cell in the stock kernel", in_stock, [more], 0.6)
        yield running("A 20 MB display", "display({'text/plain': 'x' * 20_000_000}, raw=True)", 3)
    with kernel(SANDBOX, folder) as local, kernel(SANDBOX, folder, **_RAY) as distant:
        sleeps: tuple[list[float], list[float]] = [], []
        wakes: tuple[list[float], list[float]] = [], []
        for side, each in [(0, local), (1, distant)] * 5:
            each.run("1")
            time.sleep(_SETTLE)
            sleeps[side].append(each.run("%hibernate"))
            wakes[side].append(each.run("1"))
        yield Row("Hibernate, against local", *sleeps)
        yield Row("Wake to result, against local", *wakes)
        before = _disk(Home.current().checkpoints, Home.current().pages)
        distant.run("%hibernate")
        yield Row(
            "Disk beside the caller, a sleeping sandbox",
            [],
            [_disk(Home.current().checkpoints, Home.current().pages) - before],
            unit="MB",
        )


def _costs(cluster: Cluster, folder: Path) -> Iterator[Row]:
    workers, broker = [cluster.nodes[name] for name in ("one", "two")], _broker()
    caches = [each.cache.path for each in workers]
    time.sleep(_SETTLE)
    alone, threads, files, disk = memory_of([broker]), broker.num_threads(), broker.num_fds(), _disk(*caches)
    with ExitStack() as stack:
        kernels = [stack.enter_context(kernel(SANDBOX, folder, **_RAY)) for _ in range(_MANY)]
        for each in kernels:
            each.run("import pandas")
        time.sleep(_SETTLE)
        actors = [actor for worker in workers for actor in worker.named("ray::Sandbox")]
        guests = [child for actor in actors for child in actor.children(recursive=True)]
        beside = [process for each in kernels for process in each.processes()]

        def cpu(processes: list[psutil.Process]) -> float:
            return sum(sum(each.cpu_times()[:2]) for each in processes)

        busy = [cpu(actors + guests), cpu([*beside, broker])]
        time.sleep(10)
        totals = [
            ("CPU on the node", (cpu(actors + guests) - busy[0]) * 10, "%"),
            ("CPU beside the caller", (cpu([*beside, broker]) - busy[1]) * 10, "%"),
            ("Memory on the node, the Ray worker", memory_of(actors), "MB"),
            ("Memory on the node, gVisor and the kernel", memory_of(guests), "MB"),
            ("Memory beside the caller, the supervisor", memory_of(beside), "MB"),
            ("Memory beside the caller, in the broker", max(0, memory_of([broker]) - alone), "MB"),
            # Each actor has a waiting shell too, which is not its child.
            ("Processes on the node", 2 * len(actors) + len(guests), ""),
            ("Processes beside the caller", len(beside), ""),
            ("Threads in the broker", broker.num_threads() - threads, ""),
            ("Descriptors in the broker", broker.num_fds() - files, ""),
            ("Disk on the node", _disk(*caches) - disk, "MB"),
            ("Disk beside the caller", _disk(Home.current().running), "MB"),
        ]
    yield from (
        Row(f"Each of {_MANY} idle sandboxes: {name}", [], [total / _MANY], unit=unit)
        for name, total, unit in totals
    )
    yield Row("Memory of the broker with no sandbox", [], [alone], unit="MB")


def _inside(folder: Path) -> Iterator[Row]:
    # Ray's sockets need a short path.
    with tempfile.TemporaryDirectory(prefix="cw-") as name:
        cluster = Cluster(Path(name), hidden=[Home.current().path, folder])
        try:
            cluster.add("one", "two", cpus=_MANY, memory=32 << 30)
            yield from _starts(folder)
            yield Row(
                "Disk on a node: runsc, image and template",
                [],
                [_disk(cluster.nodes["one"].cache.path)],
                unit="MB",
            )
            yield from _cells(folder)
            yield from _costs(cluster, folder)
        finally:
            cluster.close()


if __name__ == "__main__":
    # Kernels inherit stdout.
    with open(os.dup(1), "w") as results:
        os.dup2(2, 1)
        for row in _inside(Path(sys.argv[1])):
            print(json.dumps(asdict(row)), file=results, flush=True)
