"""Which notebook a path means, as files are moved, replaced, copied and deleted."""

import json
import os
import shutil
import subprocess

import pytest

from cellwall.store.home import Home
from cellwall.store.notebooks.register import NotebookRegister

WORK = json.dumps({"cells": [{"cell_type": "code", "source": "x = 1"}], "nbformat": 4})
BLANK = json.dumps({"cells": [], "metadata": {}, "nbformat": 4})


@pytest.fixture
def register(tmp_path):
    return NotebookRegister(Home(tmp_path / "state"))


@pytest.fixture
def project(tmp_path, monkeypatch):
    (path := tmp_path / "project" / "notebooks").mkdir(parents=True)
    (path / "a.ipynb").write_text(WORK)
    monkeypatch.chdir(path.parent)
    return path.parent


@pytest.fixture
def key(register, project):
    return register.claim(str(project / "notebooks/a.ipynb")).key


def shell(command):
    git = 'git() { command git -c user.name=T -c user.email=t@example.com "$@" >/dev/null 2>&1; }; '
    subprocess.run(["sh", "-ec", git + command], check=True)


COMMITTED = "git init; git add .; git commit -m one; "
SAVED_ANEW = "cp notebooks/a.ipynb new; mv new notebooks/a.ipynb; "


@pytest.mark.parametrize(
    ("command", "now"),
    [
        ("mv notebooks/a.ipynb notebooks/b.ipynb", "notebooks/b.ipynb"),
        ("mv notebooks renamed", "renamed/a.ipynb"),
        (COMMITTED + "mkdir deep; git mv notebooks/a.ipynb deep/c.ipynb", "deep/c.ipynb"),
        (COMMITTED + "echo >> notebooks/a.ipynb; git checkout .", "notebooks/a.ipynb"),
        (COMMITTED + "git rm notebooks/a.ipynb; git commit -m two; git checkout HEAD~", "notebooks/a.ipynb"),
        (SAVED_ANEW, "notebooks/a.ipynb"),
        ("cd notebooks; mv a.ipynb a.ipynb~; cp a.ipynb~ a.ipynb", "notebooks/a.ipynb"),
        (SAVED_ANEW + "mv notebooks renamed", "renamed/a.ipynb"),
    ],
)
@pytest.mark.parametrize("found_by", ["opening", "listing"])
def test_it_stays_the_same_notebook(register, project, key, command, now, found_by):
    shell(command)
    if found_by == "opening":
        assert register.claim(str(project / now)).key == key
    owner = register.locate([key])[key]
    assert (owner.name, owner.is_deleted) == (str(project / now), False)


@pytest.mark.parametrize(
    ("command", "new", "original"),
    [
        ("cp -a notebooks/a.ipynb notebooks/b.ipynb", "notebooks/b.ipynb", "notebooks/a.ipynb"),
        ("ln notebooks/a.ipynb notebooks/b.ipynb", "notebooks/b.ipynb", "notebooks/a.ipynb"),
        ("cp -a notebooks copy", "copy/a.ipynb", "notebooks/a.ipynb"),
        ("mv notebooks/a.ipynb b.ipynb; cp b.ipynb notebooks/a.ipynb", "notebooks/a.ipynb", "b.ipynb"),
        ("mv notebooks old; cp -a old notebooks", "notebooks/a.ipynb", "old/a.ipynb"),
        (f"rm notebooks/a.ipynb; echo '{BLANK}' > notebooks/a.ipynb", "notebooks/a.ipynb", None),
        # The new file is likely to get the inode of the old.
        (f"rm notebooks/a.ipynb; sleep 0.02; echo '{WORK}' > notebooks/b.ipynb", "notebooks/b.ipynb", None),
    ],
)
def test_another_notebook_starts_clean(register, project, key, command, new, original):
    shell(command)
    assert register.claim(str(project / new)).key != key
    owner = register.locate([key])[key]
    assert owner.is_deleted if original is None else owner.name == str(project / original)


def test_what_jupyter_deleted_is_not_inherited_and_returns_from_the_trash(register, project, key):
    path = project / "notebooks/a.ipynb"
    (trash := project / ".Trash").mkdir()
    shutil.move(path, trash)
    register.deleted(str(path))
    assert register.key_for_person(str(path)) == key
    path.write_text(WORK)
    successor = register.claim(str(path)).key
    assert successor != key and register.owners()[key].is_deleted
    os.rename(trash / "a.ipynb", project / "back.ipynb")
    assert register.key_at(str(project / "back.ipynb")) == key and register.key_at(str(path)) == successor


@pytest.mark.parametrize("told", [True, False], ids=["in Jupyter", "in a terminal"])
def test_a_notebook_that_takes_a_deleted_ones_name_keeps_its_own_key(register, project, key, told):
    a, b = project / "notebooks/a.ipynb", project / "b.ipynb"
    b.write_text(WORK)
    own = register.claim(str(b)).key
    a.unlink()
    b.rename(a)
    if told:
        register.renamed(str(b), str(a))
    assert register.key_at(str(a)) == own and register.owners()[key].is_deleted


def test_a_rename_in_jupyter_is_followed_to_another_file_system(register, project, key):
    shell("cp -a notebooks elsewhere; rm -r notebooks")
    register.renamed(str(project / "notebooks"), str(project / "elsewhere"))
    assert register.key_at(str(project / "elsewhere/a.ipynb")) == key
    assert (
        register.owners()[key].present_path(f"{project}/notebooks/out.csv") == f"{project}/elsewhere/out.csv"
    )


def test_what_was_stored_without_a_register_is_found_and_followed(register, project):
    path = str(project / "notebooks/a.ipynb")
    assert register.key_at(path) == path
    register.locate([path, "a-sandboxs-id"])
    shell("mv notebooks/a.ipynb b.ipynb")
    assert register.key_at(str(project / "b.ipynb")) == path and list(register.owners()) == [path]


@pytest.mark.parametrize("text", ["", '{"format": 2, "notebooks": []}'])
def test_a_register_that_cannot_be_read_is_left_alone(register, project, key, tmp_path, text):
    (stored := tmp_path / "state/notebooks.json").write_text(text)
    assert register.claim(str(project / "notebooks/a.ipynb")).key == key
    assert stored.read_text() == text
