"""Starting and running cells, against the stock ipykernel."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import cells
import served
from cellwall.client.nursery import nursery
from cellwall.client.pool import pool
from driver import (
    SANDBOX,
    STOCK,
    Kernel,
    Row,
    alternate,
    as_in_a_server,
    cpu_seconds,
    kernel,
    settle,
    start_to_result,
)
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
    "Matrix product": ("(matrix @ matrix).shape", 1.1),
    "Group-by on 5 million rows": ("len(table.groupby('key').value.mean())", 1.15),
    "Reading a 200 MB CSV": ("len(pd.read_csv('big.csv'))", 1.1),
    "100,000 printed lines": ("for n in range(100_000): print(n)", 1.5),
    "A 20 MB display": ("display({'text/plain': 'x' * 20_000_000}, raw=True)", 1.5),
}
_IDLE = 30


def _idle_cpu(idle: Kernel) -> float:
    before = cpu_seconds(idle.processes())
    time.sleep(_IDLE)
    return (cpu_seconds(idle.processes()) - before) * 100 / _IDLE


def _write_csv(path: Path) -> None:
    block = "".join(f"{n},{n * 7919 % 1000},{n / 7:.6f},{n * 31 % 97 / 3:.4f}\n" for n in range(40_000))
    with path.open("w") as file:
        file.write("id,key,value,weight\n")
        while file.tell() < 200e6:
            file.write(block)


def rows(scratch: Path) -> Iterator[Row]:
    with as_in_a_server():
        yield from compared(scratch, {}, rounds=9)
    yield from served.rows(scratch, rounds=9)


def compared(scratch: Path, profile: Mapping[str, Any], rounds: int) -> Iterator[Row]:
    def starting(name: str, code: str, target: float, spares: int = 0, *, is_first: bool = False) -> Row:
        def start(kernel_name: str, **keys: Any) -> float:
            if is_first:
                nursery.close()
            settle()
            seconds = start_to_result(kernel_name, scratch, code, **keys)
            time.sleep(1.2 if keys.get("pool") else 0)  # The refill begins a second later.
            return seconds

        return alternate(
            name, lambda: start(STOCK), lambda: start(SANDBOX, pool=spares, **profile), rounds, target
        )

    yield starting("Start to first result, a program's first kernel", "1", 0.7, is_first=True)
    yield starting("Start to first result, from a spare", "1", 0.1, spares=1)
    yield starting("Start to first pandas plot, from a spare", _PLOT, 0.15, spares=1)
    pool.close()
    yield (start := starting("Start to first result, no spare", "1", 0.7))
    yield starting("Start to first pandas plot, no spare", _PLOT, 0.4)
    _write_csv(scratch / "big.csv")
    with kernel(STOCK, scratch) as stock, kernel(SANDBOX, scratch, **profile) as sandbox:

        def settled(running: Kernel, code: str) -> float:
            settle()
            return running.run(code)

        yield cells.TRIVIAL.compare(stock, sandbox, 20 * rounds)
        time.sleep(3)
        settle()
        memory = [[memory_of(each.processes())] for each in (stock, sandbox)]
        yield Row("Memory of an idle kernel with pandas", *memory, target=1.5, unit="MB")
        stock.run("import matplotlib.pyplot")
        yield Row(
            "… when the stock kernel has pyplot too", [memory_of(stock.processes())], memory[1], unit="MB"
        )
        yield Row("Memory of the nursery", [], [memory_of([sandbox.processes()[0].parent()])], unit="MB")
        yield Row("CPU of an idle kernel", [], [_idle_cpu(sandbox)], target=1, unit="%")
        wakes = [(sandbox.run("%hibernate"), settled(sandbox, "1"))[1] for _ in range(rounds)]
        yield replace(start, name="Wake to result, against a stock start", measured=wakes, target=0.5)
        sandbox.run("%hibernate")
        settle()
        yield Row("Memory while asleep", [], [memory_of(sandbox.processes())], 20, "MB")
        own = sum(each.memory_full_info().uss for each in sandbox.processes()) / 1e6
        yield Row("… without what it shares with the nursery", [], [own], unit="MB")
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
