"""Whole notebooks, from the kernel's start to the last result.

They also run outside the sandbox, so read them first.
Usage, in a CELLWALL_HOME that is set up: python benchmarks/notebooks.py [--first-run] NOTEBOOK ...
"""

import argparse
import statistics
import time
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import nbformat

from driver import HEADER, SANDBOX, STOCK, Row, as_in_a_server, kernel, settle

_ROUNDS = 3
_WORST_SHOWN = 2
_PAUSE = 2  # Between two runs, in which a spare is made and begins its imports.
_USUAL_PRELOAD = ["numpy", "pandas", "matplotlib.pyplot"]


def _times(name: str, folder: Path, cells: Sequence[str], profile: dict[str, Any]) -> list[float]:
    """Of the start, and then of each cell. A cell may fail: notebooks show errors on purpose."""
    time.sleep(_PAUSE)
    settle()
    marks = [time.perf_counter()]
    with kernel(name, folder, **(profile if name == SANDBOX else {})) as running:
        marks.append(time.perf_counter())
        for code in cells:
            running.wait_for_idle(running.submit(code))
            running.take_reply()
            marks.append(time.perf_counter())
    return [later - earlier for earlier, later in pairwise(marks)]


def rows_of(path: Path, profile: dict[str, Any]) -> Iterator[Row]:
    """The whole, and then the cells that lose the most."""
    notebook = nbformat.read(path, as_version=4)
    cells = [cell.source for cell in notebook.cells if cell.cell_type == "code"]
    rounds = [
        [_times(name, path.parent, cells, profile) for name in (STOCK, SANDBOX)] for _ in range(_ROUNDS + 1)
    ][1:]
    stock, sandbox = zip(*rounds, strict=True)
    yield Row(f"{path.stem}, {len(cells)} cells", [*map(sum, stock)], [*map(sum, sandbox)], 1)
    names = ["the start", *(f"`{code.partition(chr(10))[0][:50]}`" for code in cells)]
    parts = [
        Row(f"… {name}", [each[place] for each in stock], [each[place] for each in sandbox])
        for place, name in enumerate(names)
    ]
    parts.sort(key=lambda row: statistics.median(row.baseline) - statistics.median(row.measured))
    yield from parts[:_WORST_SHOWN]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebooks", nargs="+", type=Path)
    parser.add_argument("--first-run", action="store_true", help="a spare knows nothing of earlier imports")
    options = parser.parse_args()
    profile = {"pool": 1, "preload": _USUAL_PRELOAD if options.first_run else None}
    print(HEADER, flush=True)
    with as_in_a_server():
        for path in options.notebooks:
            for row in rows_of(path.resolve(), profile):
                print(row, flush=True)


if __name__ == "__main__":
    main()
