"""What a shared project costs: 4,000 small images, then 200,000 files and 50 GB on another file system."""

import os
import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from PIL import Image

from driver import SANDBOX, STOCK, Row, alternate, kernel, settle, start_to_result

_WALK = "import os; assert sum(len(names) for _, _, names in os.walk('../data/many')) == 200_000"
_LARGE = "with open('../data/large.bin', 'rb') as file:\n    while file.read(1 << 20): pass"

_IMAGES = 4000
_LOADER = """
import multiprocessing, os, random
import numpy
from PIL import Image
paths = [f"{top}/{{n % 10}}/{{n}}.jpg" for n in range({count})]
random.Random(0).shuffle(paths)
def load(batch):
    return numpy.stack([Image.open(path).convert("RGB").resize((64, 64)) for path in batch])
batches = [paths[start : start + 32] for start in range(0, len(paths), 32)]
"""
_WALK_IMAGES = "assert sum(len(names) for _, _, names in os.walk({top!r})) == len(paths)"
_READ_IMAGES = "for path in paths:\n    with open(path, 'rb') as file: file.read()"
_WORKERS = "workers = multiprocessing.get_context('fork').Pool(2)"
_EPOCH = "assert sum(map(len, workers.imap(load, batches))) == len(paths)"


def _lay_out_images(folder: Path) -> None:
    """JPEGs of 20 kB, in ten folders."""
    chance = random.Random(0)
    for number in range(_IMAGES):
        (place := folder / str(number % 10)).mkdir(parents=True, exist_ok=True)
        noise = Image.frombytes("RGB", (50, 50), chance.randbytes(50 * 50 * 3))
        noise.resize((256, 256)).save(place / f"{number}.jpg", quality=80)


def _image_rows(folder: Path, top: str, **profile: str) -> Iterator[Row]:
    """Each first time is in a new kernel. The stock kernel's files are in the page cache throughout."""
    _lay_out_images(folder / top)
    time.sleep(2)  # A file that is younger is searched for keys each time.
    walk, times = _WALK_IMAGES.format(top=top), dict[str, tuple[list[float], list[float]]]()
    series = (
        {"Walk them, the first time": walk, "… again": walk},
        {"Read them, the first time": _READ_IMAGES, "Read them again": _READ_IMAGES, "": _WORKERS}
        | {"An epoch that decodes them, with two workers": _EPOCH},
    )
    for cells in series * 5:
        with kernel(STOCK, folder) as stock, kernel(SANDBOX, folder, **profile) as shared:
            for each in (stock, shared):
                each.run(_LOADER.format(top=top, count=_IMAGES))
            for name, code in cells.items():
                for each, taken in zip((stock, shared), times.setdefault(name, ([], [])), strict=True):
                    settle()
                    taken.append(each.run(code))
            if "" in cells:
                stock.run("workers.terminate()")
    del times[""]
    for (name, taken), target in zip(times.items(), (20, 20, 20, 8, 1.5), strict=True):
        yield Row(f"`{top}`: {name}", *taken, target)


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
    (images := scratch / "images/notebooks").mkdir(parents=True)
    (images.parent / "pyproject.toml").touch()
    yield from _image_rows(images, "../data", share="project")
    yield from _image_rows(images, "data")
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
                ("Read 200 MB", _LARGE, 3),
            ):
                yield alternate(name, partial(stock.run, code), partial(shared.run, code), rounds)
            row = alternate("", lambda: plain.run("1"), lambda: shared.run("1"), 100)
            added = statistics.median(row.measured) - statistics.median(row.baseline)
            yield Row("Time that it adds to a cell, after all that", [], [added], 0.01)
