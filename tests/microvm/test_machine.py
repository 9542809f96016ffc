"""What is particular to a microVM. The other suites run in one too: see support/microvm.py."""

import os
import signal
import time
from pathlib import Path

import pytest

from cellwall import Sandbox
from support.kernels import STOCK, cellwall_json
from support.traces import Traces, cgroups_of, children_named

pytestmark = pytest.mark.microvm


@pytest.fixture(scope="module")
def backend(microvm):
    return microvm


def host_process(kernel, name):
    (process,) = children_named(kernel.pid, name, recursive=True)
    return process


def test_the_guest_has_its_own_kernel_and_no_network_device(kernels):
    look = """
import glob, os, socket
(open("/proc/sys/kernel/random/boot_id").read(), os.uname().version, [name for _, name in socket.if_nameindex()],
 sorted(open(path).read().strip() for path in glob.glob("/sys/bus/virtio/devices/*/device")))
"""
    host = (Path("/proc/sys/kernel/random/boot_id").read_text(), os.uname().version)
    assert kernels.start(STOCK).value(look)[:2] == host
    boot, version, interfaces, devices = kernels.start().value(look)
    assert boot != host[0] and "Debian" in version
    assert interfaces == ["lo"]
    assert devices == ["0x0002", "0x0002", "0x0005", "0x0013"]  # Two disks, the balloon and vsock.


@pytest.mark.parametrize("name", ["qemu-system", "vhost-vsock"])
def test_a_host_process_is_jailed_and_its_death_leaves_nothing(kernel, name):
    kernel.ok("x = 1")
    process = host_process(kernel, name)
    status = dict(line.split(":\t") for line in Path(f"/proc/{process.pid}/status").read_text().splitlines())
    assert 0 not in process.uids() and (int(status["CapPrm"], 16), status["NoNewPrivs"]) == (0, "1")
    assert name != "qemu-system" or status["Seccomp"] == "2"
    for kind in ("net", "pid", "mnt", "user"):
        assert os.readlink(f"/proc/{process.pid}/ns/{kind}") != os.readlink(f"/proc/self/ns/{kind}")
    assert {"etc", "home", "proc", "tmp"}.isdisjoint(os.listdir(f"/proc/{process.pid}/root"))
    assert bool(cgroups_of(process)) == (kernel.control("info")["enforcement"] != "watchdog")

    traces = Traces(kernel.pid, kernel.run_folder)
    traces.processes = [each for each in traces.processes[1:] if each.name() != "sh"]
    traces.folder = Path(process.parent().cwd())
    request = kernel.submit("import time; print('running', flush=True); time.sleep(600)")
    kernel.printed(request, "running")
    process.send_signal(signal.SIGKILL)
    result = kernel.finish(request)
    assert (result.code, result.error["state_lost"]) == ("sandbox_died", True)
    traces.wait_until_gone()
    assert kernel.value("'x' in dir()") is False


def test_after_a_restore_the_clock_is_right_and_the_random_source_is_new(kernel):
    kernel.ok("""
import os, threading, time
seen = []
def watch():
    while True: seen.append((time.time(), os.urandom(8))); time.sleep(0.01)
threading.Thread(target=watch, daemon=True).start()
%checkpoint a
""")
    time.sleep(2)
    draws = []
    for _ in range(2):
        before = time.time()
        kernel.ok("%restore a")
        # Not even a thread's first step after the restore sees the old clock.
        gap, at, draw = kernel.value(
            "time.sleep(0.1); max((b[0] - a[0], *b) for a, b in zip(seen, seen[1:]))"
        )
        assert gap > 2 and before - 0.5 < at < time.time()
        draws.append(draw)
    assert draws[0] != draws[1]


@pytest.mark.thorough
def test_restores_in_a_row_all_answer(kernel, request):
    kernel.ok("x = 0\n%checkpoint a")
    for _ in range(100 if request.config.option.microvm else 5):
        kernel.control("restore", checkpoint="a", undo=False)
        assert kernel.value("x += 1; x") == 1


@pytest.mark.thorough
def test_forks_have_the_parents_state_and_files_and_then_their_own(microvm):
    with Sandbox.create(**microvm) as parent:
        parent.run_code("x = 1; open('note.txt', 'w').write('parent')")
        first, second = parent.fork(2)
        with first, second:
            first.run_code("x = 2; open('note.txt', 'w').write('first')")
            seen = [each.run_code("x, open('note.txt').read()").text for each in (parent, first, second)]
    assert seen == ["(1, 'parent')", "(2, 'first')", "(1, 'parent')"]


@pytest.mark.thorough
def test_bulk_goes_both_ways_at_once(kernel, folder):
    (folder / "big").write_bytes(data := os.urandom(8 << 20))
    result = kernel.ok(f"""
import shutil, threading
padding = {"x" * (2 << 20)!r}
(copying := threading.Thread(target=shutil.copy, args=["big", "copy.npy"])).start()
print(padding); copying.join()
""")
    assert len(result.stdout) == (2 << 20) + 1
    assert next(folder.glob("sandbox-outputs/*/copy.npy")).read_bytes() == data


@pytest.mark.thorough
def test_memory_is_bounded_and_a_checkpoint_cannot_raise_it(kernels, environment):
    kernels.start().ok("%checkpoint roomy")
    kernel = kernels.start(memory="256MiB", python=environment.python)
    refused = kernel.run("%restore roomy")
    assert refused.code == "checkpoint_incompatible" and "at least 4 GiB" in refused.traceback
    assert kernel.value("len(b'x' * (20 << 20))") == 20 << 20
    result = kernel.run("held = b'x' * (400 << 20)")
    assert (result.code, result.error["state_lost"]) == ("memory_limit", True)
    assert "256 MiB" in result.traceback


def test_emulation_is_said_to_be_for_testing(kernel, backend):
    is_emulated = backend["accel"] == "tcg"
    assert ("for testing only" in kernel.ok("%sandbox").shown) == is_emulated
    (listed,) = [each for each in cellwall_json("ls") if each["id"] == kernel.id]
    assert (listed["backend"], bool(listed["caveat"])) == ("microvm", is_emulated)
