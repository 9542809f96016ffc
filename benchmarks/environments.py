"""A project's own environment against `uv sync` and the stock kernel, and a `%%cython` cell."""

import itertools
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from cellwall.client.pool import pool
from cellwall.store.home import Home
from driver import SANDBOX, STOCK, Row, alternate, kernel, settle, start_to_result, timed

_PROJECT = """
[project]
name = "churn"
version = "1.0"
requires-python = "=={}.{}.*"
dependencies = {}
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"
"""
_SHARED = ["ipykernel", "matplotlib", "pandas", "scikit-learn", "pyarrow"]
_MORE = ["statsmodels"]  # With what it brings, a tenth of the whole.
_SMALL = ["tabulate", "toolz", "humanize", "iniconfig"]
_FIRST = "import churn, pandas; pandas.Series([1, 2]).sum()"
_CYTHON = "%%cython\ndef total(long count):\n    return sum([each for each in range(count)]) + {}"
_NUMBERS = itertools.count()


def _uv(*arguments: str, cwd: Path) -> None:
    subprocess.run([sys.executable, "-m", "uv", *arguments, "--quiet"], cwd=cwd, check=True)


def _locked(folder: Path, dependencies: list[str]) -> Path:
    (folder / "src/churn").mkdir(parents=True)
    (folder / "src/churn/__init__.py").touch()
    (folder / "pyproject.toml").write_text(_PROJECT.format(*sys.version_info[:2], dependencies))
    _uv("lock", "--python", sys.executable, cwd=folder)
    return folder


def _clone(origin: Path) -> Path:
    return shutil.copytree(origin, origin.with_name(f"clone-{next(_NUMBERS)}"))


def _stock_start(clone: Path, code: str = _FIRST) -> float:
    """The stock kernelspec runs the `python` of the process that starts it."""
    settle()
    own, sys.executable = sys.executable, str(clone / ".venv/bin/python")
    try:
        return start_to_result(STOCK, clone, code)
    finally:
        sys.executable = own


def _synced(clone: Path) -> float:
    return timed(lambda: _uv("sync", "--frozen", "--python", sys.executable, cwd=clone)) + _stock_start(clone)


def _ours(clone: Path, code: str = _FIRST, spares: int = 0) -> float:
    time.sleep(1.2 * spares)  # The refill begins a second later.
    settle()
    return start_to_result(SANDBOX, clone, code, python="project", pool=spares)


def _megabytes(path: Path) -> float:
    return int(subprocess.check_output(["du", "-sk", path]).split()[0]) * 1024 / 1e6


def _cython(name: str, folder: Path) -> float:
    with kernel(name, folder) as started:
        started.run("%load_ext cython")
        return started.run(_CYTHON.format(time.time_ns() % 10**9))


def rows(scratch: Path) -> Iterator[Row]:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # The stock kernel would compile pandas at each start.
    os.environ["XDG_CACHE_HOME"] = str(scratch / "cache")
    first, home = _locked(scratch / "first", _SHARED), Home.current().path
    yield alternate(
        "A fresh clone, to its first result",
        lambda: _synced(_clone(first)),
        lambda: _ours(_clone(first)),
        5,
        3,
    )

    new = [_locked(scratch / name, [*_SHARED, name]) for name in _SMALL]
    theirs, ours = iter(new), iter(new)
    yield alternate(
        "… with a lock that differs by one package",
        lambda: _synced(_clone(next(theirs))),
        lambda: _ours(_clone(next(ours))),
        len(new) - 1,
        3,
    )

    _synced(synced := _clone(first))
    _ours(own := _clone(first))
    for name, spares in (("The project's next kernel", 1), ("… with no spare", 0)):
        yield alternate(name, lambda: _stock_start(synced, "1"), partial(_ours, own, "1", spares), 9, 1)
        pool.close()

    second, before = _locked(scratch / "second", [*_SHARED, *_MORE]), _megabytes(home)
    _ours(_clone(second))
    _synced(synced := _clone(second))
    yield Row(
        "Disk for a second project", [_megabytes(synced / ".venv")], [_megabytes(home) - before], 0.2, "MB"
    )

    yield alternate(
        "A `%%cython` cell", lambda: _cython(STOCK, scratch), lambda: _cython(SANDBOX, scratch), 5, 2.5
    )
