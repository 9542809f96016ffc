"""Code in the sandbox calls the functions that its caller has exposed."""

import asyncio
import dataclasses
import functools
import subprocess
import sys
import threading
from typing import Literal

import pytest

from cellwall import AsyncSandbox, Sandbox
from cellwall.session.outside import host_functions
from support.kernels import cellwall, cellwall_json, wait_until

SECRET = "sk-" + "never-in-the-guest"
HOST = "from cellwall_guest import host\n"


@dataclasses.dataclass
class Point:
    x: int


class Unpaid(LookupError):
    pass


def search(
    query: str, limit: int = 3, *, order: Literal["new", "old"] = "new", key: str = SECRET
) -> list[str]:
    """Find documents."""
    if query == "unpaid":
        raise Unpaid("pay first")
    return [f"{query} {order}"] * limit


def value(sandbox, code):
    run = sandbox.run_code(HOST + code)
    return run.text if run.error is None else f"{run.error.name}: {run.error.value}"


@pytest.mark.remote
def test_arguments_are_checked_and_only_json_crosses(sandbox, refused):
    async def later(point: Point, *more: float):
        await asyncio.sleep(0)
        return point.x + sum(more)

    assert sandbox.expose(search) is search
    sandbox.expose(later)
    sandbox.expose(functools.partial(search, order="old"), "old")
    sandbox.expose(lambda size: "x" * size if size else {1}, "make")
    sandbox.expose(sys.exit)
    for code, expected in {
        "host.search('é', 1), host.later({'x': 1}, 1, 0.5), host.old('a', 1)": "(['é new'], 2.5, ['a old'])",
        "len(host.make(4_000_000))": "4000000",
        "host.search()": "TypeError: search(): missing a required argument: 'query'",
        "host.search('a', '2')": "TypeError: search(): limit: Input should be a valid integer",
        "host.search('a', order='x')": "TypeError: search(): order: Input should be 'new' or 'old'",
        "host.later({})": "TypeError: later(): point.x: Field required",
        "host.old('a', order='new')": "TypeError: old(): got an unexpected keyword argument 'order'",
        "host.search(object())": "TypeError: only JSON passes to the host",
        "host.search('x' * 5_000_000)": "ValueError: The arguments are over 4 MiB",
        "host.make(5_000_000)": "ValueError: The value of make is over 4 MiB",
        "host.make(0)": "TypeError: Object of type set is not JSON",
        "host.exit(3)": "SystemExit: 3",
        "host.absent()": "HostError: No host function is named absent. There are: exit, later, make, old, search.",
        "try: host.search('unpaid')\nexcept LookupError as error: e = error\ne.type, isinstance(e, host.HostError)": "('Unpaid', True)",
    }.items():
        assert value(sandbox, code).startswith(expected), code
    failed = sandbox.run_code("host.search('unpaid')").error
    assert failed.value == "pay first" and "test_host_functions" not in failed.traceback
    signature = (
        "(query: str, limit: int = 3, *, order: Literal['new', 'old'] = ..., key: str = ...) -> list[str]"
    )
    assert (
        value(
            sandbox,
            "host.functions()['search'] == " + repr({"signature": signature, "doc": "Find documents."}),
        )
        == "True"
    )
    assert "Find documents" in sandbox.run_code("host.search?").results[0].text
    assert sandbox.commands.run(f"python -c \"{HOST}print(host.search('a', 1))\"").stdout == "['a new']\n"

    def unfit(lock: threading.Thread): ...

    for function, words in (
        (lambda: 1, "Give another as `name`"),
        (unfit, "cannot be checked"),
        (5, "a function"),
    ):
        with refused("invalid_argument", words):
            sandbox.expose(function)


@pytest.mark.remote
@pytest.mark.thorough
def test_they_outlast_sleep_and_reach_forks_and_fail_at_once_without_their_caller(sandbox):
    sandbox.expose(search)
    assert value(sandbox, "host.search('a', 1)") == "['a new']"
    sandbox.pause()
    assert value(sandbox, "host.search('b', 1)") == "['b new']"
    with sandbox.fork()[0] as fork:
        assert value(fork, "host.search('c', 1)") == "['c new']"
    program = f"""
import os, time
from cellwall import Sandbox
Sandbox.connect({sandbox.sandbox_id!r}).expose(lambda: os._exit(0), "leave")
print(flush=True); time.sleep(600)
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as caller:
        caller.stdout.readline()
        assert "went away during the call" in value(sandbox, "host.leave()")
    assert (
        "has gone" in value(sandbox, "host.leave()")
        and value(sandbox, "list(host.functions())") == "['search']"
    )


def test_concurrency_is_bounded_on_the_host_and_an_interrupted_call_spoils_no_other(where):
    async def main():
        inside, release = [], asyncio.Event()

        async def hold(number):
            inside.append(number)
            await release.wait()
            return number

        # Past the guest's own module, which would wait its turn.
        flood = """
import socket, time
lines = [socket.socket(socket.AF_UNIX) for _ in range(30)]
for line in lines:
    line.connect("\\0cellwall-functions"); line.sendall(b'{"call": "hold", "args": [0], "kwargs": {}}\\n')
time.sleep(1)
for line in lines: line.close()
"""
        async with await AsyncSandbox.create(preload=[]) as sandbox:
            await sandbox.expose(hold)
            await sandbox.run_code(flood)
            while len(inside) < 16:
                await asyncio.sleep(0.02)
            assert (await sandbox.run_code(HOST + "host.hold(1)", 0.5)).error.code == "cell_timeout"
            assert len(inside) == 16
            release.set()
            while len(inside) < 31:
                await asyncio.sleep(0.02)
            code = "from concurrent.futures import ThreadPoolExecutor as Pool\nlist(Pool(40).map(host.hold, range(99))) == list(range(99))"
            assert (await sandbox.run_code(code)).text == "True"

    asyncio.run(main())


def test_past_a_burst_calls_are_paced(monkeypatch):
    waits = []

    async def sleep(seconds):
        waits.append(seconds)

    async def main():
        monkeypatch.setattr(host_functions, "time", type("Frozen", (), {"monotonic": lambda: 0}))
        monkeypatch.setattr(asyncio, "sleep", sleep)
        functions = host_functions.HostFunctions(type("Session", (), {"on_adopt": []}), None, None)
        for _ in range(host_functions.MOST_IN_A_BURST + host_functions.MOST_A_SECOND):
            await functions._pace()

    asyncio.run(main())
    assert len(waits) == host_functions.MOST_A_SECOND and waits[-1] == 1


def test_calls_are_in_the_audit_log_and_nonsense_is_refused():
    with Sandbox.create(preload=[], env={"KEY": "a-private-value"}) as sandbox:
        sandbox.expose(search)
        value(sandbox, "import os; host.search(os.environ['KEY']); host.search('unpaid')")
        for line in (b"[1]", b'{"call": "search"}', b'{"call": {}}', b"[" * 100_000):
            code = f"import socket; s = socket.socket(1); s.connect('\\0cellwall-functions'); s.sendall({line!r} + b'\\n'); s.recv(99)"
            assert "HostError" in value(sandbox, code)

    def calls():
        records = cellwall_json("log")
        return [
            (each["name"], each["ename"], each["arguments"])
            for each in records
            if each["event"] == "host_call"
        ]

    assert wait_until(calls) == [
        ("search", None, '{"args": ["[env KEY]"], "kwargs": {}}'),
        ("search", "Unpaid", '{"args": ["unpaid"], "kwargs": {}}'),
    ]
    assert "search Unpaid" in cellwall("log").stdout
