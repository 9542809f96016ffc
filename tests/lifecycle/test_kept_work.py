"""Faults and accidents that must not cost a user their variables or their output."""

import json
import re
import resource
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from cellwall import Sandbox, SandboxError
from cellwall.model.grants import Wish
from cellwall.model.order import API_MARK
from cellwall.session.cells.reply_wait import GRACE
from cellwall.store.home import Home
from cellwall.store.notebooks.projects import RememberedGrants
from support.kernels import cellwall_json, wait_until

# The supervisor, with faults of its own: they strike on the word "poison".
FAULTY = """
import runpy, sys
from cellwall.outputs import OutputFilter
from cellwall.session.records.checkpoint_files import CheckpointFiles
def faulty(owner, name, error):
    sound = getattr(owner, name)
    def method(self, *arguments):
        if "poison" in repr(arguments): raise error("a fault of the host's")
        return sound(self, *arguments)
    setattr(owner, name, method)
faulty(OutputFilter, "published", ValueError), faulty(OutputFilter, "reply", KeyError), faulty(CheckpointFiles, "commit", ValueError)
sys.argv = sys.argv[4:]
runpy.run_module("cellwall.supervisor", run_name="__main__")
"""


@pytest.mark.thorough
def test_two_kernels_that_save_or_end_at_once_lose_nothing(own_home, kernels):
    pair = [kernels.start() for _ in range(2)]
    for number, kernel in enumerate(pair):
        kernel.ok(f"x = {number}")
    for _ in range(3):
        requests = [kernel.submit("%checkpoint same") for kernel in pair]
        assert [kernel.finish(each).status for kernel, each in zip(pair, requests, strict=True)] == ["ok"] * 2
        assert [each["name"] for each in cellwall_json("checkpoints")] == ["same"]
    for kernel in pair:
        kernel.ok("%hibernate")
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda kernel: kernel.shut_down(), pair))
    sessions = [each["name"] for each in cellwall_json("checkpoints")][1:]
    kernel = kernels.start()
    assert "those of earlier kernels" in kernel.ok("1").shown and sessions[-1] == "last-session"
    assert [kernel.value(f"%restore {name}\nx") for name in sessions] == [0, 1]


@pytest.mark.thorough
def test_sibling_forks_each_keep_their_own_best(own_home):
    with Sandbox.create(preload=[]) as parent:
        family = [parent, *parent.fork(2)]
        try:
            for number, sandbox in enumerate(family):
                sandbox.run_code(f"x = {number}")
                sandbox.checkpoint("best")
            for sandbox in family:
                sandbox.run_code("x = None")
                sandbox.restore("best")
            assert [sandbox.run_code("x").text for sandbox in family] == ["0", "1", "2"]
            family[1].restore("before-restore")
            assert family[1].run_code("x is None").text == "True"
        finally:
            for fork in family[1:]:
                fork.kill()


@pytest.mark.parametrize("away_and_back", ["%hibernate", "%checkpoint a\n%restore a"])
def test_output_that_was_cut_mutes_no_later_cell(kernels, away_and_back):
    kernel = kernels.start(output_limit="1KiB")

    def run(code, request):
        message = kernel.client.session.msg("execute_request", {"code": code})
        message["header"]["msg_id"] = request
        kernel.client.shell_channel.send(message)
        return kernel.finish(request)

    assert run("print('x' * 5000)", "cell_1").own["truncated"]
    assert run(away_and_back, "between").status == "ok"
    assert [run("print('seen')", request).stdout for request in ("cell_10", "cell_1")] == ["seen\n"] * 2


@contextmanager
def kept_off_the_processor(kernel):
    """As on a machine that is far too busy."""
    processes = psutil.Process(kernel.pid).children(recursive=True)
    try:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.suspend()
        yield
    finally:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.resume()


def test_the_grace_counts_only_time_in_which_the_guest_could_run(kernels):
    kernel = kernels.start(cell_timeout=2)
    request = kernel.submit("x = 1; print('looping', flush=True)\nwhile True: pass")
    kernel.printed(request, "looping")
    with kept_off_the_processor(kernel):
        time.sleep(2 + GRACE + 2)
    result = kernel.finish(request)
    assert (result.code, result.error["state_lost"], kernel.value("x")) == ("cell_timeout", False, 1)


@pytest.mark.thorough
def test_a_guest_that_never_gets_to_run_is_replaced_at_the_outer_bound_and_not_for_silence(kernels):
    kernel = kernels.start(cell_timeout=1)
    request = kernel.submit("print('looping', flush=True)\nwhile True: pass")
    kernel.printed(request, "looping")
    with kept_off_the_processor(kernel):
        result = kernel.finish(request)
    assert (result.code, result.error["state_lost"]) == ("cell_timeout", True)


def test_a_fault_in_the_host_is_named_as_such_and_costs_no_variable(kernels, tmp_path, monkeypatch):
    (tmp_path / "jupyter_config.json").write_text(json.dumps({"SandboxProvisioner": {"preload": []}}))
    kernel = kernels.start(
        wrapper=[sys.executable, "-c", FAULTY], environ={"JUPYTER_CONFIG_DIR": str(tmp_path)}
    )
    result = kernel.ok("x = 1; print('poi' + 'son', flush=True); print('after')")
    assert "failed on the host" in result.stderr and result.stdout == "after\n"
    for result in (kernel.run("1", user_expressions={"poison": "1"}), kernel.run("%checkpoint poison")):
        assert (result.code, result.error["state_lost"]) == ("host_fault", False)
    with pytest.raises(SandboxError, match=r"failed on the host.*a fault of the host's") as caught:
        kernel.control("checkpoint", name="poison")
    assert not caught.value.state_lost and kernel.value("x") == 1


def test_a_wake_with_no_free_descriptor_keeps_the_sleeping_state(kernel):
    kernel.ok("x = 1\n%hibernate")
    supervisor = psutil.Process(kernel.pid)
    limits = supervisor.rlimit(resource.RLIMIT_NOFILE)
    supervisor.rlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
    result = kernel.run("x")
    supervisor.rlimit(resource.RLIMIT_NOFILE, limits)
    assert (result.code, result.error["state_lost"], kernel.value("x")) == ("host_fault", False, 1)


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("while True: pass", "was interrupted"),
        ("import asyncio; await asyncio.sleep(80)", "was interrupted"),
        ("release.wait()", "has not obeyed"),
    ],
)
def test_a_subshells_timeout_spares_the_main_cell(kernels, code, said):
    kernel = kernels.start(cell_timeout=1)
    kernel.ok("import threading; release = threading.Event()")
    subshell = kernel.ask("create_subshell_request", channel="control")["subshell_id"]
    with ThreadPoolExecutor() as pool:
        main = pool.submit(kernel.control, "execute", code="release.wait(80)", timeout="none")
        wait_until(lambda: kernel.state == "busy")
        result = kernel.run(code, subshell=subshell)
        assert (result.code, result.error["state_lost"]) == (
            "cell_timeout",
            False,
        ) and said in result.traceback
        assert not main.done()
        kernel.ok(
            "release.set()", subshell=kernel.ask("create_subshell_request", channel="control")["subshell_id"]
        )
        assert main.result()["reply"]["status"] == "ok"
    wait_until(lambda: kernel.run("6 * 7", subshell=subshell).status == "ok")


def test_exit_is_no_crash_and_a_plain_shutdown_is_no_error(own_home, kernel):
    result = kernel.ok("x = 1; log = open('log.txt', 'w'); log.write('unflushed'); exit()")
    assert "has exited, as this cell asked" in result.shown
    assert kernel.value("'x' in dir(), open('log.txt').read()") == (False, "unflushed")
    kernel.ok("x = 2; exit(keep_kernel=True)")
    assert kernel.value("x") == 2
    kernel.shut_down()
    ends = cellwall_json("log", "--event", "lost", "--event", "stopped")
    assert [(each["event"], each["error"]) for each in ends] == [("stopped", None)]


COMPUTE = "import time\nend = time.time() + {seconds}\nwhile time.time() < end: pass\nopen('done', 'w')"


@pytest.mark.parametrize(
    "start",
    ["threading.Thread(target=exec, args=[job, {}]).start()", "subprocess.Popen(['python', '-c', job])"],
)
@pytest.mark.thorough
def test_background_work_keeps_the_kernel_awake_until_it_is_done(kernels, start):
    kernel = kernels.start(idle_timeout=2)
    kernel.ok(f"import subprocess, threading; job = {COMPUTE.format(seconds=6)!r}; {start}")
    wait_until(lambda: kernel.control("info")["background_load"])
    assert "a thread or child process was computing" in kernel.ok("%sandbox").shown
    wait_until(lambda: kernel.state == "hibernated")
    assert "done" in kernel.ok("%artifacts").shown


@pytest.mark.thorough
def test_a_timer_does_not_keep_it_awake_nor_does_work_past_the_policys_ceiling(policy, kernels):
    ticking = kernels.start(idle_timeout=2)
    ticking.ok(
        "import threading, time\nthreading.Thread(target=lambda: [time.sleep(0.1) for _ in range(9999)]).start()"
    )
    policy(ceilings={"idle_timeout": 5})
    endless = kernels.start(idle_timeout=2)
    endless.ok(
        f"import threading; threading.Thread(target=exec, args=[{COMPUTE.format(seconds=200)!r}, {{}}]).start()"
    )
    wait_until(lambda: ticking.state == endless.state == "hibernated")


def test_a_huge_cell_is_refused_in_little_memory(kernel):
    kernel.ok("x = 1")
    code = "x = 2  #" + " " * 100_000_000
    result = kernel.run(code)
    assert result.code == "invalid_argument" and "may have 16 MiB" in result.traceback
    with pytest.raises(SandboxError, match="may have 16 MiB"):
        kernel.control("execute", code=code)
    peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{kernel.pid}/status").read_text())
    assert kernel.value("x") == 1 and int(peak[1]) < 200_000


def test_a_fault_around_a_cell_strands_none_that_wait_behind_it(kernels):
    fault = (
        "import runpy, sys; from cellwall.session.cells.display import CellDisplay\n"
        "CellDisplay.begin = lambda self, cell, count: 1 / ('poison' not in cell.message.content['code'])\n"
        "sys.argv = sys.argv[4:]\n"
        "runpy.run_module('cellwall.supervisor', run_name='__main__')"
    )
    kernel = kernels.start(wrapper=[sys.executable, "-c", fault])
    requests = [kernel.submit(code, stop_on_error=False) for code in ("'poison'", "6")]
    first, second = map(kernel.finish, requests)
    assert (first.code, second.value) == ("host_fault", 6)


def test_a_supervisor_and_a_caller_of_different_releases_say_to_restart(kernel, monkeypatch):
    with monkeypatch.context() as as_earlier:
        as_earlier.setattr("cellwall.client.control.API", None)
        with pytest.raises(SandboxError, match="Restart Jupyter"):
            kernel.control("info")
    (kernel.run_folder / API_MARK).unlink()
    with pytest.raises(SandboxError, match=f"Restart Jupyter.*kill {kernel.pid}"):
        kernel.control("info")


def test_grants_are_refreshed_and_memory_is_watched_though_every_ping_is_answered_with_an_error(
    kernels, folder, tmp_path
):
    fault = (
        "import runpy, sys; from cellwall.sandbox.link import AgentError, Link\n"
        "sound = Link.call\n"
        "async def call(self, call, *more, **named):\n"
        "    if call.name == 'ping': raise AgentError('no')\n"
        "    return await sound(self, call, *more, **named)\n"
        "Link.call, sys.argv = call, sys.argv[4:]\n"
        "runpy.run_module('cellwall.supervisor', run_name='__main__')"
    )
    (data := tmp_path / "data").mkdir()
    (data / "a.csv").touch()
    grants = RememberedGrants(Home.current(), str(folder))
    grant = grants.add(Wish("read", str(data)))
    (config := tmp_path / "config").mkdir()
    (config / "jupyter_config.json").write_text(
        json.dumps({"SandboxProvisioner": {"preload": [], "memory": "1GiB"}})
    )
    kernel = kernels.start(wrapper=[sys.executable, "-c", fault], environ={"JUPYTER_CONFIG_DIR": str(config)})
    request = kernel.submit(
        f"import os, time; print(os.listdir('{data}'), flush=True); ballast = b'x' * (800 << 20); time.sleep(3)\n"
        f"while os.path.exists('{data}/a.csv'): time.sleep(0.1)\nprint('gone')"
    )
    kernel.printed(request, "a.csv")
    grants.remove(grant.id)
    result = kernel.finish(request)
    assert (
        result.code == "not_allowed" and "gone" in result.stdout and "of its 1 GiB of memory" in result.shown
    )
