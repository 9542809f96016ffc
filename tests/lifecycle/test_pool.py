import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from cellwall import Sandbox
from cellwall.client.pool import pool
from cellwall.store.running import live_runs
from support.kernels import wait_until
from support.traces import Traces, children_named, is_alive, sentries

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
    assert second.value(
        "import os; 'x' in dir(), [each for each in os.listdir('/tmp') if each == 'mine'], os.listdir()"
    ) == (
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


LOADED = "import sys; [each for each in ('scipy.special', 'sklearn.base') if each in sys.modules]"


def spare_that_has_loaded(home, library):
    (spare,) = spares(home, 1)
    (sentry,) = sentries(spare)
    descriptors = Path(f"/proc/{sentry.pid}/fd")
    wait_until(lambda: any(library in os.path.realpath(each) for each in descriptors.iterdir()), 90)
    return spare


def test_a_spare_imports_what_the_project_imported_before(own_home, kernels, folder):
    first = kernels.start(pool=1, preload=None)
    assert first.value(LOADED) == []
    first.ok("from sklearn.base import clone")
    spare = spare_that_has_loaded(own_home, "sklearn")
    (folder / "helper.py").write_text("mine = True")
    (folder / "matplotlibrc").write_text("lines.linewidth: 7")
    kernel = kernels.start(pool=1, preload=None, notebook="second.ipynb")
    assert (kernel.pid, kernel.value(LOADED)) == (spare, ["scipy.special", "sklearn.base"])
    # What it has imported is still checked at a cell's first import, and so is what that imported in turn.
    result = kernel.ok("""
import os; os.environ['OMP_NUM_THREADS'] = '1'
import helper, sklearn.base, matplotlib, threadpoolctl
threads = {each['num_threads'] for each in threadpoolctl.threadpool_info()}
helper.mine, matplotlib.rcParams['lines.linewidth'], threads, 'sklearn' in In[0]
""")
    assert (result.value, result.stderr) == ((True, 7, {1}, False), "")


@pytest.mark.thorough
def test_another_project_gets_none_of_a_spares_imports(own_home, kernels, tmp_path):
    kernels.start(pool=1, preload=None).ok("import scipy.special")
    spare = spare_that_has_loaded(own_home, "scipy/special")
    (other := tmp_path / "other").mkdir()
    kernel = kernels.start(pool=1, preload=None, folder=other)
    assert (kernel.pid, kernel.value(LOADED)) == (spare, [])


@pytest.mark.thorough
def test_a_setting_that_comes_too_late_for_a_spares_import_fails_one_cell(own_home, kernels):
    kernels.start(pool=1, preload=None).ok("import sklearn.base")
    code = "import os; os.environ['SKLEARN_WORKING_MEMORY'] = '7'\nimport sklearn; sklearn.get_config()['working_memory']"
    spare_that_has_loaded(own_home, "sklearn")
    late = kernels.start(pool=1, preload=None, notebook="second.ipynb").run(code)
    assert "sklearn was preloaded, so it has not read SKLEARN_WORKING_MEMORY" in late.content["evalue"]
    again = kernels.start(pool=1, preload=None, notebook="third.ipynb").ok(code)
    assert (again.value, again.stderr) == (7, "")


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
    runsc = children_named(spare, "runsc")[0]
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
