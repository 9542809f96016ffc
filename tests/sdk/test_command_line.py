"""`cellwall run`, named kernels, and what every command has in common."""

import json
import signal
import subprocess
import sys

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from cellwall import Sandbox, SandboxError
from cellwall.cli.programs import read_notebook, read_script
from support.kernels import cellwall, cellwall_json

LIGHT = ("--preload", "none")


def run(*arguments):
    return cellwall("run", *LIGHT, *arguments, check=False)


def test_a_script_runs_as_python_would_run_it(folder):
    (folder / "helper.py").write_text("N = 3")
    (folder / "job.py").write_text(
        "import sys, helper\nprint(__name__, sys.argv, helper.N)\nprint('warned', file=sys.stderr)\n"
        "left_open = open('out.csv', 'w'); left_open.write('a\\n'); import atexit; atexit.register(left_open.close)\n"
        "'not shown'\nsys.exit(helper.N)\n"
    )
    done = run("job.py", "--", "-x", "é")
    assert (done.returncode, done.stdout) == (3, "__main__ ['job.py', '-x', 'é'] 3\n")
    assert "warned\n1 file written" in done.stderr and "saved as sandbox-outputs/job/out.csv" in done.stderr
    assert (folder / "sandbox-outputs/job/out.csv").read_text() == "a\n" and Sandbox.list() == []


def test_a_scripts_threads_finish_as_under_python(folder):
    (folder / "job.py").write_text(
        "import threading, time; from concurrent.futures import ThreadPoolExecutor\n"
        "threading.Timer(1, print, ['timer']).start()\n"
        "pool = ThreadPoolExecutor(); pool.submit(lambda: [time.sleep(0.3), print('pool')])\n"
    )
    assert run("job.py").stdout == subprocess.check_output([sys.executable, "job.py"], cwd=folder, text=True)


def test_a_run_says_which_changes_it_did_not_apply(folder):
    (folder / "old.csv").write_text("o")
    (folder / "job.py").write_text(
        "import os; os.remove('old.csv'); open('a.csv', 'w').write('a'); open('big.bin', 'w').write('b' * 5000)\n"
        "raise SystemExit(2)"
    )
    done = run("job.py", "--json", "--artifact-limit", "1KiB")
    assert done.returncode == json.loads(done.stdout)["exit_code"] == 2
    assert "3 changes (added a.csv, added big.bin, deleted old.csv)" in done.stderr
    assert "kept as artifacts, except for: added big.bin." in done.stderr and "--writable" in done.stderr
    assert (folder / "old.csv").exists() and not (folder / "a.csv").exists()
    assert "Not applied" not in run("job.py", "--writable", "**").stderr
    assert not (folder / "old.csv").exists() and (folder / "a.csv").read_text() == "a"


def test_a_scripts_failure_and_timeout_have_their_own_statuses(folder):
    (folder / "bad.py").write_text("\n\nprint('before')\n1 / 0\n")
    done = run("bad.py", "--share", "none")
    assert (done.returncode, done.stdout) == (1, "before\n")
    assert (
        'File "bad.py", line 4' in done.stderr
        and "1 / 0" in done.stderr
        and "cellwall_guest" not in done.stderr
    )
    (folder / "slow.py").write_text("while True: pass")
    done = run("slow.py", "--cell-timeout", "0.5s", "--json")
    assert (done.returncode, json.loads(done.stdout)["error"]["code"]) == (124, "cell_timeout")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_sandbox(folder, number):
    (folder / "spin.py").write_text("print('begun', flush=True)\nwhile True: pass")
    with subprocess.Popen(["cellwall", "run", "spin.py", *LIGHT], stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"begun\n"
        process.send_signal(number)
    assert process.returncode == 128 + number and Sandbox.list() == []


def test_a_notebook_runs_until_a_cell_fails_and_is_left_as_it_was(folder):
    cells = [
        new_markdown_cell("# Title"),
        new_code_cell("x = 6 * 7; open('r.txt', 'w').write('r'); x"),
        new_code_cell("never", metadata={"tags": ["skip-execution"]}),
        new_code_cell("expected", metadata={"tags": ["raises-exception"]}),
        new_code_cell("1 / 0"),
        new_code_cell("print('last')", outputs=[new_output("stream", text="stale")]),
    ]
    nbformat.write(new_notebook(cells=cells), folder / "a.ipynb")
    before = (folder / "a.ipynb").read_bytes()
    done = run("a.ipynb", "-o", "done.ipynb")
    assert (done.returncode, done.stdout) == (1, "42\n") and "[3/4] 1 / 0" in done.stderr
    nbformat.validate(executed := nbformat.read(folder / "done.ipynb", 4))
    kinds = [[output.output_type for output in cell.outputs] for cell in executed.cells[1:]]
    assert kinds == [["execute_result"], [], ["error"], ["error"], []]
    assert (folder / "a.ipynb").read_bytes() == before
    report = json.loads(run("a.ipynb", "--keep-going", "--json").stdout)
    assert (report["exit_code"], report["stdout"], report["error"]["name"]) == (
        1,
        "last\n",
        "ZeroDivisionError",
    )
    assert [each["exported"] for each in report["artifacts"]] == [str(folder / "sandbox-outputs/a/r.txt")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them_are_read(folder, encoding):
    (folder / "s.py").write_bytes("a = 'é'\r\n".encode(encoding))
    text = nbformat.writes(new_notebook(cells=[new_code_cell("a = 'é'")]))
    (folder / "n.ipynb").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    assert read_script(folder / "s.py") == "a = 'é'\n"
    assert [cell.code for cell in read_notebook(folder / "n.ipynb")[1]] == ["a = 'é'"]


@pytest.mark.parametrize(
    ("read", "data", "cause"),
    [
        (read_script, b"\n\na = '\xe9'", "coding: cp1252"),
        (read_notebook, b"", "not a notebook"),
        (read_notebook, b'{"cells": [}', "line 1"),
        (read_notebook, b'{"nbformat": 3}', "format 3"),
        (read_notebook, b'{"nbformat": 4}', "'cells' is missing"),
        (read_notebook, b'{"nbformat": 4, "cells": [{"cell_type": "code", "source": 1}]}', "wrong type"),
        (read_notebook, b'{"nbformat": 4, "metadata": {"kernelspec": {"language": "R"}}}', "notebook in R"),
    ],
)
def test_a_file_that_cannot_be_run_names_the_cause(folder, read, data, cause):
    (folder / "f").write_bytes(data)
    with pytest.raises(SandboxError, match=cause):
        read(folder / "f")


def test_a_named_kernel_has_its_settings_and_is_bound_by_a_later_ceiling(
    kernels, policy, tmp_path, monkeypatch
):
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path / "data"))
    assert (
        "sandboxed-python-16-gib"
        in cellwall("install", "--name", "Sandboxed Python, 16 GiB", "--memory", "16GiB", *LIGHT).stdout
    )
    kernel = kernels.start("sandboxed-python-16-gib")
    assert kernel.manager.kernel_spec.display_name == "Sandboxed Python, 16 GiB"
    assert [(each["id"], each["profile"]["memory"]) for each in cellwall_json("ls")] == [
        (kernel.id, 16 << 30)
    ]
    policy(ceilings={"memory": "8 GiB"})
    with pytest.raises(SandboxError, match="above the ceiling of 8 GiB"):
        kernels.start("sandboxed-python-16-gib")
    done = cellwall("install", "--name", "big", "--memory", "16GiB", check=False)
    assert done.returncode == 1 and "above the ceiling" in done.stderr


def test_help_lists_every_command_and_misuse_exits_with_2():
    listed = [line.split()[0] for line in cellwall("--help").stdout.partition("Commands:\n")[2].splitlines()]
    assert listed == [
        "setup",
        "doctor",
        "install",
        "run",
        "ls",
        "changes",
        "checkpoints",
        "artifacts",
        "images",
        "allow",
        "deny",
        "trust",
        "grants",
        "log",
        "sbom",
        "gc",
        "mcp",
        "serve",
    ]
    for misuse in (
        ["run", "missing.py"],
        ["log", "--since", "lately"],
        ["mcp", "--connect", "a", "--one-shot"],
    ):
        assert cellwall(*misuse, check=False).returncode == 2
