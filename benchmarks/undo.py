"""What steps cost in time, with pandas and a 100 MB frame loaded.

The baseline is the first release, whose snapshots are whole copies. It is taken from git's history.
"""

import asyncio
import io
import json
import os
import subprocess
import sys
import tarfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cellwall.model import control_calls as api
from cellwall.store.home import Home
from driver import SANDBOX, Kernel, Row, alternate, kernel
from rewinds import control_of, run_all
from steps import ANALYSIS, FRAME

FIRST_RELEASE = "6207125"
_SOURCES = ("kernel_provisioner", "guest")
_SERVE = """
import json, sys
from pathlib import Path
from driver import SANDBOX, kernel
with kernel(SANDBOX, Path.cwd(), share="none") as started:
    for line in sys.stdin:
        print(started.run(json.loads(line)), flush=True)
"""


class FirstRelease:
    """Its kernel is driven from a process that imports that release, with the same client."""

    def __init__(self, scratch: Path) -> None:
        here, tree = Path(__file__).parent, scratch / "first-release"
        archive = subprocess.check_output(["git", "archive", FIRST_RELEASE, *_SOURCES], cwd=here.parent)
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(tree, filter="data")
        # A home of its own, which shares the files of images so that sealing is quick.
        (home := scratch / "first-home").mkdir(0o700)
        for name in ("runtimes", "objects"):
            subprocess.run(["cp", "-al", Home.current().path / name, home], check=True)
        path = os.pathsep.join(map(str, [*(tree / each for each in _SOURCES), here]))
        self._options: dict[str, Any] = {
            "cwd": scratch,
            "env": os.environ | {"PYTHONPATH": path, "CELLWALL_HOME": str(home)},
            "text": True,
        }

    @contextmanager
    def kernel(self) -> Iterator["FirstRelease"]:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen([sys.executable, "-c", _SERVE], **pipes, **self._options) as self._process:
            yield self

    def run(self, code: str) -> float:
        assert self._process.stdin is not None and self._process.stdout is not None
        print(json.dumps(code), file=self._process.stdin, flush=True)
        return float(self._process.stdout.readline())


def _until_stepped(started: Kernel) -> None:
    control = control_of(started)
    while not any(
        each["undo"] == 0 and each["size"] is not None for each in asyncio.run(control.call(api.Steps()))
    ):
        time.sleep(0.1)
    time.sleep(0.3)


def _run_all(started: Kernel, stepped: bool) -> float:
    seconds = run_all(started, ANALYSIS)
    if stepped:
        _until_stepped(started)
    return seconds


def _at_the_worst_moment(started: Kernel) -> float:
    """The cell is sent as the guest is paused, which is when its draft gets the session's record."""
    started.run("x = 1")
    partial = Home.current().partial
    while not any(partial.glob("*/checkpoint/session.json")):
        time.sleep(0.001)
    seconds = started.run("x = 2")
    _until_stepped(started)
    return seconds


def _undo(started: Kernel) -> float:
    started.run("x = 3")
    _until_stepped(started)
    return started.run("%undo") + started.run("x")


def quiet(seconds: float) -> float:
    """Let what a move left to do in the background end, so that the other side does not meet it."""
    os.sync()
    time.sleep(0.5)
    return seconds


def rows(scratch: Path) -> Iterator[Row]:
    first = FirstRelease(scratch)
    with (
        kernel(SANDBOX, scratch, share="none", steps=0) as off,
        kernel(SANDBOX, scratch, share="none", steps=20) as on,
    ):
        for each in (off, on):
            each.run(FRAME)
        _until_stepped(on)
        yield alternate(
            "Run All, against `steps=0`", lambda: _run_all(off, False), lambda: _run_all(on, True), 5, 1.05
        )
    for name, baseline, measured, target in (
        (
            "Wait of a cell at the worst moment, against `%checkpoint`",
            "%checkpoint a",
            _at_the_worst_moment,
            0.5,
        ),
        ("`%undo` to the next result, against `%restore`", "%restore a\nx", _undo, 1.0),
    ):
        with first.kernel() as old, kernel(SANDBOX, scratch, share="none", steps=20) as new:
            old.run(f"{FRAME}\nx = 0\n%checkpoint a")
            new.run(f"{FRAME}\nx = 0")
            _until_stepped(new)
            yield alternate(
                name,
                lambda code=baseline: quiet(old.run(code)),
                lambda work=measured: quiet(work(new)),
                5,
                target,
            )
