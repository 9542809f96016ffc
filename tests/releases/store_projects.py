"""A program: leaves what the releases after the first can also store, with a project for each kind of thing."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import nbformat

from cellwall import Sandbox
from releases.store import work_in

# By kernelspec, a folder that it shares, from the notebook's.
DATA = {"plain": "inputs", "whole": "../data"}
FILES = """
import os
with open(f"{data}/written.csv", "w") as file:
    file.write("written")
os.remove(f"{data}/deleted.csv")
log = open(f"{data}/open.csv", "w")
log.write("begun,"); log.flush(); log.write("buffered,")
"""
UNWRITTEN = [
    "open('../data/kept.csv', 'a').write(',more'); open('../data/clean.csv', 'w').write('clean')",
    "open('model.pkl', 'w').write('first')",
    "open('model.pkl', 'w').write('second')",
]


def new_project(name):
    """Gives its notebook."""
    root = Path(name).absolute()
    for folder in (root / "data", root / "notebooks/inputs"):
        folder.mkdir(parents=True)
        (folder / "kept.csv").write_text("kept")
        (folder / "deleted.csv").write_text("old")
    (root / "pyproject.toml").touch()
    nbformat.write(nbformat.v4.new_notebook(), notebook := root / "notebooks/fit.ipynb")
    return notebook


def cellwall(*arguments, cwd=None):
    return subprocess.run(["cellwall", *arguments], cwd=cwd, stdout=subprocess.PIPE, check=True).stdout


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.1)


def kill_after_a_step(manager):
    sandbox = Sandbox.connect(manager.kernel_id)
    wait_until(lambda: any(each.undo == 0 and each.size for each in sandbox.steps()))
    os.kill(manager.provisioner.pid, signal.SIGKILL)
    wait_until(lambda: not manager.is_alive())


if __name__ == "__main__":
    for name, data in DATA.items():
        work_in(new_project(name), [f"data = {data!r}", FILES, "%checkpoint fit"], name)

    notebook = new_project("stepped")
    cells = ["epochs = [1]", "epochs.append(2); open('epochs.txt', 'w').write('2')"]
    work_in(notebook, cells, "stepped", then=kill_after_a_step)
    wait_until(lambda: b"last-session" in cellwall("checkpoints", "--json", "--notebook", notebook))

    notebook = new_project("granted")
    for grant in ("read .", "write data", "limit memory=1.5GiB", "package tables"):
        cellwall("allow", *grant.split(), cwd=notebook.parents[1])
    work_in(notebook, ["%pip install tables", "import tables; best = {'depth': 3}", "%store best"], "plain")

    work_in(new_project("unwritten"), UNWRITTEN, "whole")
    print(json.dumps({}))
