"""Forks per second, and how costs grow from 5 to 50 sandboxes. Linear growth is a ratio of 10."""

import json
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from cellwall import Sandbox
from driver import SANDBOX, STOCK, Kernel, Row, kernel, settle, start_to_result, timed
from memory import memory_of

_FEW, _MANY, _FORKS, _BUSY = 5, 50, 10, 16
_CELLS_EACH = 100


def _forks_per_second(sandbox: Sandbox) -> float:
    forks: list[Sandbox] = []
    try:
        return _FORKS / timed(lambda: forks.extend(sandbox.fork(_FORKS)))
    finally:
        for fork in forks:
            fork.kill()


def _busy_cells(name: str, folder: Path) -> list[float]:
    """Seconds for each of three rounds, in which all the kernels run trivial cells at once."""
    with ExitStack() as stack, ThreadPoolExecutor(_BUSY) as threads:
        kernels = [stack.enter_context(kernel(name, folder)) for _ in range(_BUSY)]
        for each in kernels:
            each.run("1")
        settle()

        def keep_busy(running: Kernel) -> None:
            for _ in range(_CELLS_EACH):
                running.run("1")

        return [timed(lambda: list(threads.map(keep_busy, kernels))) for _ in range(3)]


def _growth(name: str, folder: Path) -> tuple[list[float], list[list[float]], list[list[float]]]:
    """The time of each start; and with few and with many running, cells' times and the memory."""
    running: list[Kernel] = []
    starts: list[float] = []
    cells, memory = [], []
    with ExitStack() as stack:

        def start_one() -> None:
            running.append(stack.enter_context(kernel(name, folder)))
            running[-1].run("import pandas")

        for count in (_FEW, _MANY):
            starts += [timed(start_one) for _ in range(count - len(running))]
            cells.append([each.run("1") for _ in range(200 // count) for each in running])
            memory.append([memory_of([process for each in running for process in each.processes()])])
    return starts, cells, memory


def rows(scratch: Path) -> Iterator[Row]:
    policy = Path(os.environ["JUPYTER_CONFIG_DIR"], "cellwall_config.json")
    policy.parent.mkdir(exist_ok=True)
    policy.write_text(json.dumps({"Policy": {"max_sandboxes": _MANY}}))
    with Sandbox.create() as sandbox:
        sandbox.run_code("import pandas; table = pandas.DataFrame({'n': range(100_000)})")
        forks = [1 / _forks_per_second(sandbox) for _ in range(3)]
    stock_starts = [start_to_result(STOCK, scratch) for _ in range(9)]
    yield Row(f"One of {_FORKS} forks, against a stock start", stock_starts, forks, 0.4)
    busy = [_busy_cells(name, scratch) for name in (STOCK, SANDBOX)]
    yield Row(f"{_CELLS_EACH} trivial cells in each of {_BUSY} kernels at once", *busy, target=2.5)

    starts, cells, memory = _growth(SANDBOX, scratch)
    yield Row(f"Starting them all, {_MANY} sandboxes against {_FEW}", [sum(starts[:_FEW])], [sum(starts)], 10)
    yield Row("… one of the last five starts", starts[:_FEW], starts[-_FEW:], 10)
    yield Row("… a trivial cell in each, in turn", *cells, target=10)
    yield Row("… memory of them all", *memory, target=10, unit="MB")
    starts = _growth(STOCK, scratch)[0]
    yield Row(f"Starting {_MANY} stock kernels against {_FEW}", [sum(starts[:_FEW])], [sum(starts)])
