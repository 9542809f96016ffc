"""What an agent's program pays: a host function's call, a command, and a cell through a server."""

import os
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from cellwall import Sandbox
from driver import STOCK, Row, alternate, kernel, timed

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.served import served

_MANY = 50


def _add(one: int, other: int) -> int:
    return one + other


def _call(sandbox: Sandbox) -> float:
    """The mean of several, by the guest's clock."""
    code = (
        f"began = perf_counter()\nfor n in range({_MANY}): host.add(n, 1)\n(perf_counter() - began) / {_MANY}"
    )
    return float(sandbox.run_code(code).text or "")


def _cell(sandbox: Sandbox) -> float:
    return timed(lambda: sandbox.run_code("1"))


def rows(scratch: Path) -> Iterator[Row]:
    os.chdir(scratch)
    with (
        served(scratch, ada={}) as server,
        Sandbox.create() as near,
        Sandbox.create(**server.of("ada")) as far,
        kernel(STOCK, scratch) as stock,
    ):
        for each in (near, far):
            each.expose(_add, "add")
            each.run_code("from cellwall_guest import host; from time import perf_counter")
        trivial = partial(stock.run, "1")
        yield alternate(
            "A host function's call, against a stock trivial cell", trivial, partial(_call, near), 30, 0.5
        )
        yield alternate(
            "… against the SDK's trivial cell", partial(_cell, near), partial(_call, near), 5, 0.5
        )
        yield alternate(
            "… through a server, against its trivial cell", partial(_cell, far), partial(_call, far), 30, 0.5
        )
        yield alternate("A trivial cell through a server, against stock", trivial, partial(_cell, far), 100)
        in_stock = partial(stock.run, "import subprocess; subprocess.run(['bash', '-c', 'true'])")
        command = partial(timed, lambda: near.commands.run("true"))
        yield alternate("The command `true`, against `subprocess` in a stock cell", in_stock, command, 50)
    os.chdir("/")
