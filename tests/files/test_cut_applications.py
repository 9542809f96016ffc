"""A kill or a full disk during an application leaves a folder old or new, with no stray file."""

import json
import os
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from support.kernels import cellwall, wait_until
from support.projects import files_in, write


@pytest.mark.timeout(900)
def test_a_kill_at_every_step_and_full_disks(tmp_path):
    command = ["unshare", "-Urm", sys.executable, "-m", "support.cut_applications", tmp_path, "300"]
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}
    done = subprocess.run(command, capture_output=True, text=True, env=env)
    assert done.returncode == 0, done.stderr
    rounds = json.loads(done.stdout)
    assert [each for each in rounds if each["outcome"] not in ("old", "new")] == []
    # The control: each way of cutting it came both too early and too late.
    seen = Counter(
        (each["how"], each["outcome"]) for each in rounds if each["was_killed"] or each["how"] != "kill"
    )
    assert len(seen) == 6 and min(seen.values()) >= 5, seen


def test_a_supervisor_that_is_killed_while_it_writes_leaves_nothing_behind(kernels, folder):
    write(folder, old := {f"set/{number}.csv": "old" for number in range(3000)})
    kernel = kernels.start()
    kernel.ok("for number in range(3000): open(f'set/{number}.csv', 'w').write('new')")
    command = ["cellwall", "allow", "write", folder / "set", "--sandbox", kernel.id]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL):
        wait_until(lambda: any(folder.glob("set/.cellwall-*")))
        os.kill(kernel.pid, signal.SIGKILL)
    wait_until(lambda: not any(folder.glob("set/.cellwall-*")))
    assert files_in(folder) in (old, dict.fromkeys(old, "new"))
    cellwall("changes", "apply", cwd=folder)
    assert files_in(folder) == dict.fromkeys(old, "new")
