"""What a day's work meets besides computation: exceptions, imports, processes and small files.

It needs statsmodels, which no extra of Cellwall's installs.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from driver import SANDBOX, STOCK, Kernel, Row, alternate, as_in_a_server, kernel, settle

# Both kernels have these loaded before the clock starts, so that preloading gives no advantage.
_LOADED = "import multiprocessing, pathlib, subprocess, pandas, matplotlib.pyplot"
_ONCE_A_KERNEL = {
    "A kernel's first exception": ("{}['missing']", 1.5),
    "Importing `sklearn.ensemble`": ("import sklearn.ensemble", 2),
    "Importing `scipy.stats`": ("import scipy.stats", 2),
    "Importing `statsmodels.api`": ("import statsmodels.api", 2),
}
_SMALL_FILES = """
for n in range(200):
    (path := pathlib.Path(f'/tmp/{os.getpid()}-{n}.txt')).write_text('small')
    path.read_text(), path.unlink()
"""
_REPEATED = {
    "Starting a `multiprocessing.Pool` of two": "with multiprocessing.Pool(2) as pool: pool.map(abs, [1, 2])",
    "20 subprocesses": "for _ in range(20): subprocess.run(['true'])",
    "Writing, reading and removing 200 small files in `/tmp`": f"import os{_SMALL_FILES}",
}


def _in_a_new_kernel(name: str, folder: Path, code: str) -> float:
    with kernel(name, folder) as started:
        started.run(_LOADED)
        settle()
        return started.run(code, raising="KeyError" if "missing" in code else None)


def _settled(running: Kernel, code: str) -> float:
    settle()
    return running.run(code)


def rows(scratch: Path) -> Iterator[Row]:
    with as_in_a_server():
        yield from _rows(scratch)


def _rows(scratch: Path) -> Iterator[Row]:
    for name, (code, target) in _ONCE_A_KERNEL.items():
        in_stock, in_sandbox = (partial(_in_a_new_kernel, each, scratch, code) for each in (STOCK, SANDBOX))
        yield alternate(name, in_stock, in_sandbox, 5, target)
    with kernel(STOCK, scratch) as stock, kernel(SANDBOX, scratch) as sandbox:
        stock.run(_LOADED)
        sandbox.run(_LOADED)
        for name, code in _REPEATED.items():
            yield alternate(name, partial(_settled, stock, code), partial(_settled, sandbox, code), 10, 4)
