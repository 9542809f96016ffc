"""Starting and running cells, against the stock ipykernel."""

import time
from collections.abc import Iterator
from pathlib import Path

from cellwall.pool import pool
from driver import SANDBOX, STOCK, Kernel, Row, alternate, kernel, memory_of, start_to_result

_REFILL = 2.5
_PLOT = "import pandas as pd; pd.Series([1, 3, 2]).plot();"
_DATA = """
import numpy as np, pandas as pd
from IPython.display import display
random = np.random.default_rng(0)
matrix = random.random((1500, 1500))
table = pd.DataFrame({"key": random.integers(0, 1000, 5_000_000), "value": random.random(5_000_000)})
"""
_CELLS = {
    "Python loop": "sum(n * n for n in range(3_000_000))",
    "Matrix product": "(matrix @ matrix).shape",
    "Group-by on 5 million rows": "len(table.groupby('key').value.mean())",
    "100,000 printed lines": "for n in range(100_000): print(n)",
    "A 20 MB display": "display({'text/plain': 'x' * 20_000_000}, raw=True)",
}


def _idle_cpu(idle: Kernel) -> float:
    def used() -> float:
        return sum(sum(each.cpu_times()[:2]) for each in idle.processes())

    before = used()
    time.sleep(10)
    return (used() - before) * 10


def rows(scratch: Path) -> Iterator[Row]:
    def starting(name: str, code: str, **profile: int) -> Row:
        def sandboxed() -> float:
            seconds = start_to_result(SANDBOX, scratch, code, **profile)
            time.sleep(_REFILL if profile else 0)
            return seconds

        return alternate(name, lambda: start_to_result(STOCK, scratch, code), sandboxed, 9)

    yield (start := starting("Start to first result", "1"))
    yield starting("Start to first pandas plot", _PLOT)
    yield starting("Start to first result, from a spare", "1", pool=1)
    yield starting("Start to first pandas plot, from a spare", _PLOT, pool=1)
    pool.close()
    with kernel(STOCK, scratch) as stock, kernel(SANDBOX, scratch) as sandbox:

        def running(name: str, code: str, rounds: int) -> Row:
            return alternate(name, lambda: stock.run(code), lambda: sandbox.run(code), rounds)

        yield running("Trivial cell", "import pandas", 200)
        memory = [[memory_of(each.processes())] for each in (stock, sandbox)]
        yield Row("Memory of an idle kernel with pandas, all processes", *memory, unit="MB")
        yield Row("CPU of an idle kernel", [], [_idle_cpu(sandbox)], unit="%")
        wakes = [(sandbox.run("%hibernate"), sandbox.run("1"))[1] for _ in range(9)]
        yield Row("Wake to result, against a stock start", start.baseline, wakes)
        stock.run(_DATA)
        sandbox.run(_DATA)
        for name, code in _CELLS.items():
            yield running(name, code, 5)
