import os
import time

import psutil
import pytest

from cellwall.store.checkpoints.checkpoints import Checkpoints
from support.kernels import wait_until
from support.stored import spoil_pages
from support.traces import Traces, children


def fall_asleep(kernel):
    wait_until(lambda: kernel.state == "hibernated")


def test_every_rounds_change_survives_sleep_by_hand_and_by_idleness(kernel):
    kernel.ok("rounds = []")
    for number in range(5):
        kernel.ok(f"rounds.append({number}); open('{number}.bin', 'w').write('{number}')")
        if number % 2:
            kernel.ok("%hibernate")
        else:
            kernel.control("set_idle_timeout", timeout=0.2)
        fall_asleep(kernel)
        kernel.control("set_idle_timeout", timeout=None)
    assert kernel.value("rounds, ''.join(open(f'{n}.bin').read() for n in rounds)") == (
        [0, 1, 2, 3, 4],
        "01234",
    )


@pytest.mark.microvm
def test_sleep_ends_the_sandbox_and_freezes_background_threads(kernel):
    kernel.ok("""
import threading, time
def tick():
    for n in range(300):
        print(n, flush=True); time.sleep(0.002)
    print("done", flush=True)
threading.Thread(target=tick).start()
""")
    traces = Traces(kernel.pid, kernel.run_folder)
    kernel.seen.clear()
    for _ in range(3):
        kernel.control("hibernate")
        wait_until(lambda: list(children(kernel.pid, "name").values()) == ["sh"])
        assert not any(path.exists() for path in traces.cgroups)
        kernel.control("file", action="stat", path=".")
    kernel.published(lambda m: "done" in m["content"].get("text", ""))
    ticks = "".join(m["content"].get("text", "") for m in kernel.seen).split()
    assert ticks == [*map(str, range(int(ticks[0]), 300)), "done"]


def test_it_never_sleeps_during_a_cell_or_an_input(kernels):
    kernel = kernels.start(idle_timeout=0.3)
    request = kernel.submit("import time; time.sleep(1.5); input()", allow_stdin=True)
    kernel.published(lambda m: m["msg_type"] == "execute_input")
    kernel.client.get_stdin_msg(timeout=60)
    time.sleep(1)
    assert kernel.state == "busy"
    kernel.client.input("here")
    assert kernel.finish(request).value == "here"
    fall_asleep(kernel)


def test_it_never_sleeps_while_a_thread_is_at_a_breakpoint(kernel):
    def debug(command, **arguments):
        content = {"type": "request", "seq": 1, "command": command, "arguments": arguments}
        return kernel.reply(kernel.send("debug_request", content, channel="control"), "control")["content"]

    debug("initialize", adapterID="")
    debug("attach")
    kernel.ok(
        "import debugpy, threading\ndef stop():\n    debugpy.breakpoint()\n    pass\nthreading.Timer(0.5, stop).start()"
    )
    thread = kernel.published(lambda m: m["content"].get("event") == "stopped")["content"]["body"]["threadId"]
    kernel.control("set_idle_timeout", timeout=0.1)
    time.sleep(1)
    assert kernel.state == "busy"
    assert debug("continue", threadId=thread)["success"]
    fall_asleep(kernel)


def test_what_a_reloaded_page_sends_is_answered_alike_and_wakes_nothing(kernel):
    history = {"output": False, "raw": True}
    questions = [
        ("kernel_info_request", {}, "shell"),
        ("kernel_info_request", {}, "control"),
        ("comm_info_request", {"target_name": "jupyter.widget"}, "shell"),
        ("debug_request", {"type": "request", "seq": 5, "command": "debugInfo"}, "control"),
        ("history_request", history | {"hist_access_type": "tail", "n": 2}, "shell"),
        (
            "history_request",
            history | {"hist_access_type": "range", "session": 0, "start": 1, "stop": 3},
            "shell",
        ),
        (
            "history_request",
            history | {"hist_access_type": "search", "pattern": "x*", "unique": True},
            "shell",
        ),
    ]
    for code in ("x = 1", "y = 2", "x = 1"):
        kernel.ok(code)

    def answers():
        return [kernel.ask(*each) | {"banner": "has a random tip"} for each in questions]

    awake = answers()
    kernel.control("hibernate")
    assert answers() == awake
    assert kernel.ask("usage_request", channel="control")["kernel_memory"] == 0
    assert kernel.ask("interrupt_request", channel="control") == {"status": "ok"}
    subshell = kernel.ask("create_subshell_request", channel="control")["subshell_id"]
    opening = {"comm_id": "hello", "target_name": "jupyter.widget.control", "data": {}}
    assert kernel.finish(kernel.send("comm_open", opening, subshell=subshell), replied=False).of("comm_close")
    kernel.finish(
        kernel.send("comm_msg", {"comm_id": "hello", "data": {"method": "request_states"}}), replied=False
    )
    assert kernel.state == "hibernated"
    assert "y" in kernel.ask("complete_request", {"code": "y", "cursor_pos": 1})["matches"]
    assert kernel.state == "idle"


def test_page_traffic_does_not_keep_it_awake(kernels):
    kernel = kernels.start(idle_timeout=0.5)
    kernel.ok("x = 1")
    wait_until(lambda: kernel.ask("kernel_info_request")["status"] == "ok" and kernel.state == "hibernated")


def test_a_cell_that_arrives_while_it_falls_asleep_runs_exactly_once(kernel):
    kernel.ok("runs = []")
    for number, delay in enumerate((0, 0.01, 0.03, 0.1, 0.2, 0.3, 0.5)):
        kernel.control("set_idle_timeout", timeout=0.001)
        time.sleep(delay)
        kernel.control("set_idle_timeout", timeout=None)
        assert kernel.value(f"runs.append({number}); runs") == list(range(number + 1))


def test_idle_shutdown_fails_the_next_cell_once(kernels):
    kernel = kernels.start(idle_action="shutdown")
    kernel.ok("x = 1; open('kept.bin', 'w').close()")
    kernel.control("set_idle_timeout", timeout=0.1)
    wait_until(lambda: kernel.state == "stopped")
    kernel.control("set_idle_timeout", timeout=None)
    result = kernel.run("print('ran')")
    assert (result.code, result.error["state_lost"], result.stdout) == ("idle_shutdown", True, "")
    assert kernel.value("import os; 'x' in dir(), os.listdir()") == (False, ["kept.bin"])


def test_damage_to_a_sleeping_kernel_is_reported_not_restored(kernel, folder):
    kernel.ok("x = 1\n%hibernate")
    store = Checkpoints(kernel.home)
    (asleep,) = store.scan(str(folder / "analysis.ipynb"))[0]
    spoil_pages(kernel.home, asleep)
    result = kernel.run("x")
    assert (result.code, result.error["state_lost"]) == ("checkpoint_corrupt", True)
    assert kernel.value("'x' in dir()") is False


@pytest.mark.thorough
def test_many_rounds_lose_nothing_and_leak_nothing(own_home, kernels, backend, thorough):
    rounds = 100 if thorough and backend.get("accel") != "tcg" else 25
    kernel = kernels.start(preload=[])
    supervisor = psutil.Process(kernel.pid)

    def holdings():
        stored = [
            *own_home.checkpoints.glob("*/*"),
            *own_home.partial.iterdir(),
            *kernel.run_folder.iterdir(),
        ]
        return supervisor.num_fds(), len(supervisor.children(recursive=True)), len(stored)

    # pyzmq opens a few descriptors, once, when the output first passes some hundred kilobytes.
    kernel.ok("import os; rounds = []; print('x' * 300_000)")
    held = (0, 0, 0)
    for number in range(rounds):
        result = kernel.ok(f"rounds.append({number}); len(os.listdir('/proc/self/fd'))\n%hibernate")
        if number <= 10:  # The most of several, since the audit log's files are not always open.
            held = tuple(map(max, held, holdings()))
            memory, descriptors = supervisor.memory_info().rss, result.value
    wait_until(lambda: all(map(int.__le__, holdings(), held)))
    assert result.value == descriptors
    # It rises by 3 to 4 MiB in the first hundred rounds, and then levels off.
    assert supervisor.memory_info().rss < memory + (6 << 20)
    assert kernel.value("rounds") == list(range(rounds))
    assert os.listdir(own_home.running) == [kernel.run_folder.name]
