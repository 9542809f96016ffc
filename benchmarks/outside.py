"""The gate and packages, against the stock kernel. The servers are its own, in a network of its own."""

import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from multiprocessing import Process
from pathlib import Path
from threading import Event

from driver import SANDBOX, STOCK, Kernel, Row, alternate, kernel

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.isolation import isolated
from support.small_world import PUBLIC, Site, World
from support.wheels import make_wheel

_SET_UP = """
import requests, threading
session = requests.Session()
def download(url):
    with session.get(url, stream=True) as reply, open("/dev/null", "wb") as file:
        file.writelines(reply.iter_content(1 << 20))
"""
_LOOP = """
def loop():
    while not stop.is_set():
        subprocess.run(["curl", "-s", "--limit-rate", "50M", "-o", "/dev/null", "http://files.test/megabytes/20"])
import subprocess; stop = threading.Event(); (thread := threading.Thread(target=loop)).start()
"""
_MANY = 50


def _serve(world: World, wheels: Path) -> None:
    with Site(PUBLIC, 80), Site(PUBLIC, 443, world.authority) as secure:
        secure.wheels = wheels
        Event().wait()


def _more_for_each(name: str, stock: Kernel, ours: Kernel, call: str, target: float | None) -> Row:
    code = f"for _ in range({_MANY}): {call}"
    row = alternate("", partial(stock.run, code), partial(ours.run, code), 7)
    more = (statistics.median(row.measured) - statistics.median(row.baseline)) / _MANY
    return Row(name, [], [more], target)


def _gate(scratch: Path) -> Iterator[Row]:
    secrets = {"KEY": {"from_env": "HOME", "hosts": ["api.test"]}}
    with (
        kernel(STOCK, scratch) as stock,
        kernel(
            SANDBOX, scratch, network=["files.test", "api.test"], secrets=secrets, network_limit="1TiB"
        ) as ours,
    ):
        for each in (stock, ours):
            each.run(_SET_UP)
        for name, url, target in (
            ("A 200 MB download, over TLS", "https://files.test", 2),
            ("… in the clear", "http://files.test", 2),
            ("… from a secret's host", "https://api.test", None),
        ):
            code = f"download('{url}/megabytes/191')"
            yield alternate(name, partial(stock.run, code), partial(ours.run, code), 5, target)
        code = "!curl -s --limit-rate 110M -o /dev/null https://files.test/megabytes/191"
        name = "… over TLS, by curl at the pace of a gigabit line"
        yield alternate(name, partial(stock.run, code), partial(ours.run, code), 5, 2)
        for name, call, bound in (
            ("A small request, more than stock", "session.get('https://files.test/')", 0.003),
            ("… on a new connection", "requests.get('http://files.test/')", 0.003),
            ("… to a secret's host", "session.get('https://api.test/')", None),
        ):
            yield _more_for_each(name, stock, ours, call, bound)
        for each, name, bound in (
            (ours, "A trivial cell during a download of 50 MB/s, against none", 1.2),
            (stock, "… the same in the stock kernel", None),
        ):
            quiet = [each.run("1") for _ in range(200)]
            each.run(_LOOP)
            during = [each.run("1") for _ in range(200)]
            each.run("stop.set(); thread.join()")
            yield Row(name, quiet, during, bound)


def _packages(scratch: Path) -> Iterator[Row]:
    def install(name: str, **profile: object) -> float:
        with kernel(name, scratch, **profile) as started, tempfile.TemporaryDirectory(dir=scratch) as target:
            # The stock kernel's goes into a folder of its own, to leave this environment as it is.
            started.run(f"import os, sys; sys.path.append({target!r}); os.environ['PIP_TARGET'] = {target!r}")
            return started.run("%pip install small\nimport small")

    name = "`%pip install` and import of a small, cached package"
    yield alternate(name, partial(install, STOCK), partial(install, SANDBOX, packages="any"), 5, 1.5)


def rows(scratch: Path) -> Iterator[str]:
    with subprocess.Popen(
        isolated([sys.executable, __file__, scratch]), stdout=subprocess.PIPE, text=True
    ) as inner:
        assert inner.stdout is not None
        yield from map(str.rstrip, inner.stdout)
    if inner.returncode:
        raise RuntimeError("the benchmark of the gate failed")


def main(scratch: Path) -> None:
    world = World(scratch)
    make_wheel(scratch / "wheels", "small")
    os.environ["PIP_INDEX_URL"] = "https://index.test/simple"
    Process(target=_serve, args=(world, scratch / "wheels"), daemon=True).start()
    for group in (_gate, _packages):
        for row in group(scratch):
            print(row, flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
