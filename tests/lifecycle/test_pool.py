import subprocess
import sys

import psutil
import pytest

from cellwall import Sandbox
from cellwall.client.pool import pool
from cellwall.store.running import live_runs
from support.kernels import wait_until
from support.traces import Traces, is_alive

OWNER = """
import os, sys, time
from cellwall import Sandbox
Sandbox.create(pool=1, preload=[]).kill()
sys.stdin.readline()
if os.fork() == 0:
    os._exit(len(sys.stdin.read()))
print(flush=True)
time.sleep(600)
"""


@pytest.fixture(autouse=True)
def _empty_pool():
    yield
    pool.close()


def spares(home, count):
    """Waits until that many have a sandbox. Gives their folders by process id."""

    def found():
        waiting = {run.pid: folder for folder, run in live_runs(home).items() if run.id is None}
        warm = [pid for pid in waiting if len(psutil.Process(pid).children(recursive=True)) > 6]
        return len(warm) == len(waiting) == count and waiting

    return wait_until(found)


def test_a_spare_is_used_once_and_does_not_hold_a_place(own_home, policy, kernels, folder):
    policy(max_sandboxes=1)
    first = kernels.start(pool=1)
    first.ok("x = 1; open('/tmp/mine', 'w')\n%hibernate")
    (spare,) = spares(own_home, 1)
    (folder / "late.txt").write_text("late")
    first.ok("x\n%hibernate")
    second = kernels.start(pool=1, notebook="second.ipynb")
    assert second.pid == spare
    assert second.value("import os; 'x' in dir(), os.listdir('/tmp'), os.listdir()") == (
        False,
        [],
        ["late.txt"],
    )
    assert list(spares(own_home, 1)) != [spare]


def test_a_spare_that_has_warmed_itself_shows_no_cell_of_its_own(own_home, kernels):
    kernels.start(pool=1)
    (spare,) = spares(own_home, 1)
    wait_until(lambda: not psutil.Process(spare).cpu_percent(0.3))
    kernel = kernels.start(pool=1, notebook="second.ipynb")
    result = kernel.ok("len(In), dict(Out), _")
    assert (kernel.pid, result.value, result.content["execution_count"]) == (spare, (2, {}, ""), 1)


def test_other_settings_replace_the_spares(own_home, kernels):
    kernels.start(pool=2, preload=[])
    old = [psutil.Process(pid) for pid in spares(own_home, 2)]
    kernel = kernels.start(pool=1, preload=[], env={"NEW": "yes"})
    assert kernel.value("import os; os.environ['NEW']") == "yes"
    wait_until(lambda: not any(map(is_alive, old)))
    spares(own_home, 1)


@pytest.mark.thorough
def test_a_spare_whose_image_changed_or_whose_sandbox_died_starts_anew(empty_home, environment, kernels):
    profile = {"pool": 1, "python": environment.python}
    kernels.start(**profile)
    (spare,) = spares(empty_home, 1)
    environment.install("added", "X = 1")
    kernel = kernels.start(**profile)
    assert (kernel.pid, kernel.value("import added; added.X")) == (spare, 1)

    (spare,) = spares(empty_home, 1)
    runsc = next(each for each in psutil.Process(spare).children() if each.name() == "runsc")
    runsc.kill()
    wait_until(lambda: not is_alive(runsc))
    assert kernels.start(**profile).value("1") == 1


def test_the_sdk_takes_a_spare_only_when_it_asks_for_a_pool(own_home):
    Sandbox.create(pool=1, preload=[]).kill()
    (spare,) = spares(own_home, 1)
    for profile, is_spare in (({}, False), ({"pool": 1}, True)):
        with Sandbox.create(preload=[], **profile) as sandbox:
            (pid,) = [run.pid for run in live_runs(own_home).values() if run.id == sandbox.sandbox_id]
            assert (pid == spare, sandbox.run_code("1").text) == (is_spare, "1")


def test_a_spare_does_not_outlive_its_owner_even_through_a_forked_child(own_home):
    with subprocess.Popen(
        [sys.executable, "-c", OWNER], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as owner:
        wait_until(lambda: (own_home.path / "logs").exists() and any(own_home.logs.glob("audit*")))
        traces = Traces(*spares(own_home, 1).popitem())
        owner.stdin.write(b"\n")
        owner.stdin.flush()
        owner.stdout.readline()
        owner.kill()
        traces.wait_until_gone()
