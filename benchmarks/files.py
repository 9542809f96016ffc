"""What large inputs, many inputs and a large artifact cost."""

import hashlib
import os
import statistics
from collections.abc import Iterator
from pathlib import Path

from driver import SANDBOX, Row, alternate, kernel, start_to_result, timed
from memory import memory_of

_BLOCK = 1 << 20


def _copy_and_hash(source: Path, target: Path) -> None:
    digest = hashlib.sha256()
    with open(source, "rb") as reader, open(target, "wb") as writer:
        while block := reader.read(_BLOCK):
            digest.update(block)
            writer.write(block)
    target.unlink()


def _fill(path: Path, blocks: int) -> None:
    block = os.urandom(_BLOCK)
    with open(path, "wb") as file:
        for _ in range(blocks):
            file.write(block)
        os.fsync(file.fileno())


def rows(scratch: Path) -> Iterator[Row]:
    empty, large, many = (scratch / name for name in ("empty", "large", "many"))
    for folder in (empty, large, *(many / str(number) for number in range(100))):
        folder.mkdir(parents=True)
    _fill(large / "input.bin", 2048)
    for number in range(5000):
        (many / str(number % 100) / f"{number}.csv").write_text("a,b\n")

    name = "Start beside a 2 GiB input, against an empty folder"
    yield alternate(
        name, lambda: start_to_result(SANDBOX, empty), lambda: start_to_result(SANDBOX, large), 9, 1.1
    )
    with kernel(SANDBOX, empty) as plain, kernel(SANDBOX, large) as beside:
        plain.run("1")
        beside.run("assert len(open('input.bin', 'rb').read(10)) == 10")
        yield Row("… memory", [memory_of(plain.processes())], [memory_of(beside.processes())], unit="MB")
    with kernel(SANDBOX, empty) as plain, kernel(SANDBOX, many) as beside:
        row = alternate("", lambda: plain.run("1"), lambda: beside.run("1"), 100)
        added = statistics.median(row.measured) - statistics.median(row.baseline)
        yield Row("Time that a 5,000-file folder adds to a cell", [], [added], 0.01)

    _fill(scratch / "source", 191)
    with kernel(SANDBOX, empty, outputs="none") as sandbox:
        supervisor = sandbox.processes()[0]

        def collect() -> float:
            # Written in a cache folder first, which is not collected, so that only the way out is timed.
            sandbox.run(
                "import os; os.makedirs('.cache', exist_ok=True)\n"
                "open('.cache/x', 'wb').write(os.urandom(1 << 20) * 191)"
            )
            seconds = sandbox.run("os.rename('.cache/x', 'out.bin')")
            assert sandbox.reply["metadata"]["cellwall"]["artifacts"]
            return seconds

        def peak() -> float:
            lines = Path(f"/proc/{supervisor.pid}/status").read_text().splitlines()
            return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) * 1024 / 1e6

        before = peak()
        row = alternate(
            "Collect a 200 MB artifact, against a local copy and hash",
            lambda: timed(lambda: _copy_and_hash(scratch / "source", scratch / "target")),
            collect,
            3,
        )
        yield row
        yield Row("… the same, against 100 MB/s", [], row.measured, 2.0)
        yield Row("… growth of the supervisor's peak memory", [], [peak() - before], unit="MB")
