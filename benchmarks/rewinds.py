"""What it costs that every cell of a Run All can be undone, and how long such an undo takes."""

import asyncio
import random
from collections.abc import Iterator
from pathlib import Path

from cellwall.client.control import ControlClient
from cellwall.model import control_calls as api
from cellwall.store.home import Home
from cellwall.store.running import live_runs
from driver import (
    SANDBOX,
    STOCK,
    Kernel,
    Row,
    alternate,
    as_in_a_server,
    kernel,
    settle,
    start_to_result,
    timed,
)
from steps import ANALYSIS, FRAME

SMALL_CELLS = [f"x{number} = {number} ** 2; x{number}" for number in range(200)]
# The worst case: each is just too slow to be run again, so a snapshot follows it.
SLOW_CELLS = ["import time; time.sleep(1)"] * 5


def run_all(started: Kernel, cells: list[str]) -> float:
    def work() -> None:
        requests = [started.submit(cell) for cell in cells]
        started.wait_for_idle(requests[-1])
        for _ in requests:
            started.wait_for_reply()

    return timed(work)


def control_of(started: Kernel) -> ControlClient:
    runs = live_runs(Home.current())
    return ControlClient(next(path for path, each in runs.items() if each.id == started.manager.kernel_id))


def _settled_run(started: Kernel, cells: list[str]) -> float:
    settle()
    return run_all(started, cells)


def _stock_start(scratch: Path) -> float:
    settle()
    return start_to_result(STOCK, scratch)


def _undo(scratch: Path, cells: list[str], back: int) -> float:
    """In a new kernel, whose first Run All has no snapshot to begin from."""
    with kernel(SANDBOX, scratch, share="none") as started:
        run_all(started, cells)
        settle()
        assert back in {each["undo"] for each in asyncio.run(control_of(started).call(api.Steps()))}
        return started.run(f"%undo {back}") + started.run("1")


def rows(scratch: Path) -> Iterator[Row]:
    with (
        kernel(SANDBOX, scratch, share="none", steps=0) as off,
        kernel(SANDBOX, scratch, share="none", steps=20) as on,
    ):
        name = "Run All of 200 small cells, against `steps=0`"
        yield alternate(
            name, lambda: _settled_run(off, SMALL_CELLS), lambda: _settled_run(on, SMALL_CELLS), 15, 1.1
        )
        name = "… of 5 cells of a second each"
        yield alternate(
            name, lambda: _settled_run(off, SLOW_CELLS), lambda: _settled_run(on, SLOW_CELLS), 3, 1.1
        )
    with as_in_a_server():
        for name, cells in (
            (
                "Undo to any cell of a Run All of the analysis, to the next result, against a stock start",
                [FRAME, *ANALYSIS],
            ),
            ("… of the 200 small cells", SMALL_CELLS),
        ):
            backs = iter(random.Random(0).sample(range(1, 21), 11))
            yield alternate(
                name,
                lambda: _stock_start(scratch),
                lambda cells=cells, backs=backs: _undo(scratch, cells, next(backs)),
                10,
                4,
            )
