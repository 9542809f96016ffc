"""Starting and running cells, against the stock ipykernel."""

from collections.abc import Iterator
from pathlib import Path

from driver import SANDBOX, STOCK, Row, alternate, kernel, memory_of, start_to_result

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


def rows(scratch: Path) -> Iterator[Row]:
    def starting(name: str, code: str) -> Row:
        return alternate(
            name,
            lambda: start_to_result(STOCK, scratch, code),
            lambda: start_to_result(SANDBOX, scratch, code),
            9,
        )

    yield (start := starting("Start to first result", "1"))
    yield starting("Start to first pandas plot", _PLOT)
    with kernel(STOCK, scratch) as stock, kernel(SANDBOX, scratch) as sandbox:

        def running(name: str, code: str, rounds: int) -> Row:
            return alternate(name, lambda: stock.run(code), lambda: sandbox.run(code), rounds)

        yield running("Trivial cell", "import pandas", 200)
        memory = [[memory_of(each.processes())] for each in (stock, sandbox)]
        yield Row("Memory of an idle kernel with pandas, all processes", *memory, unit="MB")
        wakes = [(sandbox.run("%hibernate"), sandbox.run("1"))[1] for _ in range(9)]
        yield Row("Wake to result, against a stock start", start.baseline, wakes)
        stock.run(_DATA)
        sandbox.run(_DATA)
        for name, code in _CELLS.items():
            yield running(name, code, 5)
