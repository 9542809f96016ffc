"""What a shared project costs, with 200,000 files in it and 50 GB on another file system."""

import os
import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from driver import SANDBOX, STOCK, Row, alternate, kernel, start_to_result

_WALK = "import os; assert sum(len(names) for _, _, names in os.walk('../data/many')) == 200_000"
_SMALL = "for n in range(2000): open(f'../data/many/{n % 200}/{n}.csv').read()"
_LARGE = "with open('../data/large.bin', 'rb') as file:\n    while file.read(1 << 20): pass"


def _lay_out(project: Path, far: Path) -> None:
    for folder in ("notebooks", *(f"data/many/{number}" for number in range(200))):
        (project / folder).mkdir(parents=True)
    (project / "pyproject.toml").touch()
    for number in range(200_000):
        (project / f"data/many/{number % 200}/{number}.csv").write_text("a,b\n")
    (project / "data/large.bin").write_bytes(os.urandom(1 << 20) * 191)
    with open(far / "sparse.bin", "wb") as file:
        file.truncate(50 * 10**9)
    (project / "data/far").symlink_to(far)
    subprocess.run(["cellwall", "allow", "read", far], cwd=project, check=True, stdout=subprocess.DEVNULL)


def rows(scratch: Path) -> Iterator[Row]:
    (empty := scratch / "empty").mkdir()
    folder = scratch / "project/notebooks"
    with tempfile.TemporaryDirectory(dir="/dev/shm") as far:
        _lay_out(folder.parent, Path(far))
        yield alternate(
            "Start in that project, against an empty folder",
            lambda: start_to_result(SANDBOX, empty),
            lambda: start_to_result(SANDBOX, folder, share="project"),
            7,
        )
        with (
            kernel(SANDBOX, empty) as plain,
            kernel(STOCK, folder) as stock,
            kernel(SANDBOX, folder, share="project") as shared,
        ):
            shared.run("import os; assert os.path.getsize('../data/far/sparse.bin') == 50 * 10**9")
            for name, code, rounds in (
                ("Walk the 200,000 files, against stock", _WALK, 1),
                ("Read 2,000 small files", _SMALL, 3),
                ("Read 200 MB", _LARGE, 3),
            ):
                yield alternate(name, partial(stock.run, code), partial(shared.run, code), rounds)
            row = alternate("", lambda: plain.run("1"), lambda: shared.run("1"), 100)
            added = statistics.median(row.measured) - statistics.median(row.baseline)
            yield Row("Time that it adds to a cell, after all that", [], [added], 0.01)
