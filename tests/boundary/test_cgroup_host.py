"""The limits on this machine's own cgroups, whichever version they are, and the watchdog without them."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from boundary import cgroup_trials as trials
from boundary.cgroup_sandbox import MIB, bare_sandbox, installed_runsc
from boundary.cgroup_trials import confined, wait_until
from cellwall.limits import Allowance

SMALL = Allowance(memory=160 * MIB, cpus=2, host_tasks=256)
LARGE = Allowance(memory=1024 * MIB, cpus=2, host_tasks=256)
ORDINARY_USER = os.getuid() or 65534

# Root is given up only after the imports, since the interpreter may lie in root's own folder.
AS_USER = """
import json, os, pathlib, sys
from boundary import cgroup_trials
if (uid := int(sys.argv[1])) != os.getuid():
    os.setgroups([]), os.setgid(uid), os.setuid(uid)
print(json.dumps(getattr(cgroup_trials, sys.argv[2])(pathlib.Path.cwd())))
"""


@pytest.fixture(scope="module")
def runsc(tmp_path_factory):
    """A copy that an ordinary user can reach."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(installed_runsc(tmp_path_factory.mktemp("runsc")).parent, folder, dirs_exist_ok=True)
        os.chmod(folder, 0o755)
        yield Path(folder, "runsc")


@pytest.fixture
def on_disk():
    """A folder whose files are page cache. /tmp is often a tmpfs, whose files are memory."""
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        yield Path(folder)


def watchdog_trial(name, uid, runsc):
    environment = {
        "PATH": f"{runsc.parent}:{os.defpath}",
        "PYTHONPATH": str(Path(__file__).parents[1]),
        "CELLWALL_CGROUPS": "off",
    }
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, uid, -1)
        command = [sys.executable, "-c", AS_USER, str(uid), name]
        return json.loads(subprocess.check_output(command, cwd=folder, env=environment))


@pytest.mark.cgroups
def test_this_machine_enforces_every_limit(tmp_path):
    described = trials.describe(tmp_path)
    assert described["weaker"] == []
    assert described["mechanism"].startswith("cgroup")
    assert described["enforces"] == [True, True]


@pytest.mark.cgroups
def test_only_a_cgroup_stops_an_allocation_by_itself(tmp_path, monkeypatch):
    assert trials.too_much_memory(tmp_path) == {"status": -signal.SIGKILL, "ran_out": True}
    monkeypatch.setenv("CELLWALL_CGROUPS", "off")
    assert trials.too_much_memory(tmp_path) == {"status": 0, "ran_out": False}


@pytest.mark.cgroups
def test_an_overrun_spares_the_supervisors_other_sandbox(tmp_path):
    assert trials.neighbour_of_an_overrun(tmp_path) == {"overran": True, "answer": "alive", "blamed": False}


@pytest.mark.cgroups
def test_host_tasks_are_bounded_and_release_ends_those_that_remain(tmp_path):
    outcome = trials.too_many_tasks(tmp_path)
    assert 0 < outcome["started"] < 8
    assert outcome["left"] == []


@pytest.mark.cgroups
def test_a_busy_loop_is_held_to_its_share(tmp_path):
    assert trials.busy_loop(tmp_path) == 0.2


@pytest.mark.cgroups
def test_the_ledger_cleans_up_after_a_killed_supervisor(tmp_path):
    outcome = trials.killed_supervisor(tmp_path)
    assert outcome == {"status": -signal.SIGKILL, "stood": True, "survived": False, "left": []}


@pytest.mark.parametrize(
    "line",
    [
        "kept = b'x' * (400 * MIB)",
        "file = open('/tmp/big', 'wb'); [file.write(b'x' * MIB) for _ in range(400)]",
        "os.wait() if os.fork() else os._exit(len(b'x' * (400 * MIB)))",
    ],
    ids=["heap", "tmpfs", "child"],
)
@pytest.mark.cgroups
def test_a_guest_that_takes_too_much_ends_the_whole_sandbox(tmp_path, runsc, line):
    with confined(tmp_path, SMALL) as confinement:
        with bare_sandbox(runsc, tmp_path / "bundle", confinement) as sandbox:
            assert not confinement.ran_out_of_memory()
            assert not sandbox.run(line)
        assert confinement.ran_out_of_memory()
    confinement.release()
    assert confinement.ran_out_of_memory()


@pytest.mark.cgroups
def test_a_nearly_full_sandbox_can_be_saved_and_restored(on_disk, runsc):
    with (
        confined(on_disk, Allowance(memory=400 * MIB, cpus=2, host_tasks=256)) as confinement,
        bare_sandbox(runsc, on_disk / "bundle", confinement) as sandbox,
    ):
        assert sandbox.run("kept = b'x' * (320 * MIB)")
        assert sandbox.checkpoint() == 0
        assert sandbox.run("del kept")
        wait_until(lambda: confinement.memory_used(sandbox.pid) < 64 * MIB)
        sandbox.restore(confinement)
        assert sandbox.run("assert kept.count(b'x') == 320 * MIB")
        assert not confinement.ran_out_of_memory()


@pytest.mark.cgroups
def test_the_watchdog_agrees_with_the_cgroup(tmp_path, runsc, monkeypatch):
    with confined(tmp_path, LARGE) as cgroup, bare_sandbox(runsc, tmp_path / "bundle", cgroup) as sandbox:
        monkeypatch.setenv("CELLWALL_CGROUPS", "off")
        with confined(tmp_path, LARGE) as watchdog:
            for line in trials.GROWTH.values():
                assert sandbox.run(line)
                assert watchdog.memory_used(sandbox.pid) == pytest.approx(
                    cgroup.memory_used(sandbox.pid), abs=16 * MIB
                )


@pytest.mark.parametrize("uid", [os.getuid(), ORDINARY_USER], ids=["this user", "ordinary user"])
def test_the_watchdog_counts_guest_memory_once_wherever_it_is(runsc, uid):
    outcome = watchdog_trial("watched_growth", uid, runsc)
    used = outcome["used"]
    assert used["heap"] - used["start"] == pytest.approx(100 * MIB, abs=16 * MIB)
    assert used["tmpfs"] - used["heap"] == pytest.approx(100 * MIB, abs=16 * MIB)
    # Three children each read the whole heap, so summed resident sizes would grow by 300 MiB.
    assert used["forks"] - used["tmpfs"] < 64 * MIB
    assert used["restored"] == pytest.approx(used["forks"], abs=48 * MIB)
    assert (outcome["over_before"], outcome["over_after"], outcome["ran_out"]) == (False, True, True)
    assert outcome["weaker"] == 3
    assert used["ended"] == 0


def test_a_watchdog_that_may_not_look_counts_what_is_mapped_and_says_so(runsc):
    outcome = watchdog_trial("secretive_process", ORDINARY_USER, runsc)
    assert outcome["over"]
    assert "counts only mapped memory" in outcome["weaker"][-1]
