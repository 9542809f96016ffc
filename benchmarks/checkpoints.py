"""Saving and restoring a large heap against plain file I/O, and a sleeping kernel's memory."""

import os
from collections.abc import Iterator
from pathlib import Path

from cellwall.store.checkpoints.checkpoints import Checkpoints
from cellwall.store.home import Home
from driver import SANDBOX, Row, kernel, timed
from memory import memory_of

_BLOCK = 1 << 20
_LINEAR = 10.24


def _write(path: Path, size: int) -> None:
    block = os.urandom(_BLOCK)
    with open(path, "wb", buffering=0) as file:
        for _ in range(size // _BLOCK):
            file.write(block)
        os.fsync(file.fileno())


def _read(path: Path) -> None:
    """Into memory that is kept, as a restore must."""
    path.read_bytes()


def _evict(*paths: Path) -> None:
    for path in paths:
        with open(path, "rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def _stored(home: Home) -> set[Path]:
    return {*home.checkpoints.glob("*/*/snapshot/*"), *home.pages.glob("*/*.pack")}


def rows(scratch: Path) -> Iterator[Row]:
    home, plain = Home.current(), scratch / "plain"
    measured = []
    for heap, label in ((100 << 20, "100 MiB"), (1 << 30, "1 GiB")):
        times: dict[str, list[float]] = {
            name: [] for name in ("write", "save", "read", "wake", "cold read", "cold wake")
        }
        with kernel(SANDBOX, scratch, share="none") as sandbox:
            sandbox.run(f"import numpy; heap = numpy.random.default_rng().bytes({heap})")
            times["cell"] = [sandbox.run("1") for _ in range(50)]
            awake = memory_of(sandbox.processes())
            for cache in ("", "cold ") * 3:
                others = _stored(home)
                os.sync()
                times["save"].append(sandbox.run("%hibernate"))
                saved = _stored(home) - others
                asleep = sum(each.memory_info().rss for each in sandbox.processes()) / 1e6
                size = Checkpoints(home).scan()[0][-1].size
                times["write"].append(timed(lambda size=size: _write(plain, size)))
                if cache:
                    _evict(plain, *saved)
                times[f"{cache}read"].append(timed(lambda: _read(plain)))
                times[f"{cache}wake"].append(sandbox.run("1"))
                plain.unlink()
        target = 2.5 if heap == 1 << 30 else None
        yield Row(f"Save a {label} heap, against a write and `fsync`", times["write"], times["save"], target)
        yield Row(
            "… wake to a result, against a read from the page cache", times["read"], times["wake"], target
        )
        yield Row(
            "… wake to a result, against a read from the disk", times["cold read"], times["cold wake"], target
        )
        yield Row("… resident memory while asleep", [], [asleep], 40, "MB")
        measured.append(times | {"memory": [awake]})
    small, large = measured
    yield Row("Save, a 1 GiB heap against 100 MiB", small["save"], large["save"], _LINEAR)
    yield Row("… wake to a result", small["wake"], large["wake"], _LINEAR)
    yield Row("… a trivial cell", small["cell"], large["cell"], _LINEAR)
    yield Row("… memory while awake", small["memory"], large["memory"], _LINEAR, "MB")
