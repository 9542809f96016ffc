"""cgroup v2 and systemd's delegation, in a virtual machine that boots once for all of these tests."""

import json
import os
import signal

import pytest

from boundary.cgroup_machine import run_in_machine
from boundary.cgroup_sandbox import MIB, installed_runsc
from cellwall.store.disk import locked

pytestmark = pytest.mark.timeout(900)

PRELUDE = r"""
mkswap /dev/nvme0n2 >&2 && swapon /dev/nvme0n2 || exit
export PYTHONPATH=/opt TMPDIR=/scratch
TRIALS="python3 -m boundary.cgroup_trials describe too_much_memory"
report() { name=$1; shift; echo "$name $("$@")"; }
service() { systemd-run --quiet --wait --pipe --collect -E PYTHONPATH -E TMPDIR "$@" </dev/null | cat; }
without_systemd() { unshare -m sh -c "mount -t tmpfs none /run/systemd; $1"; }
"""
SHORT = r"""report user service --uid=ada -p PAMName=login sh -c "$TRIALS; :" """
WHOLE = r"""
# A shell that waits for the trials shares their cgroup, as Jupyter shares a supervisor's.
report root service sh -c "$TRIALS; :"
report user service --uid=ada -p PAMName=login sh -c "$TRIALS too_much_memory_with_swap_allowed \
    neighbour_of_an_overrun large_file too_many_tasks busy_loop killed_supervisor gvisor_overrun; :"
report user_without_cpu service --uid=grace -p PAMName=login sh -c "$TRIALS; :"
report user_without_manager service --uid=edsger sh -c "$TRIALS; :"
report delegated_service service --uid=edsger -p Delegate=yes $TRIALS
report shared_container without_systemd "$TRIALS"
report top_cgroup without_systemd "echo 0 > /sys/fs/cgroup/cgroup.procs; $TRIALS"
report left python3 -c "
import glob, json
print(json.dumps(glob.glob('/sys/fs/cgroup/**/cellwall*', recursive=True)))"
"""
KILLED = {"status": -signal.SIGKILL, "ran_out": True}
UNHARMED = {"status": 0, "ran_out": False}


@pytest.fixture(scope="module")
def results(tmp_path_factory, thorough):
    # The folders of pytest-xdist's workers have one parent for each run.
    base = tmp_path_factory.getbasetemp()
    saved = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "cgroup-machine.json"
    with locked(saved.with_suffix(".lock")):
        if not saved.exists():
            folder = tmp_path_factory.mktemp("machine")
            script = PRELUDE + (WHOLE if thorough else SHORT)
            saved.write_text(json.dumps(run_in_machine(folder, installed_runsc(folder), script)))
    return json.loads(saved.read_text())


@pytest.mark.parametrize(
    ("situation", "mechanism", "place"),
    [
        ("user", "cgroup v2 (systemd)", "/user@1000.service/"),
        pytest.param("root", "cgroup v2 (systemd)", "/system.slice/cellwall-", marks=pytest.mark.thorough),
        pytest.param("delegated_service", "cgroup v2", ".service/cellwall-test-", marks=pytest.mark.thorough),
        pytest.param("top_cgroup", "cgroup v2", "/sys/fs/cgroup/cellwall-test-", marks=pytest.mark.thorough),
    ],
)
def test_an_overrun_ends_the_sandbox_and_spares_the_supervisor(results, situation, mechanism, place):
    described = results[situation]["describe"]
    assert (described["mechanism"], described["weaker"]) == (mechanism, [])
    assert described["enforces"] == [True, True]
    assert place in described["cgroups"][0]
    assert results[situation]["too_much_memory"] == KILLED


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("situation", "remedy"),
    [("user_without_manager", "loginctl enable-linger"), ("shared_container", "that has systemd")],
)
def test_without_delegation_the_same_overrun_succeeds_and_the_user_is_told(results, situation, remedy):
    described = results[situation]["describe"]
    assert (described["mechanism"], described["enforces"]) == ("watchdog", [False, False])
    assert [remedy in sentence for sentence in described["weaker"]] == [True] * 3
    assert results[situation]["too_much_memory"] == UNHARMED


@pytest.mark.thorough
def test_swap_would_be_a_way_round_the_limit_if_it_were_allowed(results):
    assert results["user"]["too_much_memory_with_swap_allowed"] == UNHARMED
    assert results["user"]["too_much_memory"] == KILLED


@pytest.mark.thorough
def test_memory_is_enforced_where_cpu_is_not_delegated(results):
    described = results["user_without_cpu"]["describe"]
    assert described["enforces"] == [True, False]
    (sentence,) = described["weaker"]
    assert "Delegate=cpu" in sentence
    assert results["user_without_cpu"]["too_much_memory"] == KILLED


@pytest.mark.thorough
def test_an_ordinary_users_gvisor_sandbox_is_measured_and_limited(results):
    outcome = results["user"]["gvisor_overrun"]
    assert 32 * MIB < outcome["used"] < 128 * MIB
    assert (outcome["survived"], outcome["ran_out"]) == (False, True)


@pytest.mark.thorough
def test_an_overrun_spares_the_supervisors_other_sandbox(results):
    assert results["user"]["neighbour_of_an_overrun"] == {"overran": True, "answer": "alive", "blamed": False}


@pytest.mark.thorough
def test_page_cache_neither_kills_nor_counts(results):
    outcome = results["user"]["large_file"]
    assert (outcome["status"], outcome["ran_out"]) == (0, False)
    assert outcome["used"] < 16 * MIB


@pytest.mark.thorough
def test_host_tasks_and_cpu_are_bounded(results):
    assert 0 < results["user"]["too_many_tasks"]["started"] < 8
    assert results["user"]["busy_loop"] == 0.2


@pytest.mark.thorough
def test_nothing_is_left_after_a_release_or_a_killed_supervisor(results):
    assert results["user"]["too_many_tasks"]["left"] == []
    outcome = results["user"]["killed_supervisor"]
    assert outcome == {"status": -signal.SIGKILL, "stood": True, "survived": False, "left": []}
    assert results["left"] == []
