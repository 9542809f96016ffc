"""Sealing against copying, and what one more package costs."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from cellwall.model.progress import silent
from cellwall.sealing.seal import seal
from cellwall.store.home import Home
from driver import Row, timed


def _megabytes(path: Path) -> float:
    return int(subprocess.check_output(["du", "-sk", path]).split()[0]) * 1024 / 1e6


def rows(scratch: Path) -> Iterator[Row]:
    environment = scratch / "venv"
    python, copies, seals = str(environment / "bin" / "python"), [], []

    def copy() -> None:
        subprocess.run(["cp", "-a", sys.prefix, environment], check=True)
        os.sync()

    for number in range(3):
        shutil.rmtree(environment, ignore_errors=True)
        home = Home(scratch / f"home-{number}")
        os.sync()
        copies.append(timed(copy))
        seals.append(timed(lambda home=home: seal(home, python, [], silent, None)))
    yield Row(
        f"Seal a {_megabytes(environment) / 1000:.1f} GB environment, against `cp -a` and `sync`",
        copies,
        seals,
        3,
    )

    before = _megabytes(home.path)
    (package := next(environment.glob("lib/*/site-packages")) / "one_more").mkdir()
    for number in range(20):
        (package / f"module{number}.py").write_text(f"DATA = {os.urandom(25_000).hex()!r}")
    yield Row(
        "Seal again with one more package of 1 MB",
        [],
        [timed(lambda: seal(home, python, [], silent, None))],
        10,
    )
    yield Row(
        "… more disk, while the old image is still in use", [], [_megabytes(home.path) - before], unit="MB"
    )
