"""With no grant, a project's notebooks see each other's changes, and the user's files are untouched."""

import os
import subprocess

import nbformat
import pytest

from cellwall import SandboxError
from support.kernels import SANDBOX, cellwall, cellwall_json, unshared
from support.projects import allow, asked, files_in, pending, put, replace, write

LOOK = "import pathlib; {str(each): each.read_text() for each in pathlib.Path().rglob('*') if each.is_file()}"


@pytest.mark.microvm
def test_kernels_in_turn_build_on_each_other(serving, kernels, folder):
    write(folder, {"log.csv": "a"})
    for letter in "bc":
        kernel = kernels.start()
        kernel.ok(f"open('log.csv', 'a').write({letter!r}); open('util.py', 'a').write('{letter} = 1;')")
        kernel.shut_down()
    assert kernels.start().value("import util; open('log.csv').read(), util.b, util.c") == ("abc", 1, 1)
    assert files_in(folder) == {"log.csv": "a"}


def test_a_running_notebook_sees_what_another_adds_and_deletes(serving, kernels, folder):
    write(folder, {"table/part0.csv": "0", "table/part1.csv": "1"})
    writer, reader = kernels.start(), kernels.start(notebook="other.ipynb")
    assert len(reader.value(LOOK)) == 2
    writer.ok(f"import os; os.remove('table/part0.csv'); {put('table/part2.csv', '2')}")
    result = reader.ok(LOOK)
    assert (result.value, result.shown) == ({"table/part1.csv": "1", "table/part2.csv": "2"}, "")


def test_a_folder_that_was_removed_or_made_again_shows_what_the_host_puts_there(serving, kernel, folder):
    write(folder, {"inbox/old.csv": "1", "gone/deep/old.csv": "1"})
    kernel.ok("import os, shutil; shutil.rmtree('inbox'); os.mkdir('inbox'); shutil.rmtree('gone')")
    assert kernel.value("os.listdir()") == ["inbox"]
    write(folder, {"inbox/new.csv": "2", "gone/deep/new.csv": "3"})
    assert kernel.value(LOOK) == {"inbox/new.csv": "2", "gone/deep/new.csv": "3"}


def test_they_are_listed_compared_applied_and_discarded(kernel, folder):
    write(folder, {"edit.csv": "a\nb\n", "gone.csv": "1", "old.csv": "1", "set/x.csv": "1"})
    before = files_in(folder)
    kernel.ok(
        f"import os; open('edit.csv', 'a').write('\\x1b[2Jc\\n'); {put('run.py', 'code')}; {put('set/y.csv', '2')}"
    )
    kernel.ok("os.remove('gone.csv'); os.rename('old.csv', 'new.csv'); os.mkdir('empty')")
    kinds = {"edit.csv": "modified", "gone.csv": "deleted", "new.csv": "renamed"}
    assert pending(folder / "set") == kinds | dict.fromkeys(["run.py", "set/y.csv", "empty"], "added")
    assert {each["path"]: each["cell"] for each in cellwall_json("changes", cwd=folder)}["new.csv"] == 2
    assert "old.csv -> new.csv" in kernel.ok("%changes").shown and kernel.control("info")["changes"] == 6
    assert (
        "@@ -1,2 +1,3 @@\n a\n b\n+\\x1b[2Jc\n" in cellwall("changes", "diff", "edit.csv", cwd=folder).stdout
    )
    assert (
        "No change is pending at 'typo'"
        in cellwall("changes", "apply", "typo", cwd=folder, check=False).stderr
    )
    assert files_in(folder) == before

    cellwall("changes", "discard", "new.csv", "gone.csv", cwd=folder)
    cellwall("changes", "apply", "y.csv", cwd=folder / "set")
    assert files_in(folder) == before | {"set/y.csv": "2"}
    assert "run.py: it is code" in cellwall("changes", "apply", cwd=folder).stderr
    assert pending(folder) == {"run.py": "added"} and (folder / "empty").is_dir()
    cellwall("changes", "apply", "--all", cwd=folder)
    assert kernel.value(LOOK) == files_in(folder) and sorted(files_in(folder)) == sorted(
        [*before, "run.py", "set/y.csv"]
    )


@pytest.mark.microvm
@pytest.mark.parametrize(
    ("choice", "chosen", "other"), [("apply", "cell", "person"), ("discard", "person", "cell")]
)
def test_after_both_have_edited_a_file_no_cell_reads_it_until_a_person_chooses(
    kernel, folder, choice, chosen, other
):
    write(folder, {"both.csv": "1", "opened.csv": "1"})
    kernel.ok(
        f"{put('both.csv', 'cell')}; open('opened.csv', 'r+').close(); held = open('both.csv'); held.read()"
    )
    replace(folder / "both.csv", "person")
    write(folder, {"opened.csv": "person"})
    for code in ("open('both.csv').read()", "held.seek(0); held.buffer.raw.read()", put("both.csv", "more")):
        stopped = kernel.run(f"try:\n    {code}\nexcept OSError: pass")
        assert stopped.code == "not_allowed" and f"cellwall changes {choice} " in stopped.traceback
    assert kernel.value("open('opened.csv').read()") == "person"
    assert cellwall("changes", "apply", "--all", cwd=folder, check=False).returncode == 1
    cellwall("changes", choice, "both.csv", cwd=folder)
    assert kernel.value("open('both.csv').read()") == (folder / "both.csv").read_text() == chosen
    kept = cellwall_json("artifacts", "--notebook", folder / "analysis.ipynb")
    assert other in [(kernel.home.artifacts / "objects" / each["sha256"]).read_text() for each in kept]


@pytest.mark.gvisor_only
def test_without_fuse_a_conflict_cannot_be_opened_either(kernels, folder, monkeypatch):
    monkeypatch.setenv("CELLWALL_FUSE", "off")
    write(folder, {"both.csv": "1"})
    (kernel := kernels.start()).ok(put("both.csv", "cell"))
    replace(folder / "both.csv", "person")
    refused = kernel.run("open('both.csv').read()")
    assert refused.status == "error" and "cellwall changes apply" in refused.shown
    cellwall("changes", "discard", cwd=folder)
    assert kernel.value("open('both.csv').read()") == "person"


def test_a_cell_that_swallows_a_stop_and_runs_on_is_interrupted(kernel, folder):
    write(folder, {"both.csv": "1"})
    kernel.ok(put("both.csv", "cell"))
    replace(folder / "both.csv", "person")
    assert (
        kernel.run("import time\ntry: open('both.csv')\nexcept OSError: time.sleep(600)").code
        == "not_allowed"
    )


def test_code_that_another_notebook_left_is_not_opened_until_a_person_allows(kernels, folder):
    first, second = kernels.start(), kernels.start(notebook="other.ipynb")
    first.ok(
        f"{put('util.py', 'X = 1')}; {put('data.csv', '1')}; import os, util; os.symlink('data.csv', 'link.py')"
    )
    assert second.value("import os; open('data.csv').read(), os.path.exists('__pycache__')") == ("1", False)
    for code in ("import link", "os.rename('util.py', 'mine.py'); import mine"):
        stopped = second.run(f"try:\n    {code}\nexcept (OSError, ImportError): pass")
        assert stopped.code == "not_allowed" and ("read", str(folder / "analysis.ipynb")) in asked(stopped)
    (request,) = (each for each in second.control("requests") if each["kind"] == "read")
    assert "left pending by" in request["title"]
    second.control("answer", request=request["id"], answer="yes")
    assert second.value("import mine; mine.X") == 1


def test_nothing_passes_from_a_kernel_with_other_mounts_or_variables_or_through_anothers_grant(
    kernels, folder
):
    kernels.start(env={"TOKEN": "canary"}).ok("import os; open('out.csv', 'w').write(os.environ['TOKEN'])")
    second = kernels.start(notebook="other.ipynb", writable=["**"])
    stopped = second.run(f"{put('own.csv', '1')}; open('out.csv').read()")
    assert stopped.code == "not_allowed" and files_in(folder) == {"own.csv": "1"}
    allow(second, stopped)
    assert second.value("open('out.csv').read()") == "canary"


def test_a_pending_edit_is_withheld_when_its_file_is(kernels, folder):
    write(folder, {"pyproject.toml": "", "data/a.csv": "mine", "notebooks/b.csv": "mine"})
    wide = kernels.start(folder=folder / "notebooks", share="project")
    wide.ok("for name in ('../data/a.csv', '../data/new.csv', 'b.csv'): open(name, 'a').write('!')")
    narrow = kernels.start(folder=folder / "notebooks", notebook="other.ipynb", share=["*.txt"])
    assert narrow.value(LOOK) == {}
    write(folder, {".cellwallignore": "b.csv"})
    assert wide.value(LOOK) == {}


def test_they_follow_a_project_that_moves_or_gains_a_marker(kernels, folder, tmp_path):
    (inner := folder / "notebooks").mkdir()
    (kernel := kernels.start(folder=inner)).ok(put("a.pkl", "1"))
    kernel.shut_down()
    (folder / ".git").mkdir()
    kernel = kernels.start(folder=inner)
    assert kernel.value(LOOK) == {"a.pkl": "1"}
    inner.rename(folder / "renamed")
    assert kernel.value(LOOK) == {"a.pkl": "1"}
    folder.rename(tmp_path / "moved")
    assert kernel.value(LOOK) == {"a.pkl": "1"} and pending(tmp_path / "moved") == {"renamed/a.pkl": "added"}
    folder.mkdir()
    assert pending(folder) == {}


def test_they_count_towards_the_quota_and_never_expire(own_home, policy, kernels, folder):
    policy(storage_quota="4 MiB", retention="1 s")
    kernel = kernels.start(artifact_limit="1KiB")
    fill = "with open({!r}, 'wb') as file: file.write(bytes(3 << 20))".format
    kernel.ok(fill("a.bin"))
    refused = kernel.run(fill("b.bin"))
    assert "quota exceeded" in refused.content["evalue"] and "cellwall changes apply" in refused.shown
    cellwall("changes", "apply", "a.bin", cwd=folder)
    kernel.ok(fill("b.bin"))
    kernel.shut_down()
    with unshared(own_home):
        assert cellwall_json("gc")["storage_used"] >= 3 << 20
    assert pending(folder) == {"b.bin": "added"}


def test_a_run_with_nobody_watching_says_what_is_left_pending(folder):
    for code, is_told in ((put("out.pkl", "1"), True), ("pass", False)):
        nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)]), folder / "a.ipynb")
        command = ["papermill", "--no-progress-bar", "-k", SANDBOX, "-l", "python", "a.ipynb", os.devnull]
        said = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stderr
        assert (f"1 change left pending in {folder}: added out.pkl" in said) == is_told


@pytest.mark.microvm
def test_a_restore_brings_back_its_files_and_leaves_another_notebooks(kernels, folder):
    kernel, other = kernels.start(), kernels.start(notebook="other.ipynb")
    kernel.ok(f"{put('a.pkl', '1')}; {put('b.pkl', '1')}\n%checkpoint first")
    kernel.ok(f"open('a.pkl', 'a').write('2'); {put('later.pkl', '2')}")
    other.ok(put("b.pkl", "other"))
    assert kernel.value(f"%restore first\n{LOOK}") == {"a.pkl": "1", "b.pkl": "other"}
    assert kernel.value(f"%restore before-restore\n{LOOK}") == {
        "a.pkl": "12",
        "b.pkl": "other",
        "later.pkl": "2",
    }
    kernel.shut_down()
    cellwall("changes", "discard", cwd=folder)
    assert kernels.start().value(f"%restore first\n{LOOK}") == {"a.pkl": "1", "b.pkl": "1"}


def test_many_files_at_the_top_make_one_request_which_ends_with_their_changes(kernel, folder):
    write(folder, dict.fromkeys(("a.csv", "b.txt", "c.json"), "1"))
    result = kernel.ok("import os; os.remove('a.csv'); os.remove('b.txt'); os.rename('c.json', 'd.json')")
    assert asked(result) == [("write", str(folder))] and kernel.control("requests")
    kernel.control("apply_changes")
    assert kernel.control("requests") == []


def test_a_sandbox_that_shares_nothing_neither_sees_a_users_file_in_a_diff_nor_reverts_anothers(
    kernels, folder
):
    write(folder, {"private.csv": "canary\n"})
    kernels.start(writable=["*.csv"]).ok(put("applied.csv", "1"))
    (blind := kernels.start(share="none", notebook="blind.ipynb")).ok(put("private.csv", "x"))
    assert "+x" in blind.control("diff_changes") and "canary" not in blind.control("diff_changes")
    with pytest.raises(SandboxError, match="not this sandbox's"):
        blind.control("revert_changes")
    assert (folder / "applied.csv").exists()
