"""Running code through the SDK: results, streaming, and every way to stop it."""

import asyncio
import base64
import pickle
import signal
import subprocess
import sys

import nbformat
import pytest

from cellwall import AsyncSandbox, CellError, ExecutionError, Result, Sandbox, StreamOutput, run_python
from support.kernels import wait_until

SPIN = "print('begun', flush=True)\nwhile True: pass"
DEAF = "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN)\n" + SPIN


@pytest.mark.remote
def test_a_failed_cell_keeps_its_output_in_order(sandbox):
    seen = []
    callbacks = dict.fromkeys(["on_stdout", "on_stderr", "on_result", "on_error"], seen.append)
    run = sandbox.run_code(
        "import sys; print('a', flush=True); display({'application/json': {'k': 1}}, raw=True)\n"
        "print('b', file=sys.stderr, flush=True); 1 / 0",
        **callbacks,
    )
    assert [type(each) for each in run.outputs] == [StreamOutput, Result, StreamOutput, ExecutionError]
    assert seen == ["a\n", run.results[0], "b\n", run.error]
    assert (run.logs.stdout, run.logs.stderr, run.results[0].json, run.text) == (
        ["a\n"],
        ["b\n"],
        {"k": 1},
        None,
    )
    assert (run.error.name, run.error.code, run.error.state_lost) == ("ZeroDivisionError", None, False)
    assert "1 / 0" in run.error.traceback and "\x1b" not in run.error.traceback
    with pytest.raises(CellError, match="ZeroDivisionError") as caught:
        run.raise_for_error()
    assert pickle.loads(pickle.dumps(caught.value)).error == run.error
    after = sandbox.run_code("6 * 7")
    assert (after.text, after.execution_count, after.error, after.raise_for_error()) == ("42", 2, None, None)


def test_displays_are_updated_and_cleared_as_in_a_notebook(sandbox):
    run = sandbox.run_code(
        "from IPython.display import clear_output\nprint('old'); clear_output(wait=True)\n"
        "handle = display(1, display_id=True); handle.update(2)"
    )
    assert [each.text for each in run.outputs] == ["2"]
    assert "Return the number of items" in sandbox.run_code("len?").results[0].text


def test_run_python_gives_plots_tables_and_artifacts_that_outlive_it(folder, where):
    (folder / "private.txt").write_text("x")
    run = run_python(
        "import os, pandas as pd, matplotlib.pyplot as plt\nprint(os.listdir())\n"
        "df = pd.read_csv('in.csv'); df.to_csv('résumé 1.csv', index=False); df.plot(); plt.show(); df",
        files={"in.csv": "n\n1\n2\n"},
    )
    plot, table = run.results
    assert base64.b64decode(plot.png).startswith(b"\x89PNG") and "<table" in table.html
    assert run.logs.stdout == ["['in.csv']\n"] and Sandbox.list() == []
    assert [(each.path, each.read()) for each in run.artifacts] == [("résumé 1.csv", b"n\n1\n2\n")]
    assert [path.name for path in folder.iterdir()] == ["private.txt"]


def test_limits_are_told_by_code_and_in_notes(where):
    with Sandbox.create(preload=[], output_limit="4KiB", artifact_limit="1KiB") as sandbox:
        run = sandbox.run_code("open('big', 'w').write('x' * 2000); print('y' * 9000)")
        assert run.truncated and not run.artifacts and "artifact_limit" in run.notes[0]
        run = sandbox.run_code("kept = 1\n" + SPIN, timeout=0.5)
        assert (run.error.code, run.error.state_lost, run.logs.stdout) == ("cell_timeout", False, ["begun\n"])
        assert run.outputs[-1] is run.error and sandbox.run_code("kept").text == "1"


def test_output_arrives_while_the_cell_runs_and_a_callback_may_interrupt_it(sandbox):
    run = sandbox.run_code(SPIN, on_stdout=lambda text: sandbox.interrupt())
    assert (run.error.name, run.error.code) == ("KeyboardInterrupt", None)


def test_the_blocking_sandbox_works_inside_a_running_loop(where):
    async def main():
        with Sandbox.create(preload=[]) as sandbox:
            sandbox.files.write("f", b"x" * 5_000_000)
            return sandbox.run_code("1 + 1").text, sum(map(len, sandbox.files.read("f", "stream")))

    assert asyncio.run(main()) == ("2", 5_000_000)


def test_cancelling_stops_the_code_and_a_loss_that_it_causes_is_told(where):
    async def cancel(sandbox, code):
        begun = asyncio.Event()

        async def on_stdout(text):
            begun.set()

        task = asyncio.create_task(sandbox.run_code(code, "none", on_stdout=on_stdout))
        await begun.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    async def main():
        async with await AsyncSandbox.create(preload=[]) as sandbox:
            await cancel(sandbox, "kept = 5\n" + SPIN)
            assert (await sandbox.run_code("kept")).text == "5"
            await cancel(sandbox, DEAF)
            assert (await sandbox.run_code("kept")).error.state_lost
            assert (await sandbox.run_code("1")).text == "1"

    asyncio.run(main())


@pytest.mark.parametrize(
    "launch", ["main()", "async def inside(): main()\nasyncio.new_event_loop().run_until_complete(inside())"]
)
def test_ctrl_c_stops_the_code_and_keeps_the_sandbox(launch, where):
    program = f"""
import asyncio, signal
from cellwall import Sandbox
signal.signal(signal.SIGINT, signal.default_int_handler)
def main():
    with Sandbox.create(preload=[]) as sandbox:
        try:
            sandbox.run_code({"kept = 3; " + SPIN!r}, "none", on_stdout=lambda text: print(text, end="", flush=True))
        except KeyboardInterrupt:
            print(sandbox.run_code("kept").text)
{launch}
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE, text=True) as caller:
        assert caller.stdout.readline() == "begun\n"
        caller.send_signal(signal.SIGINT)
        assert caller.stdout.read() == "3\n"
    assert caller.returncode == 0 and Sandbox.list() == []


def test_a_dead_callers_cell_is_stopped_and_its_lifetime_still_holds():
    program = f"""
import os
from cellwall import Sandbox
sandbox, brief = Sandbox.create(preload=[]), Sandbox.create(preload=[], max_lifetime=2)
print(sandbox.sandbox_id, brief.sandbox_id, flush=True)
sandbox.run_code({SPIN!r}, "none", on_stdout=lambda text: os.kill(os.getpid(), 9))
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    sandbox, brief = map(Sandbox.connect, done.stdout.split())
    assert done.returncode == -9 and sandbox.run_code("1").text == "1"
    wait_until(lambda: brief.get_info().state == "stopped")
    assert brief.run_code("1").error.code == "lifetime_expired"


@pytest.mark.remote
def test_a_cell_whose_sandbox_is_killed_returns_its_partial_output(sandbox, refused):
    run = sandbox.run_code(SPIN, on_stdout=lambda text: sandbox.kill())
    assert run.logs.stdout == ["begun\n"] and run.error is not None
    with refused("sandbox_not_found"):
        sandbox.run_code("1")


@pytest.mark.remote
def test_bad_arguments_name_their_cause(sandbox, refused):
    with refused("invalid_argument", "Did you mean 'memory'"):
        Sandbox.create(memroy="1g")
    with refused("invalid_argument", "'soon' is not a time"):
        sandbox.run_code("1", timeout="soon")
    with refused("invalid_argument", "call takes a function"):
        sandbox.run_code(print)
    with refused("invalid_argument", "one string"):
        sandbox.commands.run(["ls"])
    with refused("invalid_argument", "not a number"):
        sandbox.fork(-1)
    with refused("checkpoint_not_found"):
        Sandbox.create(checkpoint="nothing")
    with refused("sandbox_not_found"):
        Sandbox.connect("nobody")


def test_to_notebook_writes_a_valid_notebook_of_what_ran(sandbox, folder):
    sandbox.run_code("x = 2; print('é'); x")
    sandbox.run_code("from IPython.display import HTML; HTML('<b onclick=\"f()\">b</b>')")
    sandbox.commands.run("echo hi")
    sandbox.run_code("nope")
    notebook = nbformat.read(sandbox.to_notebook(folder / "new" / "ran.ipynb"), 4)
    nbformat.validate(notebook)
    first, html, command, failed = notebook.cells
    assert notebook.metadata.kernelspec.name == "sandboxed-python"
    assert (first.outputs[0].text, first.outputs[1].data["text/plain"]) == ("é\n", "2")
    assert "onclick" not in html.outputs[0].data["text/html"]
    assert (command.source, command.outputs[0].text) == ("%%bash\necho hi", "hi\n")
    assert failed.outputs[0].ename == "NameError"
