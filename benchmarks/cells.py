"""The fixed cost of a cell and of a message, against the stock ipykernel.

Run alone, it uses the current CELLWALL_HOME, which must be set up: python benchmarks/cells.py [word ...]
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from driver import HEADER, SANDBOX, STOCK, Kernel, Row, alternate, kernel

# Gives a function that does one round of work in the kernel, and returns the seconds that it took.
Preparation = Callable[[Kernel], Callable[[], float]]

# Only the first, which is not counted, loads anything. `speed` goes on to weigh the kernel with pandas.
_TRIVIAL = "import pandas"
_BACK_TO_BACK = 25
_SMALL_CELLS = ("x = {n}", "x + 1", "print(x)", "y = [x] * 3") * 50
_DISPLAYS = 1000
_WIDGETS = """
import ipywidgets
slider, twice = ipywidgets.IntSlider(max=10**9), ipywidgets.IntText()
slider.observe(lambda change: setattr(twice, "value", 2 * change.new), "value")
display(slider, twice)
"""


@dataclass(frozen=True)
class Work:
    name: str
    prepare: Preparation
    rounds: int
    target: float

    def compare(self, stock: Kernel, sandbox: Kernel, rounds: int | None = None) -> Row:
        baseline, measured = self.prepare(stock), self.prepare(sandbox)
        return alternate(self.name, baseline, measured, rounds or self.rounds, self.target)


def _trivial(running: Kernel) -> Callable[[], float]:
    return lambda: running.run(_TRIVIAL)


def _back_to_back(running: Kernel) -> Callable[[], float]:
    """Each cell is sent when the reply to the one before has come. A round gives the mean of its cells."""

    def once() -> float:
        began = time.perf_counter()
        for _ in range(_BACK_TO_BACK):
            request = running.submit(_TRIVIAL)
            running.wait_for_reply()
        seconds = time.perf_counter() - began
        running.wait_for_idle(request)
        return seconds / _BACK_TO_BACK

    return once


def _run_all(running: Kernel) -> Callable[[], float]:
    def once() -> float:
        began = time.perf_counter()
        requests = [running.submit(code.format(n=n)) for n, code in enumerate(_SMALL_CELLS)]
        for request in requests:
            running.wait_for_idle(request)
            running.wait_for_reply()
        return time.perf_counter() - began

    return once


def _displays(running: Kernel) -> Callable[[], float]:
    def once() -> float:
        began = time.perf_counter()
        request = running.submit(f"for n in range({_DISPLAYS}): display(n)")
        shown = sum(each["msg_type"] == "display_data" for each in running.outputs(request))
        running.wait_for_reply()
        if shown != _DISPLAYS:
            raise RuntimeError(f"{shown} of {_DISPLAYS} displays came")
        return time.perf_counter() - began

    return once


def _widget(running: Kernel) -> Callable[[], float]:
    """From a move of a slider until the widget that its observer changes has sent its new value."""
    shown = [each["content"] for each in running.outputs(running.submit(_WIDGETS))]
    running.wait_for_reply()
    view = "application/vnd.jupyter.widget-view+json"
    slider, twice = (each["data"][view]["model_id"] for each in shown if view in each.get("data", ()))
    position = 0

    def once() -> float:
        nonlocal position
        position += 1
        move = {"method": "update", "state": {"value": position}, "buffer_paths": []}
        began = time.perf_counter()
        request = running.send("comm_msg", {"comm_id": slider, "data": move})
        for content in (each["content"] for each in running.outputs(request)):
            if content.get("comm_id") == twice and content["data"]["state"] == {"value": 2 * position}:
                seconds = time.perf_counter() - began
                running.wait_for_idle(request)
                return seconds
        raise RuntimeError("the second widget's update did not come")

    return once


TRIVIAL = Work("Trivial cell, to reply and idle", _trivial, 300, 1.2)
_WORKS = (
    TRIVIAL,
    Work("Trivial cell, to the reply alone, back to back", _back_to_back, 15, 1.2),
    Work("Run All of 200 small cells", _run_all, 5, 1.2),
    Work("1,000 small displays in a cell", _displays, 5, 1.5),
    Work("A widget's round trip", _widget, 200, 1.3),
)


def rows(scratch: Path, works: Sequence[Work] = _WORKS) -> Iterator[Row]:
    with kernel(STOCK, scratch) as stock, kernel(SANDBOX, scratch) as sandbox:
        for work in works:
            yield work.compare(stock, sandbox)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", metavar="word", help="run only rows that have one in their name")
    words = [each.lower() for each in parser.parse_args().words]
    works = [each for each in _WORKS if not words or any(word in each.name.lower() for word in words)]
    if not works:
        parser.error(f"no row has that in its name. They are: {'; '.join(each.name for each in _WORKS)}")
    print(HEADER, flush=True)
    with tempfile.TemporaryDirectory(prefix="cellwall-benchmark-") as scratch:
        for row in rows(Path(scratch), works):
            print(row, flush=True)


if __name__ == "__main__":
    main()
