"""File calls are served by the agent, outside the interpreter and the queue of cells."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from cellwall import SandboxError


def test_they_are_served_while_a_cell_runs(sandbox):
    code = "import os, time\nopen('/tmp/log', 'w').write('begun')\nwhile not os.path.exists('go.txt'): time.sleep(0.02)"
    with ThreadPoolExecutor() as pool:
        running = pool.submit(sandbox.run_code, code)
        while not (sandbox.files.exists("/tmp/log") and sandbox.files.read("/tmp/log")):
            assert not running.done()
            time.sleep(0.02)
        sandbox.files.write("go.txt", "now")
        assert [each.path for each in running.result().artifacts] == ["go.txt"]


def test_what_a_cell_did_to_its_interpreter_does_not_reach_them(sandbox):
    sandbox.run_code("import os; os.scandir = os.pread = os.replace = None; os.chdir('/tmp')")
    sandbox.files.write("a.txt", "text")
    assert [each.name for each in sandbox.files.list(".")] == ["a.txt"]
    assert sandbox.files.read("a.txt") == "text"


def test_they_have_no_more_rights_than_a_cell(sandbox):
    sandbox.run_code(
        "import os; os.symlink('/proc/1/fd/0', '/tmp/link'); os.symlink('/etc/passwd', '/tmp/open')"
    )
    assert "sandbox" in sandbox.files.read("/tmp/open")
    assert sandbox.run_code("open('/tmp/link').read()").error is not None
    with pytest.raises(SandboxError):
        sandbox.files.read("/tmp/link")
