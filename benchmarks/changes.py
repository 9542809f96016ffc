"""What pending changes cost, and applying them under a grant. Each size is also tried at ten times."""

import itertools
import shutil
import statistics
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from driver import SANDBOX, STOCK, Kernel, Row, alternate, kernel

_MADE = "open('out/{name}.bin', 'wb').write(os.urandom(10**6) * {size})"
_LARGE = """
with open('out/{name}.bin', 'wb') as file:
    for _ in range({size}): file.write(block)
"""
_SMALL = """
for n in range({size}):
    if n % 1000 == 0: os.makedirs(folder := f'out/{name}/{{n}}')
    with open(f'{{folder}}/{{n}}.csv', 'w') as file: file.write(f'{name},{{n}}')
"""
_BEGIN = "import os; block = os.urandom(10**6)"
_names = itertools.count()


def _write(writer: Kernel, folder: Path, code: str, size: int) -> float:
    """Seconds until the cell has ended, by when all is in `folder`."""
    writer.run(_BEGIN)
    seconds = writer.run(code.format(name=next(_names), size=size))
    sizes = [each.stat().st_size for each in (folder / "out").rglob("*") if each.is_file()]
    assert (sum(sizes) == size * 10**6) if ".bin" in code else (len(sizes) == size)
    for each in (folder / "out").iterdir():
        shutil.rmtree(each) if each.is_dir() else each.unlink()
    return seconds


def rows(scratch: Path) -> Iterator[Row]:
    plain, granted, pending, empty = (scratch / name for name in ("plain", "granted", "pending", "empty"))
    for folder in (plain, granted, pending, empty):
        (folder / "out").mkdir(parents=True)
    with (
        kernel(STOCK, plain) as stock,
        kernel(SANDBOX, granted, writable=["out/**"], files=10**6) as sandbox,
    ):
        for name, code, size, rounds, target in (
            ("Write 200 MB into a granted folder, until it is there", _MADE, 200, 7, 2.5),
            ("… from one block that is already in memory", _LARGE, 200, 7, None),
            ("… 2 GB of those", _LARGE, 2000, 3, None),
            ("Write 20,000 small files there", _SMALL, 20_000, 2, 15),
            ("… 200,000", _SMALL, 200_000, 0, None),
        ):
            baseline = partial(_write, stock, plain, code, size)
            measured = partial(_write, sandbox, granted, code, size)
            if rounds:
                yield alternate(name, baseline, measured, rounds, target)
            else:  # Too long for a round to be thrown away.
                yield Row(name, [baseline()], [measured()])
    with kernel(SANDBOX, empty) as idle, kernel(SANDBOX, pending, files=10**6) as busy:
        busy.run(_BEGIN)
        for name, size, target in (
            ("Time that 20,000 pending changes add to a cell that touches no file", 20_000, 0.01),
            ("… 200,000", 180_000, None),
        ):
            busy.run(_SMALL.format(name=next(_names), size=size))
            row = alternate("", lambda: idle.run("1"), lambda: busy.run("1"), 100)
            yield Row(name, [], [statistics.median(row.measured) - statistics.median(row.baseline)], target)
