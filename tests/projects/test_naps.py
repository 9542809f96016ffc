"""A kernel sleeps while its cell waits for a person, and the cell then goes on from that very call."""

import os
import signal

import pytest

from support.kernels import cellwall_json, wait_until
from support.projects import card, click, close_page, open_page

BEFORE = "import ctypes, os, subprocess\nruns = globals().get('runs', 0) + 1\nprint('before')\n"
READ = "open('../data/raw/x.csv').read()"
POOL = """from concurrent.futures import ThreadPoolExecutor
list(ThreadPoolExecutor(3).map(os.path.exists, ['../data/raw/x.csv', '../models', '../none']))"""
WAITS = {
    "file": (READ, "raw"),
    "variable": ("os.getenv('STAGE')", "prod"),
    "child": ("subprocess.getoutput('cat ../data/raw/x.csv')", "raw"),
    "compiled": ("ctypes.PyDLL(None).access(b'../data/raw/x.csv', 0)", 0),
    "listing": ("'models' in os.listdir('..')", True),
    "threads": (POOL, [True, True, False]),
}


def nap(kernel):
    request = card(kernel)
    kernel.control("set_idle_timeout", timeout=0.4)
    wait_until(lambda: kernel.control("info")["state"] == "hibernated")
    kernel.control("set_idle_timeout", timeout=None)
    assert kernel.control("info")["memory_used"] == 0 and card(kernel) == request


def test_each_kind_of_wait_goes_on_after_a_nap_and_nothing_runs_twice(kernels):
    kernel = open_page(kernels.start(environ={"STAGE": "prod"}))
    for number, (code, value) in enumerate(WAITS.values(), 1):
        running, behind = kernel.submit(BEFORE + code), kernel.submit("runs")
        nap(kernel)
        click(kernel)
        result = kernel.finish(running)
        assert (result.value, result.stdout, kernel.finish(behind).value) == (value, "before\n", number)
        for grant in kernel.control("grants"):
            kernel.control("revoke", grant=grant["id"])


@pytest.mark.microvm
def test_a_file_that_is_open_across_a_nap_is_applied_whole(kernels, folder):
    kernel = open_page(kernels.start())
    kernel.control("grant", kind="write", subject=str(folder))
    running = kernel.submit(f"""
with open('early.csv', 'w') as early, open('late.csv', 'w') as late:
    print('a', file=early, flush=True), print('a', file=late, flush=True)
    late.write({READ})
""")
    nap(kernel)
    assert not list(folder.glob("*.csv"))
    click(kernel)
    assert kernel.finish(running).status == "ok"
    assert [(folder / name).read_text() for name in ("early.csv", "late.csv")] == ["a\n", "a\nraw"]


def test_a_no_an_interrupt_and_a_page_that_goes_away_end_a_nap(kernels):
    kernel = open_page(kernels.start())
    running = kernel.submit(f"kept = 1\n{READ}")
    nap(kernel)
    kernel.manager.interrupt_kernel()
    assert kernel.finish(running).content["ename"] == "KeyboardInterrupt"
    running = kernel.submit(READ)
    nap(kernel)
    close_page(kernel)
    assert kernel.finish(running).code == "not_allowed"
    running = open_page(kernel).submit(READ)
    nap(kernel)
    click(kernel, "no")
    assert kernel.finish(running).content["ename"] == "FileNotFoundError" and kernel.value("kept") == 1


def test_a_napping_kernel_can_be_restarted_and_half_a_cell_is_never_offered_as_a_last_session(
    own_home, kernels
):
    kernel = open_page(kernels.start(steps=0))
    kernel.submit(READ)
    nap(kernel)
    kernel.restart()
    open_page(kernel).submit(READ)
    nap(kernel)
    before = cellwall_json("checkpoints")
    os.kill(kernel.manager.provisioner.pid, signal.SIGKILL)
    wait_until(lambda: not kernel.manager.is_alive())
    assert cellwall_json("checkpoints") == before
