"""Starting and running cells, against the stock ipykernel."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import psutil

import cells
from cellwall.client.pool import pool
from driver import SANDBOX, STOCK, Kernel, Row, alternate, kernel, start_to_result
from memory import memory_of

_PLOT = "import pandas as pd; pd.Series([1, 3, 2]).plot();"
_DATA = """
import numpy as np, pandas as pd
from IPython.display import display
random = np.random.default_rng(0)
matrix = random.random((1500, 1500))
table = pd.DataFrame({"key": random.integers(0, 1000, 5_000_000), "value": random.random(5_000_000)})
"""
_CELLS = {
    "Python loop": ("sum(n * n for n in range(3_000_000))", 1.15),
    "Matrix product": ("(matrix @ matrix).shape", 1.15),
    "Group-by on 5 million rows": ("len(table.groupby('key').value.mean())", 1.15),
    "Reading a 200 MB CSV": ("len(pd.read_csv('big.csv'))", 1.15),
    "100,000 printed lines": ("for n in range(100_000): print(n)", 1.5),
    "A 20 MB display": ("display({'text/plain': 'x' * 20_000_000}, raw=True)", 1.5),
}
_IDLE = 30


def _cpu_seconds(processes: list[psutil.Process]) -> float:
    return sum(sum(each.cpu_times()[:2]) for each in processes)


def _settle() -> None:
    """Wait until nothing that this process started is at work: a spare being made, or a pool that spins."""
    while True:
        try:
            before = _cpu_seconds(psutil.Process().children(recursive=True))
            time.sleep(0.15)
            if abs(_cpu_seconds(psutil.Process().children(recursive=True)) - before) < 0.015:
                return
        except psutil.NoSuchProcess:
            continue


def _idle_cpu(idle: Kernel) -> float:
    before = _cpu_seconds(idle.processes())
    time.sleep(_IDLE)
    return (_cpu_seconds(idle.processes()) - before) * 100 / _IDLE


def _write_csv(path: Path) -> None:
    block = "".join(f"{n},{n * 7919 % 1000},{n / 7:.6f},{n * 31 % 97 / 3:.4f}\n" for n in range(40_000))
    with path.open("w") as file:
        file.write("id,key,value,weight\n")
        while file.tell() < 200e6:
            file.write(block)


def rows(scratch: Path) -> Iterator[Row]:
    return compared(scratch, {}, rounds=15)


def compared(scratch: Path, profile: Mapping[str, Any], rounds: int) -> Iterator[Row]:
    def starting(name: str, code: str, target: float, spares: int = 0) -> Row:
        def start(kernel_name: str, **keys: Any) -> float:
            _settle()
            seconds = start_to_result(kernel_name, scratch, code, **keys)
            time.sleep(1.2 if keys.get("pool") else 0)  # The refill begins a second later.
            return seconds

        return alternate(
            name, lambda: start(STOCK), lambda: start(SANDBOX, pool=spares, **profile), rounds, target
        )

    yield starting("Start to first result, from a spare", "1", 0.15, spares=1)
    yield starting("Start to first pandas plot, from a spare", _PLOT, 0.25, spares=1)
    pool.close()
    yield (start := starting("Start to first result, no spare", "1", 0.9))
    yield starting("Start to first pandas plot, no spare", _PLOT, 0.5)
    _write_csv(scratch / "big.csv")
    with kernel(STOCK, scratch) as stock, kernel(SANDBOX, scratch, **profile) as sandbox:

        def settled(running: Kernel, code: str) -> float:
            _settle()
            return running.run(code)

        yield cells.TRIVIAL.compare(stock, sandbox, 20 * rounds)
        time.sleep(3)
        memory = [[memory_of(each.processes())] for each in (stock, sandbox)]
        yield Row("Memory of an idle kernel with pandas", *memory, target=2, unit="MB")
        yield Row("CPU of an idle kernel", [], [_idle_cpu(sandbox)], target=1, unit="%")
        wakes = [(sandbox.run("%hibernate"), settled(sandbox, "1"))[1] for _ in range(rounds)]
        yield replace(start, name="Wake to result, against a stock start", measured=wakes)
        stock.run(_DATA)
        sandbox.run(_DATA)
        for name, (code, target) in _CELLS.items():
            yield alternate(
                name,
                lambda code=code: settled(stock, code),
                lambda code=code: settled(sandbox, code),
                rounds * 2 // 3,
                target,
            )
