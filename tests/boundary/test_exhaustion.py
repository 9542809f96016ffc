"""Each attempt is bounded, so that it is harmless if the limit fails, and a neighbour keeps answering."""

import os
import threading
import time

import psutil
import pytest

from cellwall import SandboxError
from support.kernels import Kernels, wait_until
from support.traces import children

MIB = 1 << 20


@pytest.fixture(scope="module")
def _neighbour(tmp_path_factory):
    with Kernels(tmp_path_factory.mktemp("neighbour")) as kernels:
        kernel = kernels.start(preload=[])
        kernel.ok("answers = 0")
        yield kernel


@pytest.fixture(autouse=True)
def neighbour(_neighbour):
    stop, answers = threading.Event(), []

    def keep_asking():
        while not answers or not stop.wait(0.5):
            answers.append(_neighbour.run("answers += 1").status)

    (thread := threading.Thread(target=keep_asking)).start()
    yield
    stop.set()
    thread.join()
    assert set(answers) == {"ok"}


def peak_memory(kernel):
    with open(f"/proc/{kernel.pid}/status") as status:
        return next(int(line.split()[1]) << 10 for line in status if line.startswith("VmHWM"))


@pytest.mark.parametrize("cgroups", [pytest.param("on", marks=pytest.mark.cgroups), "off"])
def test_memory(kernels, cgroups):
    take = "import time\nheld = []\nfor _ in range(64): held.append(b'x' * (16 << 20)); time.sleep(0.02)"
    environ = {"CELLWALL_CGROUPS": cgroups}
    kernel = kernels.start(memory="512MiB", environ=environ)
    assert ("Weaker here" in kernel.ok("x = 1\n%checkpoint loaded\n%sandbox").shown) == (cgroups == "off")
    result = kernel.run(take)
    assert (result.code, result.error["state_lost"]) == ("memory_limit", True)
    assert "512 MiB" in result.traceback and "%restore loaded" in result.traceback
    assert kernel.value("%restore loaded\nx") == 1
    kernels.start(memory="2GiB", environ=environ).ok(take)


def test_the_guest_sees_its_own_cpus_and_memory(kernels, backend):
    code = """
import os, psutil
os.cpu_count(), len(os.sched_getaffinity(0)), psutil.virtual_memory().total, os.sysconf("SC_PHYS_PAGES") * 4096
"""
    *cpus, total, pages = kernels.start(cpus=1, memory="700MiB", preload=[]).value(code)
    # A guest's own Linux does not count what it occupies.
    assert cpus == [1, 1] and (640 if backend else 700) * MIB <= total == pages <= 700 * MIB
    assert psutil.cpu_count() > 1


@pytest.mark.cgroups
def test_cpu(kernels):
    kernel = kernels.start(cpus=0.25, preload=[])
    kernel.ok("import time")

    def used():
        return sum(sum(times[:2]) for times in children(kernel.pid, "cpu_times", recursive=True).values())

    began, before = time.monotonic(), used()
    kernel.ok("end = time.monotonic() + 3\nwhile time.monotonic() < end: pass")
    assert 0 < used() - before < 0.25 * (time.monotonic() - began) + 0.3


@pytest.mark.microvm
def test_disk_in_every_writable_place(kernels):
    kernel = kernels.start(disk="20MiB", outputs="none")
    for place in ("/workspace", "/tmp", "/var/tmp", "/dev/shm", "/home/sandbox", "/run/cellwall"):
        path = f"{place}/big"
        result = kernel.run(
            f"import os\ntry: open({path!r}, 'wb').write(bytes(30 << 20))\nfinally: os.remove({path!r})"
        )
        assert "No space left" in result.content["evalue"] and "raise `disk`" in result.traceback
    assert kernel.value("open('/tmp/fits', 'wb').write(bytes(15 << 20))") == 15 * MIB


def test_processes_and_open_files(kernels):
    kernel = kernels.start(processes=48, open_files=200, preload=[])
    kernel.ok("""
import os, resource, subprocess
def until_refused(make, most):
    made = []
    try:
        while len(made) < most: made.append(make())
    except OSError:
        pass
    return made
""")
    assert (
        10
        < kernel.value(
            "children = until_refused(lambda: subprocess.Popen(['sleep', '60']), 100); len(children)"
        )
        < 48
    )
    kernel.ok("for child in children: child.kill(); child.wait()")
    assert 50 < kernel.value("len(until_refused(lambda: open('/dev/null'), 1000))") < 200
    for limit in ("NPROC", "NOFILE"):
        assert kernel.run(f"resource.setrlimit(resource.RLIMIT_{limit}, (999, 999))").status == "error"


def test_file_count(kernels):
    kernel = kernels.start(files=300, preload=[])
    make = "import os, time, uuid\nfor _ in range(6000): os.mknod(f'/tmp/f{uuid.uuid4()}'); time.sleep(0.005)"
    result = kernel.run(make)
    assert (result.code, result.error["state_lost"]) == ("quota_exceeded", False)
    kernel.ok("for name in os.listdir('/tmp'): name.startswith('f') and os.remove('/tmp/' + name)")
    result = kernel.run(f"import signal; signal.signal(2, signal.SIG_IGN)\n{make}")
    assert (result.code, result.error["state_lost"]) == ("quota_exceeded", True)


def test_a_timeout_interrupts_first_and_replaces_only_if_ignored(kernels):
    kernel = kernels.start(cell_timeout="2s")
    result = kernel.run("x = 1; print('partial')\nwhile True: pass")
    assert (result.code, result.error["state_lost"], result.stdout) == ("cell_timeout", False, "partial\n")
    assert len(result.of("error")) == 1 and "KeyboardInterrupt" in result.traceback
    assert kernel.value("x") == 1
    result = kernel.run("import signal; signal.signal(2, signal.SIG_IGN); print('partial')\nwhile True: pass")
    assert (result.code, result.error["state_lost"], result.stdout) == ("cell_timeout", True, "partial\n")
    assert "Variables are gone" in result.traceback
    assert kernel.value("'x' in dir()") is False


def test_lifetime_ends_a_running_cell_and_the_kernel(kernels):
    kernel = kernels.start(max_lifetime="4s", preload=[])
    assert [kernel.run(code).code for code in ("x = 1\nwhile True: pass", "x")] == ["lifetime_expired"] * 2
    wait_until(lambda: kernel.control("info")["move"] is None)
    wait_until(lambda: list(children(kernel.pid, "name").values()) == ["sh"])
    assert kernels.start().value("%restore last-session\nx") == 1


@pytest.mark.parametrize(
    ("code", "cause"),
    [("import os; os._exit(3)", "status 3"), ("import ctypes; ctypes.string_at(0)", "SIGSEGV")],
)
def test_a_crash_ends_open_requests_and_the_kernel_works_again(kernel, code, cause):
    subshell = kernel.ask("create_subshell_request", channel="control")["subshell_id"]
    beside = kernel.submit("import time; print('waiting', flush=True); time.sleep(60)", subshell=subshell)
    kernel.printed(beside, "waiting")
    requests = [kernel.submit(each, stop_on_error=False) for each in (code, "print('ran')")]
    for result in map(kernel.finish, [*requests, beside]):
        assert (result.code, result.error["state_lost"]) == ("sandbox_died", True)
        assert cause in result.traceback and "ran" not in result.stdout
    assert kernel.value("1") == kernel.run("1", subshell=subshell).value == 1


def test_a_loss_between_cells_fails_the_next_cell(kernel):
    kernel.ok("import os, threading; x = 1; threading.Timer(0.3, os._exit, [1]).start()")
    wait_until(lambda: kernel.state == "stopped")
    kernel.ask("complete_request", {"code": "x", "cursor_pos": 1})
    result = kernel.run("print('ran')")
    assert (result.code, result.error["state_lost"], result.stdout) == ("sandbox_died", True, "")
    assert kernel.ok("print('ran')").stdout == "ran\n"


def test_output_past_the_limit_is_cut_with_a_mark(kernels):
    kernel = kernels.start(output_limit="100KiB")
    for flood in (
        "print('x' * 300_000)",
        "for _ in range(300): display('x' * 1000)",
        "display('x' * 20_000_000)",
    ):
        result = kernel.run(f"{flood}\nraise ValueError('the end')")
        own, asking, _ = result.shown.partition("Raise output_limit")
        assert asking and len(result.stdout + own) <= 100 << 10
        assert result.own["truncated"] and result.stderr.count("output_limit is 100 KiB") == 1
        assert "the end" in result.traceback
    result = kernel.ok("print('x' * 90_000)")
    assert (len(result.stdout), result.own["truncated"]) == (90_001, False)
    kernel.ok("import threading; threading.Timer(0.3, print, ['y' * 300_000]).start()")
    kernel.published(lambda m: "cut the output" in m["content"].get("text", ""))


def test_an_endless_print_loop_can_be_interrupted_in_bounded_memory(kernel):
    request = kernel.submit("for _ in range(20_000_000): print('x' * 1000)")
    kernel.printed(request, "cut the output")
    kernel.manager.interrupt_kernel()
    result = kernel.finish(request)
    assert (result.content["ename"], result.own["truncated"]) == ("KeyboardInterrupt", True)
    assert peak_memory(kernel) < 150e6


def test_a_stalled_client_loses_nothing_small_and_cannot_bloat_the_supervisor(kernel, thorough):
    kernel.ok(f"count = {(count := 20_000 if thorough else 5000)}")
    request = kernel.submit("""
it = get_ipython().kernel
for i in range(count): it.session.send(it.iopub_socket, "stream", {"name": "stdout", "text": f"{i} "}, it.get_parent())
""")
    kernel.reply(request)
    assert kernel.finish(request, replied=False).stdout.split() == [str(i) for i in range(count)]
    kernel.client.iopub_channel.socket.rcvhwm = 10  # Or the client's own queue would take most of it.
    flood = "for _ in range(300): print('x' * 200_000, flush=True)"
    replies = [kernel.reply(kernel.submit(flood)) for _ in range(4)]
    assert [each["metadata"]["cellwall"]["truncated"] for each in replies] == [False, True, True, True]
    request = kernel.submit("import time; time.sleep(60)")
    wait_until(lambda: kernel.state == "busy")
    kernel.manager.interrupt_kernel()
    assert kernel.finish(request).content["ename"] == "KeyboardInterrupt"
    assert any("a client has stopped reading" in m["content"].get("text", "") for m in kernel.seen)
    assert peak_memory(kernel) < 150e6
    assert not kernel.ok(flood).own["truncated"]


def test_max_sandboxes_counts_the_awake_across_processes(own_home, policy, kernels):
    policy(max_sandboxes=2)
    first, second = (kernels.start(preload=[]) for _ in range(2))
    with pytest.raises(SandboxError) as refusal:
        kernels.start(preload=[])
    assert refusal.value.code == "too_many_sandboxes"
    first.ok("x = 1\n%hibernate")
    kernels.start(preload=[])
    result = first.run("x")
    assert (result.code, result.error["state_lost"]) == ("too_many_sandboxes", False)
    os.kill(second.pid, 9)
    wait_until(lambda: first.run("x").status == "ok")
