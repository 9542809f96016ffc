"""What reuse saves on a notebook that takes long, and what its first run costs.

The notebook also runs outside the sandbox, so read it first. No cell of it may fail.
Usage, in a CELLWALL_HOME that is set up: python benchmarks/reuse.py [--rounds N] [NOTEBOOK]
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import nbformat

from driver import HEADER, SANDBOX, STOCK, Row, kernel, settle
from steps import ANALYSIS, FRAME


def cells_of(path: Path) -> list[str]:
    cells = nbformat.read(path, as_version=4).cells
    return [cell.source for cell in cells if cell.cell_type == "code" and cell.source.strip()]


def edited(cells: Sequence[str], place: int) -> list[str]:
    lines = cells[place].split("\n")
    lines.insert(lines[0].startswith("%%"), f"_edited = {time.time()}")
    return [*cells[:place], "\n".join(lines), *cells[place + 1 :]]


def ends(name: str, folder: Path, cells: Sequence[str], reused: int = 0, **profile: Any) -> list[float]:
    """When each cell ended, in seconds from just before the kernel's start."""
    settle()
    began, marks = time.perf_counter(), []
    with kernel(name, folder, **profile) as running:
        for place, code in enumerate(cells):
            running.run(code)
            marks.append(time.perf_counter() - began)
            assert running.reply["metadata"].get("cellwall", {}).get("reused", False) == (place < reused)
        settle()
    return marks


def halfway(stock: Sequence[float]) -> int:
    """The cell from which on the rest is nearest to half of the time."""
    return 1 + min(range(len(stock) - 1), key=lambda place: abs(stock[place] - stock[-1] / 2))


def rows_of(title: str, cells: list[str], folder: Path, rounds: int) -> Iterator[Row]:
    reusing = {"reuse": True, "steps": 20}
    stock, plain, first, last, half = ([] for _ in range(5))
    ends(SANDBOX, folder, cells[:1])
    for _ in range(rounds):
        subprocess.run(["cellwall", "gc", "--records"], check=True, stdout=subprocess.DEVNULL)
        stock.append(ends(STOCK, folder, cells))
        plain.append(ends(SANDBOX, folder, cells, steps=0)[-1])
        first.append(ends(SANDBOX, folder, cells, **reusing)[-1])
        last.append(ends(SANDBOX, folder, edited(cells, len(cells) - 1), len(cells) - 1, **reusing)[-1])
        middle = halfway(stock[0])
        half.append(ends(SANDBOX, folder, edited(cells, middle), middle, **reusing)[-1])
    own = statistics.median(each[-1] - each[-2] for each in stock)
    name = f"{title}, its last cell of {len(cells)} edited, which itself takes {own:.1f} s, against stock"
    yield Row(name, [each[-1] for each in stock], last, 0.05)
    name = f"… cell {middle + 1} edited, against stock from that cell on"
    yield Row(name, [each[-1] - each[middle - 1] for each in stock], half, 1.15)
    yield Row("… its first run with `reuse` and steps, against neither", plain, first, 1.1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "notebook", type=Path, nargs="?", help="by default, a short analysis of a 100 MB frame"
    )
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print(HEADER, flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        if (path := options.notebook) is None:
            rows = rows_of("The analysis", [FRAME, *ANALYSIS], Path(scratch), options.rounds)
        else:
            rows = rows_of(path.stem, cells_of(path), path.resolve().parent, options.rounds)
        for row in rows:
            print(row, flush=True)


if __name__ == "__main__":
    main()
