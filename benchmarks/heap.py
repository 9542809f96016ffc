"""Saving a 1 GiB heap and getting it back, against the first release, whose snapshots are whole copies."""

from collections.abc import Iterator
from pathlib import Path

from driver import SANDBOX, Kernel, Row, alternate, kernel
from undo import FirstRelease, quiet

_NEW_HEAP = "import numpy; heap = None; heap = numpy.random.default_rng().bytes(1 << 30)"


def rows(scratch: Path) -> Iterator[Row]:
    with FirstRelease(scratch).kernel() as old, kernel(SANDBOX, scratch, share="none", steps=0) as new:

        def compare(name: str, before: str, cells: list[str], rounds: int, target: float | None) -> Row:
            def seconds(started: Kernel | FirstRelease) -> float:
                started.run(before)
                return quiet(sum(map(started.run, cells)))

            return alternate(name, lambda: seconds(old), lambda: seconds(new), rounds, target)

        sleep = ["%hibernate", "1"]
        yield compare("Save and wake with a 1 GiB heap of new, random bytes", _NEW_HEAP, sleep, 3, 1.3)
        yield compare("`%checkpoint` of such a heap", _NEW_HEAP, ["%checkpoint a"], 2, None)
        yield compare("… again, with the heap unchanged", "1", ["%checkpoint a"], 2, None)
        yield compare("Save and wake when a checkpoint or a step holds the heap", "1", sleep, 3, 1.3)
