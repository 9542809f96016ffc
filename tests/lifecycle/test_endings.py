"""However a kernel ends, nothing is left behind, and state worth keeping is kept."""

import json
import os
import signal
import subprocess
import sys
from glob import glob

import pytest

from cellwall.store.running import live_runs
from support.kernels import cellwall_json, wait_until
from support.traces import Traces

CHILD = "import subprocess; subprocess.Popen(['sleep', '600'], start_new_session=True)"
SERVER = """
import json, sys
from jupyter_client.manager import start_new_kernel
manager, client = start_new_kernel(kernel_name="sandboxed-python", cellwall_profile=json.loads(sys.argv[1]))
client.execute_interactive("x = 'kept'\\n%checkpoint named", output_hook=lambda message: None)
client.execute("while True: pass")
print(flush=True)
sys.stdin.read()
"""


@pytest.mark.parametrize(
    "ending", ["shutdown", "forced shutdown", "restart", "SIGKILL", "SIGKILL of the group"]
)
def test_nothing_is_left(own_home, kernels, tmp_path, ending):
    (temporary := tmp_path / "tmp").mkdir()
    kernel = kernels.start(environ={"TMPDIR": str(temporary)})
    kernel.ok(CHILD)
    traces = Traces(kernel.pid, kernel.run_folder)
    if ending.startswith("SIGKILL"):
        (os.killpg if ending.endswith("group") else os.kill)(kernel.pid, signal.SIGKILL)
    elif ending == "restart":
        kernel.restart()
    else:
        kernel.shut_down(now=ending != "shutdown")
    traces.wait_until_gone()
    assert [*temporary.iterdir(), *own_home.partial.iterdir()] == []
    assert cellwall_json("checkpoints") == []


def test_when_the_server_is_killed_its_kernel_is_kept_as_last_session(own_home, kernels, folder, backend):
    session = {"JPY_SESSION_NAME": str(folder / "analysis.ipynb")}
    with subprocess.Popen(
        [sys.executable, "-c", SERVER, json.dumps(backend)],
        cwd=folder,
        env=os.environ | session,
        stdin=-1,
        stdout=-1,
    ) as server:
        server.stdout.readline()
        ((run_folder, record),) = live_runs(own_home).items()
        traces = Traces(record.pid, run_folder)
        server.kill()
    traces.wait_until_gone()
    assert [each["name"] for each in cellwall_json("checkpoints")] == ["named", "last-session"]
    kernel = kernels.start()
    assert "%restore last-session" in kernel.ok("1").shown
    assert kernel.ok("1").shown == kernels.start().ok("1").shown == ""
    assert kernel.value("%restore last-session\nx") == "kept"


@pytest.mark.parametrize("now", [False, True], ids=["culled", "killed"])
def test_a_sleeping_kernel_that_is_ended_is_kept_as_last_session(kernels, now):
    kernel = kernels.start()
    kernel.ok("x = 'kept'\n%hibernate")
    kernel.shut_down(now=now)
    assert kernels.start().value("%restore last-session\nx") == "kept"


def test_a_kill_at_any_point_of_a_save_leaves_the_earlier_checkpoint_whole(own_home, kernels):
    kernel = kernels.start(preload=[])
    kernel.ok("x = 0; ballast = b'x' * (100 << 20)\n%checkpoint a")
    stages = [
        "*/checkpoint",
        "*/checkpoint/snapshot/pages.img",
        "*/checkpoint/snapshot/checkpoint.img.recipe",
        "*/*/manifest.json",
    ]
    for number, stage in enumerate(stages, 1):
        before = kernel.value("x")
        kernel.ok(f"x = {number}")
        traces = Traces(kernel.pid, kernel.run_folder)
        kernel.submit("%checkpoint a")
        while not glob(stage, root_dir=own_home.partial) and not kernel.client.shell_channel.msg_ready():
            pass
        os.kill(kernel.pid, signal.SIGKILL)
        traces.wait_until_gone()
        wait_until(lambda: not any(own_home.partial.iterdir()))
        kernel = kernels.start(preload=[])
        assert kernel.value("%restore a\nx") in (before, number)
