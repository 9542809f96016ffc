"""OCI images: a start, storing one, the disk for each sandbox, and a real test suite."""

import os
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from cellwall import Sandbox
from cellwall.store.home import Home
from driver import Row, alternate, timed

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.images import Layout, make_debian

_GIGABYTE = 10**9
# networkx ships its tests, and is pure Python.
_SUITE = "-m pytest -q -p no:cacheprovider --pyargs networkx.classes networkx.algorithms.shortest_paths"


def _packed(*folders: str | Path) -> bytes:
    return subprocess.run(["tar", "-cP", *folders], stdout=subprocess.PIPE, check=True).stdout


def _first_command(**profile: Any) -> float:
    started: list[Sandbox] = []
    try:
        return timed(lambda: (started.append(Sandbox.create(**profile)), started[0].commands.run("true")))
    finally:
        started[0].kill()


def _large(folder: Path, base: Path) -> Layout:
    """Debian, and then this environment's packages until they make a gigabyte."""
    chosen, size = [], 150 << 20
    for path in sorted(Path(sysconfig.get_path("purelib")).iterdir()):
        if size < _GIGABYTE:
            chosen.append(path)
            size += sum(each.lstat().st_size for each in path.rglob("*"))
    return Layout(folder, _packed(*chosen[::2]), _packed(*chosen[1::2]), base=base)


def _with_tar(image: Layout, folder: Path) -> float:
    def unpack() -> None:
        for layer in image.layers:
            command = ["tar", "-xzf", image.blob(layer["digest"]), "-C", folder, "--exclude=./dev/*"]
            subprocess.run(command, check=True, stderr=subprocess.DEVNULL)
        os.sync()

    folder.mkdir()
    try:
        return timed(unpack)
    finally:
        shutil.rmtree(folder)
        os.sync()


def _stored(image: Layout) -> float:
    """To the first command, so with its template."""
    try:
        return _first_command(image=image.reference, python="none")
    finally:
        subprocess.run(
            ["cellwall", "images", "delete", image.reference], check=True, stdout=subprocess.DEVNULL
        )
        os.sync()


def _used() -> float:
    return int(subprocess.check_output(["du", "-sx", "-B1", Home.current().path]).split()[0]) / 1e6


def _disk_for_another(image: str) -> float:
    before = _used()
    with Sandbox.create(image=image) as sandbox:
        sandbox.commands.run("true")
        return _used() - before


def _suite(scratch: Path, base: Path) -> Row:
    """The same Python and packages, at the same paths."""
    python = str(scratch / "venv/bin/python")
    subprocess.run(
        [sys.executable, "-m", "uv", "venv", "-q", "--python", sys.executable, scratch / "venv"], check=True
    )
    install = [
        "-m",
        "uv",
        "pip",
        "install",
        "-q",
        "--compile-bytecode",
        "--python",
        python,
        "networkx",
        "pytest",
    ]
    subprocess.run([sys.executable, *install], check=True)
    added = [scratch / "venv"] + [sys.base_prefix] * (sys.base_prefix != "/usr")
    image = Layout(scratch / "suite", _packed(*added), base=base)
    with Sandbox.create(image=image.reference, python="none", cell_timeout=None) as sandbox:

        def inside() -> None:
            assert (done := sandbox.commands.run(f"{python} {_SUITE}")).exit_code == 0, done

        outside = partial(
            subprocess.run, [python, *_SUITE.split()], cwd=scratch, check=True, capture_output=True
        )
        return alternate(
            "networkx's tests, against outside", partial(timed, outside), partial(timed, inside), 2, 2.5
        )


def rows(scratch: Path) -> Iterator[Row]:
    make_debian(scratch / "debian")
    image, plain = f"oci:{(base := scratch / 'debian/base')}", partial(_first_command, preload=[])
    for name, more in (("", {}), (", with `python=none`", {"python": "none"})):
        title = f"Start to first command{name}, against no image"
        yield alternate(title, plain, partial(_first_command, image=image, **more), 10, 1.2)
    yield Row("Disk for each further sandbox", [], [_disk_for_another(image)], 10, "MB")
    subprocess.run(["cellwall", "images", "delete", image], check=True, stdout=subprocess.DEVNULL)
    large = _large(scratch / "large", base)
    unpacking = partial(_with_tar, large, scratch / "tar")
    yield alternate("Store and start a 1 GB image, against tar", unpacking, partial(_stored, large), 2, 2)
    yield _suite(scratch, base)
