"""What steps cost on the disk, with pandas and a 100 MB frame loaded. `undo` has what they cost in time."""

import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from cellwall import Sandbox
from cellwall.store.checkpoints.checkpoints import Checkpoints
from cellwall.store.checkpoints.pools import size_of
from cellwall.store.home import Home
from cellwall.store.running import live_runs
from driver import Row

_MB, _MIB = 1e6, 1 << 20
FRAME = """
import numpy as np, pandas as pd, matplotlib.pyplot as plt
rng = np.random.default_rng(0)
df = pd.DataFrame(rng.random((1_250_000, 10)), columns=list("abcdefghij"))
"""
ANALYSIS = [
    "df.head()",
    "df.shape, df.dtypes",
    "df.describe()",
    "df.isna().sum()",
    "df['group'] = (df.a * 10).astype('int8')",
    "df.group.value_counts()",
    "means = df.groupby('group').mean(); means",
    "means.b.plot.bar()",
    "top = df.nlargest(1000, 'c')",
    "top.corr()",
    "df['ratio'] = df.d / (df.e + 1)",
    "df.ratio.quantile([0.1, 0.5, 0.9])",
    "df.ratio.hist(bins=50)",
    "sample = df.sample(20_000, random_state=0)",
    "fit = np.polyfit(sample.d, sample.ratio, 2); fit",
    "def predict(x):\n    return np.polyval(fit, x)",
    "(predict(sample.d) - sample.ratio).abs().mean()",
    "summary = sample.pivot_table(index='group', values=['ratio', 'f'])",
    "summary.to_csv('summary.csv')",
]


def _on_disk(home: Home) -> int:
    """In blocks, with the template's pages, as `du` would say."""
    folders = (home.checkpoints, home.pages)
    return sum(path.lstat().st_blocks * 512 for folder in folders for path in folder.rglob("*"))


def _supervisor_memory(home: Home, sandbox: Sandbox) -> float:
    pid = next(each.pid for each in live_runs(home).values() if each.id == sandbox.sandbox_id)
    return psutil.Process(pid).memory_info().rss / _MB


def _disk(home: Home) -> Iterator[Row]:
    with Sandbox.create(steps=20) as sandbox:
        for cell in (FRAME, *ANALYSIS):
            assert sandbox.run_code(cell).error is None
        sandbox.steps()
        steps = Checkpoints(home).scan()[0]
        whole = sum(each.size for each in steps) / _MB
        name = f"Disk for {len(steps)} steps of an analysis, against whole snapshots"
        yield Row(name, [whole], [_on_disk(home) / _MB], 0.15, "MB")
        base = sum(map(size_of, home.pages.glob("template-*")))
        yield Row(
            "… without the template's pages, which all kernels share",
            [whole],
            [(_on_disk(home) - base) / _MB],
            None,
            "MB",
        )
    with Sandbox.create(steps=20) as sandbox:
        sandbox.run_code(FRAME)
        sizes = []
        for number in range(8):
            sandbox.steps()
            time.sleep(0.2)  # The raw snapshot is removed in the background.
            before = _on_disk(home)
            sandbox.run_code(f"x{number} = df.a.iloc[{number}] + 1")
            sandbox.steps()
            sizes.append((_on_disk(home) - before) / _MB)
        yield Row("Disk for a step after a small cell", [], sizes, 8, "MB")


def _sleeping(home: Home) -> Iterator[Row]:
    sandboxes = []
    try:
        for number in range(20):
            sandboxes.append(sandbox := Sandbox.create())
            sandbox.run_code(f"import pandas as pd; df = pd.DataFrame({{'a': range({number} + 10)}}); df")
            sandbox.pause()
        yield Row(
            "Disk for 20 sleeping kernels, with their template's pages",
            [],
            [_on_disk(home) / _MIB],
            250,
            "MiB",
        )
    finally:
        for sandbox in sandboxes:
            sandbox.kill()


def _memory(home: Home) -> Iterator[Row]:
    def after(heap: int, cells: int) -> list[float]:
        with Sandbox.create(steps=cells + 1, preload=[]) as sandbox:
            sandbox.run_code(f"import random; heap = [random.randbytes(1 << 20) for _ in range({heap})]")
            for number in range(cells - 1):
                sandbox.run_code(f"x = {number}")
            sandbox.undo()
            return [_supervisor_memory(home, sandbox)]

    small = after(100, 4)
    yield Row(
        "The supervisor's memory after an undo: a 1,000 MiB heap against 100",
        small,
        after(1000, 4),
        1.1,
        "MB",
    )
    yield Row("… 40 steps against 4", small, after(100, 40), 1.1, "MB")


def rows(scratch: Path) -> Iterator[Row]:
    for group in (_disk, _sleeping, _memory):
        yield from group(Home.current())
