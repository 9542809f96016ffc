"""Reuse under the programs that run notebooks, none of which knows of it."""

import subprocess

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook

from cellwall import Sandbox
from support.kernels import cellwall, cellwall_json
from support.reuse import NONCE


@pytest.fixture
def notebook(folder, own_home, tmp_path, monkeypatch):
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path / "jupyter"))
    cellwall("install", "--name", "reusing", "--reuse", "--preload", "none")
    cells = [
        new_code_cell(f"import json; print(token := {NONCE})"),
        new_code_cell("number = 1", metadata={"tags": ["parameters"]}),
        new_code_cell(f"print(token, number, {NONCE})", metadata={"tags": ["cellwall-always-run"]}),
    ]
    spec = {"name": "reusing", "display_name": "Reusing", "language": "python"}
    nbformat.write(new_notebook(cells=cells, metadata={"kernelspec": spec}), folder / "in.ipynb")
    return folder / "in.ipynb"


def words(path):
    """That the last cell printed."""
    nbformat.validate(document := nbformat.read(path, 4))
    return "".join(each.get("text", "") for each in document.cells[-1].outputs).split()


def test_papermill_shares_the_cells_before_the_parameters(notebook, folder):
    def run(name, number):
        subprocess.run(["papermill", notebook, name, "-p", "number", number], cwd=folder, check=True)
        return words(folder / name)

    first, other, again = run("a.ipynb", "7"), run("b.ipynb", "8"), run("c.ipynb", "7")
    assert other[:2] == [first[0], "8"] and other[2] != first[2] and again == first


@pytest.mark.parametrize("program", [["nbconvert", "--execute", "--to=notebook"], ["execute"]])
def test_nbconvert_and_nbclient(notebook, program):
    def run():
        subprocess.run(["jupyter", *program, "--inplace", notebook], check=True)
        return words(notebook)

    assert run() == run()


def test_cellwall_run_heeds_tags(notebook, folder):
    first, second = (cellwall_json("run", notebook, "--reuse", "--preload=none") for _ in range(2))
    assert (first["reused"], second["reused"]) == (0, 2)
    assert first["stdout"].split()[:3] == second["stdout"].split()[:3] and first["stdout"] != second["stdout"]
    told = cellwall("run", notebook, "--reuse", "--preload=none").stderr
    assert told.count("Reused from an earlier run") == 2 and "it is marked to run always" in told


def test_a_host_function_ends_it_in_the_sdk(folder, own_home, monkeypatch):
    monkeypatch.chdir(folder)
    for price in (1, 2):
        with Sandbox.create(reuse=True, preload=[]) as sandbox:
            sandbox.expose(lambda price=price: price, "price")
            first = sandbox.run_code("from cellwall_guest import host")
            second = sandbox.run_code("host.price()")
        assert (first.reused, second.reused, second.text) == (price == 2, False, str(price))
    assert "it used a host function" in second.notes[0]


@pytest.mark.parametrize("fuse", ["on", "off"])
def test_a_sandbox_gets_the_files_of_reused_cells_and_so_does_its_fork(folder, own_home, monkeypatch, fuse):
    monkeypatch.chdir(folder)
    monkeypatch.setenv("CELLWALL_FUSE", fuse)
    cells = [f"open('a.txt', 'w').write(token := {NONCE})", "open('a.txt', 'a').write('!')"]
    for last in ("token", "token "):
        with Sandbox.create(reuse=True, preload=[], steps=5) as sandbox:
            runs = [sandbox.run_code(each) for each in cells]
            step = sandbox.steps()[-1]
            assert sandbox.run_code(f"open('a.txt').read() == {last} + '!'").text == "True"
            with Sandbox.create(checkpoint=step.id, preload=[]) as fork:
                assert fork.run_code("open('a.txt').read() == token + '!'").text == "True"
    assert [(each.reused, len(each.artifacts)) for each in runs] == [(True, 1)] * 2, [
        each.notes for each in runs
    ]
