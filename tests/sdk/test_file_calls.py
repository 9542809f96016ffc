"""File calls are served by the agent, outside the interpreter and the queue of cells."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from cellwall import Sandbox, SandboxError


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


@pytest.mark.remote
def test_a_write_acts_as_an_ordinary_one(sandbox):
    files, run = sandbox.files, sandbox.commands.run
    files.write("run.sh", "echo 1", mode=0o750)
    run(
        "ln -s run.sh link; ln -s new/made dangling; echo a > one; ln one two; mkdir shut; : > shut/f; chmod 555 shut"
    )
    for path in ("link", "dangling", "two", "shut/f", "/dev/null", "../tmp/a b?#%2F"):
        files.write(path, "echo 2")
    assert (
        run("./run.sh; cat new/made one shut/f /tmp/a*; readlink link").stdout
        == "2\n" + "echo 2" * 4 + "run.sh\n"
    )
    info = files.stat("link")
    assert (info.name, info.path, info.type, info.size, info.mode) == ("link", "link", "file", 6, 0o750)
    assert {each.name: each.mode for each in files.list()}["one"] == files.stat("new/made").mode == 0o644


@pytest.mark.remote
def test_failures_are_told_apart_and_keep_their_codes(where):
    with Sandbox.create(preload=[], disk="2MiB") as sandbox:
        files = sandbox.files
        sandbox.commands.run(
            r"mkdir d; echo kept > ro; chmod 444 ro; printf '\377' > bin; : > shut; chmod 0 shut"
        )
        for call, code, reason in (
            (lambda: files.stat("absent"), "file_not_found", "not_found"),
            (lambda: files.write("ro/below", ""), "file_not_found", "not_a_folder"),
            (lambda: files.read("d"), "invalid_argument", "is_a_folder"),
            (lambda: files.write("d", ""), "invalid_argument", "is_a_folder"),
            (lambda: files.make_dir("ro"), "invalid_argument", "exists"),
            (lambda: files.write("ro", ""), "invalid_argument", "not_permitted"),
            (lambda: files.write("/etc/passwd", ""), "invalid_argument", "not_permitted"),
            (lambda: files.read("shut"), "invalid_argument", "not_permitted"),
            (lambda: files.read("bin"), "invalid_argument", "not_text"),
            (lambda: files.write("bin", bytes(3 << 20)), "quota_exceeded", "no_room"),
            (lambda: files.write("bin", "", mode="755"), "invalid_argument", None),
        ):
            with pytest.raises(SandboxError) as caught:
                call()
            assert (caught.value.code, caught.value.reason) == (code, reason)
        assert (files.read("ro"), files.read("bin", "bytes"), len(files.list())) == ("kept\n", b"\xff", 4)


@pytest.mark.remote
def test_an_artifact_is_deleted_and_its_twin_and_the_sandbox_go_on(sandbox, refused):
    first, twin, other = sandbox.commands.run("echo twin | tee a.txt b.txt; echo 2 > c.txt").artifacts
    first.delete()
    assert twin.read() == b"twin\n"
    for each in (twin, twin):
        each.delete()
    with refused("file_not_found"):
        first.read()
    assert sandbox.files.read("a.txt") == "twin\n"
    assert sandbox.run_code("import os; os._exit(1)").error.state_lost
    assert sandbox.files.read("c.txt").encode() == other.read()
    assert sandbox.commands.run("echo twin > a.txt").artifacts[0].read() == b"twin\n"
