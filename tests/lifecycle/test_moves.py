"""A running kernel whose notebook or folder is moved, replaced or deleted outside Jupyter."""

import json
import shutil

import pytest

from support.kernels import cellwall, cellwall_json

WORK = json.dumps({"cells": [{"cell_type": "code"}]})


def test_files_checkpoints_and_artifacts_follow_the_folder(own_home, kernels, folder, tmp_path):
    (folder / "analysis.ipynb").write_text(WORK)
    (folder / "in.csv").write_text("input")
    kernel = kernels.start()
    kernel.ok("x = 1; held = open('in.csv'); open('out.csv', 'w').write('1')\n%checkpoint a")
    (tmp_path / "archive").mkdir()
    moved = folder.rename(tmp_path / "archive" / "churn")
    (moved / "new.csv").write_text("new")

    result = kernel.ok("open('out.csv', 'w').write('2'); held.read(), open('new.csv').read()")
    assert result.value == ("input", "new") and "saved as sandbox-outputs/analysis/out.csv" in result.shown
    assert (moved / "sandbox-outputs/analysis/out.csv").read_text() == "2" and not folder.exists()
    notebook = str(moved / "analysis.ipynb")
    assert [(each["owner"], each["notebook_deleted"]) for each in cellwall_json("checkpoints")] == [
        (notebook, False)
    ]
    exported = str(moved / "sandbox-outputs/analysis/out.csv")
    assert [
        (each["owner"], each["exported"]) for each in cellwall_json("artifacts", "--notebook", notebook)
    ] == [(notebook, exported)] * 2

    kernel.ok("%hibernate")
    moved = moved.rename(tmp_path / "again")
    kernel.restart()
    assert kernel.value("open('in.csv').read(), open('out.csv').read()") == ("input", "2")
    assert kernel.value("%restore a\nx") == 1
    assert kernel.control("info")["notebook"] == str(moved / "analysis.ipynb")

    copy = shutil.copytree(moved, tmp_path / "copy")
    assert "No checkpoints yet" in kernels.start(folder=copy).ok("%checkpoints").shown


def test_a_folder_that_git_removes_and_makes_again_is_shared_again(kernel, folder):
    folder.rmdir()
    assert kernel.value("import os; os.listdir()") == []
    folder.mkdir()
    (folder / "in.csv").touch()
    assert kernel.value("os.listdir()") == ["in.csv"]


@pytest.mark.thorough
def test_the_next_notebook_of_a_name_is_not_blocked_by_earlier_exports(own_home, kernels, folder):
    def new_untitled(text):
        (folder / "Untitled.ipynb").write_text('{"cells": []}')
        kernel = kernels.start(notebook="Untitled.ipynb")
        assert "No checkpoints yet" in kernel.ok("%checkpoints").shown
        result = kernel.ok(f"x = {text!r}; open('out.csv', 'w').write(x)\n%checkpoint a")
        kernel.shut_down()
        return result.shown

    new_untitled("first")
    (folder / "Untitled.ipynb").rename(folder / "report.ipynb")
    assert "was moved to 'sandbox-outputs/report/out.csv'" in new_untitled("second")
    (folder / "Untitled.ipynb").unlink()
    new_untitled("third")
    outputs = {path.parent.name: path.read_text() for path in folder.glob("sandbox-outputs/*/out.csv")}
    assert outputs == {"report": "first", "Untitled-earlier": "second", "Untitled": "third"}

    (folder / "sandbox-outputs/Untitled/out.csv").write_text("edited")
    (folder / "Untitled.ipynb").unlink()
    assert "a file of yours has that name" in new_untitled("fourth")

    listing = cellwall("checkpoints").stdout.splitlines()[1:]
    assert [line.endswith("(deleted)") for line in listing] == [False, True, True, False]
    second = listing[1].split()[0]
    assert (
        "already has"
        in cellwall("checkpoints", "move", second, "--to", folder / "report.ipynb", check=False).stderr
    )
    (folder / "rescue.ipynb").write_text(WORK)
    cellwall("checkpoints", "move", second, "--to", folder / "rescue.ipynb")
    assert kernels.start(notebook="rescue.ipynb").value("%restore a\nx") == "second"


def test_an_interrupt_with_nothing_to_stop_spares_the_next_cell(kernels):
    kernel = kernels.start(preload=[])
    for _ in range(15):
        # Each takes the agent a moment, so the cell that follows could overtake the last of them.
        sent = [kernel.send("interrupt_request", {}, channel="control") for _ in range(20)]
        assert all(kernel.reply(each, "control")["content"]["status"] == "ok" for each in sent)
        kernel.ok("import time; time.sleep(0.02)")
