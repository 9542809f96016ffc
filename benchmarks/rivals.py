"""Kishu's undo beside Cellwall's, and marimo's cache on the work that `reuse.py` measures.

It needs kishu and marimo, which no extra of Cellwall's installs. The notebook runs outside any sandbox.
Usage, in a CELLWALL_HOME that is set up: python benchmarks/rivals.py [NOTEBOOK]
"""

import argparse
import importlib
import os
import random
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import nbformat

from driver import HEADER, SANDBOX, STOCK, Row, kernel, settle, timed
from reuse import cells_of, edited, ends, halfway
from rewinds import run_all
from steps import ANALYSIS, FRAME

_CACHING = "# /// script\n# [tool.marimo.runtime]\n# cache_cells = true\n# ///\n"
_ROUNDS = 5


def _write(path: Path, cells: Sequence[str]) -> None:
    nbformat.write(nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, cells)]), path)


def _with_kishu(folder: Path, cells: list[str], back: int) -> tuple[float, float]:
    """Its own test mode lets it work with no Jupyter server."""
    _write(notebook := folder / f"{back}.ipynb", cells)
    os.environ.update(TEST_NOTEBOOK_PATH=str(notebook), ENV_KISHU_TEST_MODE="1", KISHU_PATH_ROOT=str(folder))
    with kernel(STOCK, folder) as started:
        started.run("from kishu import init_kishu; init_kishu()")
        settle()
        first = run_all(started, cells)
        settle()
        return first, started.run(f"_kishu.checkout('1:0:{1 + len(cells) - back}', True)") + started.run("1")


def _with_steps(folder: Path, cells: list[str], back: int) -> tuple[float, float]:
    with kernel(SANDBOX, folder, share="none", steps=20) as started:
        settle()
        first = run_all(started, cells)
        settle()
        return first, started.run(f"%undo {back}") + started.run("1")


def undo_rows(folder: Path) -> Iterator[Row]:
    cells, backs = [FRAME, *ANALYSIS], random.Random(0).sample(range(1, 20), _ROUNDS + 1)
    rounds = [(*_with_kishu(folder, cells, back), *_with_steps(folder, cells, back)) for back in backs][1:]
    their_runs, their_undos, runs, undos = zip(*rounds, strict=True)
    yield Row("Run All of the analysis, against the stock kernel with Kishu", their_runs, runs)
    yield Row("Undo to any cell of it, to the next result, against Kishu's checkout", their_undos, undos)


def _for_marimo(cell: str, cells: Sequence[str]) -> str:
    """It takes no `import *`, and its converter would turn a timed line into a comment."""

    def spelt_out(found: re.Match[str]) -> str:
        used = set(re.findall(r"\w+", "\n".join(cells))) & set(importlib.import_module(found[1]).__all__)
        return f"from {found[1]} import {', '.join(sorted(used))}"

    return re.sub(r"(?m)^%%?time\b *", "", re.sub(r"from +(\w+) +import +\*", spelt_out, cell))


def _with_marimo(folder: Path, cells: Sequence[str]) -> float:
    _write(folder / "cells.ipynb", [_for_marimo(each, cells) for each in cells])
    script = subprocess.check_output(
        [sys.executable, "-m", "marimo", "convert", folder / "cells.ipynb"], text=True
    )
    (folder / "cells.py").write_text(_CACHING + script)
    settle()
    return timed(
        lambda: subprocess.run(
            [sys.executable, "cells.py"], cwd=folder, check=True, stdout=subprocess.DEVNULL
        )
    )


def cache_rows(path: Path, folder: Path) -> Iterator[Row]:
    """Once each. Here the measured side is marimo's."""
    stock = ends(STOCK, path.parent, cells := cells_of(path))
    middle, first = halfway(stock), _with_marimo(folder, cells)
    last = _with_marimo(folder, edited(cells, len(cells) - 1))
    yield Row("marimo, the last cell edited, against stock", [stock[-1]], [last])
    half = _with_marimo(folder, edited(cells, middle))
    yield Row(
        f"… cell {middle + 1} edited, against stock from there", [stock[-1] - stock[middle - 1]], [half]
    )
    yield Row("… its first run, against stock", [stock[-1]], [first])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebook", type=Path, nargs="?", help="for marimo; without one, undo is measured")
    notebook = parser.parse_args().notebook
    print(HEADER, flush=True)
    with tempfile.TemporaryDirectory() as name:
        for row in cache_rows(notebook.resolve(), Path(name)) if notebook else undo_rows(Path(name)):
            print(row, flush=True)


if __name__ == "__main__":
    main()
