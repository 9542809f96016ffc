"""What steps cost in time, with pandas and a 100 MB frame loaded."""

import asyncio
import os
import time
from collections.abc import Iterator
from pathlib import Path

from cellwall.model import control_calls as api
from cellwall.store.home import Home
from driver import SANDBOX, Kernel, Row, alternate, kernel
from rewinds import control_of, run_all
from steps import ANALYSIS, FRAME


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


def _quiet(seconds: float) -> float:
    """Let what a move left to do in the background end, so that the other side does not meet it."""
    os.sync()
    time.sleep(0.5)
    return seconds


def rows(scratch: Path) -> Iterator[Row]:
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
    for name, baseline, measured in (
        ("Wait of a cell at the worst moment, against `%checkpoint`", "%checkpoint a", _at_the_worst_moment),
        ("`%undo` to the next result, against `%restore`", "%restore a\nx", _undo),
    ):
        with (
            kernel(SANDBOX, scratch, share="none", steps=0) as off,
            kernel(SANDBOX, scratch, share="none", steps=20) as on,
        ):
            off.run(f"{FRAME}\nx = 0\n%checkpoint a")
            on.run(f"{FRAME}\nx = 0")
            _until_stepped(on)
            yield alternate(
                name,
                lambda code=baseline: _quiet(off.run(code)),
                lambda work=measured: _quiet(work(on)),
                5,
                None,
            )
