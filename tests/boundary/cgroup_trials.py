"""Bounded attempts on each limit. Tests call them on this machine, and run this file in a virtual one."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE

from boundary.cgroup_sandbox import MIB, bare_sandbox, joined
from cellwall.limits import Allowance, confine
from cellwall.store.cgroups import release_ledger

ALLOWANCE = Allowance(memory=64 * MIB, cpus=2, host_tasks=64)
GROWTH = {
    "start": "pass",
    "heap": "kept = b'x' * (100 * MIB)",
    "tmpfs": "file = open('/tmp/big', 'wb'); [file.write(b'x' * MIB) for _ in range(100)]",
    "forks": "r, w = os.pipe(); [os.read(r, 1) if os.fork() else "
    "(kept.find(b'y'), os.write(w, b'.'), time.sleep(600), os._exit(0)) for _ in range(3)]",
}
# PR_SET_DUMPABLE is 4. Turning it off closes /proc/PID/fd even to the process's own user.
SECRETIVE = """
import ctypes, mmap
ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)
shared = mmap.mmap(-1, 96 << 20)
shared[::4096] = bytes(len(shared) // 4096)
print(flush=True)
input()
"""


@contextmanager
def confined(folder, allowance=ALLOWANCE):
    confinement = confine("test", allowance, folder / "ledger")
    try:
        yield confinement
    finally:
        confinement.release()


def run(confinement, script):
    return subprocess.run(joined(confinement, ["sh", "-c", script]), capture_output=True, text=True)


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)


def allocate(confinement, mebibytes):
    status = run(confinement, f"exec dd if=/dev/zero of=/dev/null bs={mebibytes}M count=1").returncode
    return {"status": status, "ran_out": confinement.ran_out_of_memory()}


def describe(folder):
    with confined(folder) as confinement:
        return {
            "mechanism": confinement.mechanism,
            "enforces": [confinement.enforces_memory, confinement.enforces_cpu],
            "weaker": confinement.weaker,
            "cgroups": [str(file.parent) for file in confinement.join_files],
        }


def too_much_memory(folder):
    with confined(folder) as confinement:
        return allocate(confinement, 96)


def too_much_memory_with_swap_allowed(folder):
    with confined(folder) as confinement:
        confinement.join_files[0].with_name("memory.swap.max").write_text("max")
        return allocate(confinement, 96)


def neighbour_of_an_overrun(folder):
    with confined(folder) as neighbour, confined(folder) as greedy:
        with subprocess.Popen(joined(neighbour, ["cat"]), stdin=PIPE, stdout=PIPE, text=True) as echo:
            overran = allocate(greedy, 96)["ran_out"]
            answer = echo.communicate("alive")[0]
        return {"overran": overran, "answer": answer, "blamed": neighbour.ran_out_of_memory()}


def large_file(folder):
    """Write three times the limit to disk while half of the limit is in use."""
    with confined(folder) as confinement:
        status = run(confinement, f"dd if=/dev/zero of={folder}/large bs=32M count=6").returncode
        used = confinement.memory_used(os.getpid())
        (folder / "large").unlink()
        return {"status": status, "ran_out": confinement.ran_out_of_memory(), "used": used}


def too_many_tasks(folder):
    with confined(folder, Allowance(memory=64 * MIB, cpus=2, host_tasks=8)) as confinement:
        # The sleepers outlive the shell, and are left for `release` to end.
        script = "for n in $(seq 20); do sleep 60 >/dev/null 2>&1 & echo; done"
        started = len(run(confinement, script).stdout)
    return {"started": started, "left": [str(file) for file in confinement.join_files if file.exists()]}


def busy_loop(folder):
    """Spin until the scheduler has held the loop back, and give its quota as a share of one CPU."""
    with confined(folder, Allowance(memory=64 * MIB, cpus=0.2, host_tasks=8)) as confinement:
        cgroups = [file.parent for file in confinement.join_files]
        (cgroup,) = [one for one in cgroups if any(one.glob("cpu.max")) or any(one.glob("cpu.cfs_quota_us"))]
        with subprocess.Popen(joined(confinement, ["sh", "-c", "while :; do :; done"])) as loop:
            try:
                wait_until(lambda: "nr_throttled 0\n" not in (cgroup / "cpu.stat").read_text())
            finally:
                loop.kill()
        files = [cgroup / name for name in ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
        quota, period = " ".join(file.read_text() for file in files if file.exists()).split()
        return int(quota) / int(period)


def killed_supervisor(folder):
    """A supervisor is killed with a sandbox running, and this process cleans up after it."""
    ledger = folder / "dead-ledger"
    command = [sys.executable, "-c", f"import {__spec__.name} as trials; trials.die({str(ledger)!r})"]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    with subprocess.Popen(command, stdout=PIPE, env=environment) as supervisor:
        cgroups = [Path(name) for name in json.loads(supervisor.stdout.readline())]
        status = supervisor.wait()
        stood = bool(cgroups) and all(cgroup.exists() for cgroup in cgroups)
        release_ledger(ledger)
        # The sandbox holds this pipe open, and says so if it lives out its time.
        survived = supervisor.stdout.read() != b""
    left = [str(cgroup) for cgroup in cgroups if cgroup.exists()]
    return {"status": status, "stood": stood, "survived": survived, "left": left}


def die(ledger):
    confinement = confine("test", ALLOWANCE, Path(ledger))
    script = "echo >&2; sleep 60; echo survived"
    sandbox = subprocess.Popen(joined(confinement, ["sh", "-c", script]), stderr=PIPE)
    sandbox.stderr.readline()
    print(json.dumps([str(file.parent) for file in confinement.join_files]), flush=True)
    os.kill(os.getpid(), signal.SIGKILL)


def gvisor_overrun(folder):
    with confined(folder, Allowance(memory=160 * MIB, cpus=2, host_tasks=256)) as confinement:
        with bare_sandbox(shutil.which("runsc"), folder / "bundle", confinement) as sandbox:
            sandbox.run("kept = b'x' * (32 * MIB)")
            used = confinement.memory_used(sandbox.pid)
            survived = sandbox.run("more = b'x' * (200 * MIB)")
        return {"used": used, "survived": survived, "ran_out": confinement.ran_out_of_memory()}


def watched_growth(folder):
    with confined(folder, Allowance(memory=400 * MIB, cpus=2, host_tasks=256)) as confinement:
        used = {}
        with bare_sandbox(shutil.which("runsc"), folder / "bundle", confinement) as sandbox:
            for step, line in GROWTH.items():
                assert sandbox.run(line)
                used[step] = confinement.memory_used(sandbox.pid)
            assert sandbox.checkpoint() == 0
            sandbox.restore(confinement)
            # A supervisor polls from the launch on, while the sentry still has the memfd that it began with.
            wait_until(lambda: confinement.memory_used(sandbox.pid) > 200 * MIB)
            assert sandbox.run("pass")
            used["restored"] = confinement.memory_used(sandbox.pid)
            over_before = confinement.over_limit(sandbox.pid)
            assert sandbox.run("[file.write(b'x' * MIB) for _ in range(250)]")
            over_after = confinement.over_limit(sandbox.pid)
        wait_until(lambda: confinement.memory_used(sandbox.pid) < MIB)
        used["ended"] = confinement.memory_used(sandbox.pid)
        return {
            "used": used,
            "over_before": over_before,
            "over_after": over_after,
            "ran_out": confinement.ran_out_of_memory(),
            "weaker": len(confinement.weaker),
        }


def secretive_process(folder):
    command = ["/usr/bin/python3", "-c", SECRETIVE]
    with confined(folder) as confinement, subprocess.Popen(command, stdin=PIPE, stdout=PIPE) as process:
        process.stdout.readline()
        outcome = {"over": confinement.over_limit(process.pid), "weaker": confinement.weaker}
        process.communicate(b"\n")
    return outcome


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps({name: globals()[name](Path(scratch)) for name in sys.argv[1:]}))
