"""Shell commands are served by the agent, outside the interpreter and the queue of cells."""

import asyncio
import os
import subprocess
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

from cellwall import AsyncSandbox, CommandInfo, Sandbox
from support.kernels import wait_until

remote = pytest.mark.remote


def running(sandbox, pattern):
    return sandbox.commands.run(f"pgrep -c -f '^{pattern}'").stdout != "0\n"


def test_a_busy_or_patched_interpreter_does_not_reach_them(sandbox):
    code = (
        "import os, subprocess, time\nsubprocess.Popen = os.fork = os.execve = None; print('begun', flush=True)\n"
        "while not os.path.exists('go'): time.sleep(0.02)"
    )
    sandbox.run_code("%env MINE=1")
    run = sandbox.run_code(code, on_stdout=lambda text: sandbox.commands.run("echo $MINE > go"))
    assert [(each.path, each.read()) for each in run.artifacts] == [("go", b"1\n")]
    waiting = sandbox.commands.run("read line; exit 5", background=True)
    assert sandbox.commands.run("kill -9 $PPID; echo still").stdout == "still\n"
    waiting.close_stdin()
    assert (waiting.wait().exit_code, sandbox.commands.run("echo again").stdout) == (5, "again\n")


def test_they_have_the_kernels_user_and_limits_and_none_of_the_agents_descriptors(where):
    probe = "id; ulimit -Hn; ulimit -Hu; umask; grep ^Cap[EPB] /proc/self/status; ls /; cat /proc/1/fd/0 2>&1; env | grep KEY"
    with Sandbox.create(preload=[], open_files=200, processes=64, env={"KEY": "v"}) as sandbox:
        of_cell = sandbox.run_code(f"%%bash\n{probe}").logs.stdout
        of_command = sandbox.commands.run(probe).stdout
        assert "\n200\n64\n" in of_command and "KEY=v" in of_command
        assert of_command == "".join(of_cell)
        assert sandbox.commands.run("ls /proc/$$/fd; :").stdout.split() == ["0", "1", "2"]


@remote
def test_variables_input_and_long_lines_go_in_and_output_streams_out(sandbox, refused):
    run, seen = sandbox.commands.run, []
    assert run('echo "$A"; cat', env={"A": "é $x"}, stdin=b"\xff in").stdout == "é $x\n� in"
    assert run("wc -c", stdin="x" * 9_000_000).stdout == "9000000\n"
    assert run("cat; echo end").stdout == "end\n" and run("true", stdin="x" * 9_000_000).exit_code == 0
    assert run(f"echo {'y' * 200_000} | wc -c; cat; exit 7", stdin="in") == run(
        "printf '200001\\nin'; exit 7"
    )
    assert run("kill -TERM $$").exit_code == -15 and run("yes | head -1").stderr == ""
    # Each half of the letter is a read of its own, and the command cannot end before its output is seen.
    script = (
        r"printf '\303'; sleep 0.1; printf '\251'; until [ -e /tmp/seen ]; do sleep 0.02; done; echo e >&2"
    )
    done = run(script, on_stdout=lambda text: sandbox.files.write("/tmp/seen", text), on_stderr=seen.append)
    assert (sandbox.files.read("/tmp/seen"), seen, done.stdout) == ("é", ["e\n"], "é")
    with refused("file_not_found", "nowhere"):
        run("true", cwd="nowhere")
    for bad in ({"env": {"A=": "1"}}, {"env": {"A": 1}}, {"stdin": 5}, {"cwd": "\0"}, {"timeout": "soon"}):
        with refused("invalid_argument"):
            run("true", **bad)
    with refused("invalid_argument", "Write it to a file"):
        run("#" * 9_000_000)


@remote
def test_long_output_keeps_both_ends_and_a_callback_gets_all_of_it(sandbox):
    pieces, whole = [], "".join(f"{number}\n" for number in range(1, 1_000_001))
    done = sandbox.commands.run("seq 1000000", on_stdout=pieces.append)
    head, _, rest = done.stdout.partition("\n[… ")
    count, _, tail = rest.partition(" bytes cut …]\n")
    assert done.truncated and len(done.stdout.encode()) <= 1 << 20 and "".join(pieces) == whole
    assert whole.startswith(head) and whole.endswith(tail) and min(len(head), len(tail)) > 500_000
    assert len(head) + int(count.replace(",", "")) + len(tail) == len(whole)
    assert sandbox.commands.run("seq 1000000", background=True).wait().stdout == done.stdout
    assert not sandbox.commands.run("head -c 1048576 /dev/zero").truncated


@remote
def test_a_timeout_keeps_the_output_and_ends_that_tree_alone(sandbox, refused):
    other = sandbox.commands.run("sleep 901", background=True)
    sandbox.commands.run("sleep 902 &")
    sandbox.run_code("import subprocess; older = subprocess.Popen(['sleep', '903'])")
    with refused("cell_timeout") as caught:
        sandbox.commands.run("echo begun; sleep 801 & setsid sleep 802 & (sleep 803 &); sleep 804", timeout=2)
    assert (caught.value.result.stdout, caught.value.result.exit_code) == ("begun\n", -9)
    assert not running(sandbox, "sleep 80")
    stopped = sandbox.run_code("import os; os.system('sleep 805')", timeout=1)
    assert (stopped.error.code, stopped.error.state_lost) == ("cell_timeout", False)
    assert sandbox.commands.run("pgrep -a sleep | cut -d' ' -f3").stdout.split() == ["901", "902", "903"]
    with refused("cell_timeout", "still running") as caught:
        other.wait(0.1)
    assert caught.value.result.exit_code is None and (other.kill(), other.wait().exit_code) == (True, -9)
    with refused("cell_timeout", "killed") as caught:
        sandbox.commands.run("echo a; sleep 900", 1, background=True).wait()
    assert caught.value.result.stdout == "a\n"
    # The control: a person's interrupt reaches earlier cells' children, as in the stock kernel.
    sandbox.run_code("print(flush=True); older.wait()", on_stdout=lambda text: sandbox.interrupt())
    wait_until(lambda: not running(sandbox, "sleep 903"))


def test_endless_output_is_bounded(where, refused):
    with Sandbox.create(preload=[], output_limit="64KiB") as sandbox:
        pieces = []
        with refused("cell_timeout") as caught:
            sandbox.commands.run("yes", 1, on_stdout=pieces.append)
    assert len("".join(pieces)) == 64 << 10 >= len(caught.value.result.stdout.encode())


@remote
def test_a_web_server_is_started_tested_reached_and_killed(sandbox, refused):
    sandbox.files.write("page.txt", page := "text\n" * 1_000_000)
    log = []
    server = sandbox.commands.run(
        "python -u -m http.server 8000 -b 127.0.0.1", background=True, on_stdout=log.append
    )
    wait_until(lambda: "Serving" in "".join(log))
    assert sandbox.commands.run("curl -sf localhost:8000/page.txt | wc -l").stdout == "1000000\n"
    with sandbox.forward(8000) as address:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        assert opener.open(f"{address.url}/page.txt").read().decode() == page
    with pytest.raises(OSError):
        opener.open(address.url)
    assert sandbox.commands.list() == [
        CommandInfo(server.pid, "python -u -m http.server 8000 -b 127.0.0.1", ".")
    ]
    program = f"from cellwall import Sandbox; assert Sandbox.connect({sandbox.sandbox_id!r}).commands.connect({server.pid}).kill()"
    subprocess.run([sys.executable, "-c", program], check=True)
    assert server.wait().stderr.count("GET /page.txt") == 2 and sandbox.commands.list() == []
    assert server.kill() is False and sandbox.commands.run("curl -s localhost:8000").exit_code == 7
    with refused("process_not_found"):
        sandbox.commands.connect(999_999)


@remote
@pytest.mark.thorough
def test_a_background_command_goes_on_across_sleep_checkpoints_and_forks(sandbox, refused):
    heard = []
    before = sandbox.checkpoint()
    command = sandbox.commands.run("tee said.txt", background=True, on_stdout=heard.append)
    command.send_stdin("one ")
    wait_until(lambda: heard)
    sandbox.pause()
    assert sandbox.get_info().state == "hibernated"
    command.send_stdin(b"two ")
    with sandbox.fork()[0] as fork, ThreadPoolExecutor() as pool:
        waiting = pool.submit(command.wait)
        copy = fork.commands.connect(command.pid)
        for each, word in ((copy, "fork"), (command, "parent")):
            sandbox.checkpoint()
            each.send_stdin(word)
            each.close_stdin()
        assert (copy.wait().stdout, waiting.result().stdout) == ("one two fork", "one two parent")
    assert "".join(heard) == "one two parent" and waiting.result().artifacts[0].read() == b"one two parent"
    with refused("invalid_argument", "closed"):
        command.send_stdin("late")
    sandbox.restore(before)
    later = sandbox.commands.run("sleep 900", background=True)
    assert later.pid == command.pid and command.kill() is False and later.kill()


def test_cancelling_or_interrupting_kills_a_command_and_a_lost_sandbox_fails_a_wait(where, refused):
    async def main():
        async with await AsyncSandbox.create(preload=[]) as sandbox:
            run, begun = sandbox.commands.run, asyncio.Event()
            task = asyncio.create_task(run("echo; sleep 900", on_stdout=lambda text: begun.set()))
            await begun.wait()
            task.cancel()
            while await sandbox.commands.list():
                await asyncio.sleep(0.02)
            assert (await run("echo; sleep 900", on_stdout=lambda text: sandbox.interrupt())).exit_code == -9
            results = await asyncio.gather(*(run(f"sleep 0.2; echo {number}") for number in range(20)))
            assert [each.stdout for each in results] == [f"{number}\n" for number in range(20)]
            waiting = asyncio.create_task((await run("sleep 900", background=True)).wait())
            await sandbox.run_code("import os, time; time.sleep(0.5); os._exit(1)")
            with refused("sandbox_died"):
                await waiting

    asyncio.run(main())


@pytest.mark.thorough
@pytest.mark.local
def test_too_many_commands_are_refused(sandbox, refused):
    started = [sandbox.commands.run("exec sleep 900", background=True) for _ in range(100)]
    with refused("quota_exceeded", "100 are running"):
        sandbox.commands.run("true")
    assert started[0].kill() and started[0].wait().exit_code == -9
    assert sandbox.commands.run("true").exit_code == 0


@pytest.mark.microvm
def test_commands_and_host_functions_work_on_each_backend(kernel):
    sandbox = Sandbox.connect(kernel.id)
    sandbox.expose(lambda text: text.upper(), "upper")
    command = sandbox.commands.run("id -un; ls /proc/$$/fd; cat >> /dev/stdout", background=True)
    sandbox.pause()
    command.send_stdin("in")
    command.close_stdin()
    assert command.wait().stdout.split() == ["sandbox", "0", "1", "2", "in"]
    assert kernel.value("from cellwall_guest import host; host.upper('a')") == "A"


def test_they_get_no_variable_of_ipykernels_and_no_cell_breaks_them(where):
    with Sandbox.create(preload=[], env={"TEAM": "blue"}) as sandbox:
        assert sandbox.run_code("import os; os.environ['FORCE_COLOR']").text == "'1'"
        sandbox.run_code("os.environ.update(PATH='/none', LD_PRELOAD='/none.so', TEAM='red', MINE='1')")
        result = sandbox.commands.run("printenv TEAM MINE FORCE_COLOR CLICOLOR_FORCE MPLBACKEND | cat")
        assert (result.stdout, result.stderr) == ("blue\n1\n", "")


def test_a_killed_command_is_no_longer_listed(sandbox):
    for _ in range(10):
        assert sandbox.commands.run("sleep 600", background=True).kill()
        assert sandbox.commands.list() == []


@pytest.mark.remote
@pytest.mark.skipif(os.geteuid() != 0 and not os.environ.get("CI"), reason="only root can be another user")
def test_only_its_owner_reaches_a_forwarded_port(sandbox):
    sandbox.files.write("page", "private")
    sandbox.commands.run("python -m http.server 8000", background=True)
    sandbox.commands.run("curl -s --retry 30 --retry-delay 1 --retry-connrefused localhost:8000")
    with sandbox.forward(8000) as address:
        fetch = ["curl", "-s", "--noproxy", "*", f"{address.url}/page"]
        as_another = ["setpriv", "--reuid=65534"] if os.geteuid() == 0 else ["sudo", "-u", "nobody"]
        assert subprocess.run([*as_another, *fetch], capture_output=True).returncode in (52, 56)
        assert subprocess.run(fetch, capture_output=True).stdout == b"private"
