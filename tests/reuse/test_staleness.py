"""Whatever a cell depended on ends the reuse when it changes, and nothing else does."""

import os

import pytest

from support.kernels import cellwall
from support.projects import replace, write
from support.reuse import NONCE, run_cells


def _edit_unseen(path):
    before = path.stat()
    path.write_text("9" * before.st_size)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def _relink(path):
    path.unlink()
    path.symlink_to("b.txt")


# A cell, what is done on the host to the path, and the reason that is then given.
_DEPENDENCIES = [
    ("open('data/raw/sales.csv').read()", "data/raw/sales.csv", lambda p: p.write_text("2"), "{} changed"),
    ("open('same-time.txt').read()", "same-time.txt", _edit_unseen, "{} changed"),
    ("os.listdir('.') and os.path.getsize('sized')", "sized", lambda p: p.write_text("12"), "{} changed"),
    ("import helper; helper.k", "helper.py", lambda p: replace(p, "k = 2"), "{} changed"),
    ("os.path.exists('data/flag')", "data/flag", lambda p: p.write_text(""), "{} has appeared"),
    (
        "glob.glob('parts/*.csv')",
        "parts/2.csv",
        lambda p: p.write_text(""),
        "the list of files in parts changed",
    ),
    ("subprocess.getoutput('cat data/shell.txt')", "data/shell.txt", lambda p: p.unlink(), "{} is gone"),
    ("open('data/latest').read()", "data/latest", _relink, "{} changed"),
]
_FILES = {
    **dict.fromkeys(["data/raw/sales.csv", "same-time.txt", "sized", "parts/1.csv", "data/shell.txt"], "1"),
    **{
        "helper.py": "k = 1",
        "data/a.txt": "a",
        "data/b.txt": "b",
        "data/unused.csv": "",
        "analysis.ipynb": "{}",
    },
}


@pytest.mark.microvm
def test_each_kind_of_input_ends_the_reuse_at_its_cell_and_is_named(run, folder):
    write(folder, _FILES)
    (folder / "data/latest").symlink_to("a.txt")
    cells = ["import glob, os, subprocess", *(each[0] for each in _DEPENDENCIES)]
    first = run(*cells)
    write(folder, {"data/unused.csv": "edited", "data/new.csv": "", "analysis.ipynb": '{"saved": 1}'})
    assert run(*cells).count == len(cells)
    for place, (_, name, change, reason) in reversed(list(enumerate(_DEPENDENCIES, 1))):
        change(folder / name)
        again = run(*cells[: place + 1])
        assert (again.count, again.reason) == (place, reason.format(name))
        assert again.shown[place] != first.shown[place]


def test_imports_do_not_make_the_whole_folder_an_input(run, folder):
    write(folder, {"analysis.ipynb": "{}"})
    cells = [
        "import importlib.metadata, os, pandas; len(importlib.metadata.entry_points()), os.path.isfile('analysis.ipynb')",
        "try:\n import late\nexcept ImportError:\n late = None\nlate is None",
    ]
    run(*cells, preload=["pandas"])
    write(folder, {"executed.ipynb": "{}", "other.py": "", "analysis.ipynb": '{"saved": 1}'})
    assert run(*cells, preload=["pandas"]).count == 2
    write(folder, {"late.py": ""})
    assert run(*cells, preload=["pandas"]).reason == "late.py has appeared"


@pytest.mark.parametrize(
    ("cell", "values"),
    [
        ("open('log', 'a').write('x'); open('log').read()", ["x", "xx"]),
        ("os.system('echo -n x >> log'); open('log').read()", ["x", "xx"]),
        ("was = os.path.exists('c'); open('c', 'w').write('1'); was", [False, True]),
        ("n = 0\nwhile os.path.exists(f'r{n}'): n += 1\nos.makedirs(f'r{n}/w', exist_ok=True); n", [0, 1]),
        (
            "db = sqlite3.connect('d.db'); db.execute('create table if not exists t(x)')\n"
            "db.execute('insert into t values (1)'); db.commit(); len(db.execute('select * from t').fetchall())",
            [1, 2],
        ),
    ],
    ids=["append", "shell", "cache", "numbered", "database"],
)
def test_a_file_that_a_run_builds_on_is_an_input_though_it_made_it(run, cell, values):
    assert [run("import os, sqlite3", cell).value for _ in values] == values


def test_settings_grants_variables_and_mounts_end_it(run, folder, tmp_path):
    write(mounted := tmp_path / "mounted", {"a": "1"})
    cells, usual = ["import os; os.environ.get('REGION')", NONCE], {"mounts": {"/data": str(mounted)}}
    first = run(*cells, **usual)
    assert run(*cells, **usual, env={"A": "1"}).reason == "the setting `env` changed"
    assert run(*cells, **usual).value == first.value
    assert run(*cells, **usual, environ={"REGION": "eu"}).reason == "the variable 'REGION' has appeared"
    cellwall("allow", "variable", "REGION", cwd=folder, env=os.environ | {"REGION": "eu"})
    assert run(cells[0], **usual, environ={"REGION": "eu"}).reason == "the grants changed"
    other = run(cells[0], **usual, environ={"REGION": "us"})
    assert (other.reason, other.value) == ("a granted variable changed", "us")
    (mounted / "a").write_text("2")
    assert "a file changed in a mount" in run(cells[0], **usual, environ={"REGION": "us"}).reason


def test_a_withheld_file_that_appears_is_asked_for(run, folder):
    cell = "__import__('os').path.exists('.env')"
    assert run(cell).value is False
    write(folder, {".env": "A=1"})
    assert run(cell).results[0].code == "not_allowed"


def test_a_cell_can_be_marked_to_run_always(run):
    _, again = (run("x = 1", f"\n#Cellwall : always-run \r\n{NONCE}", "x") for _ in range(2))
    assert (again.count, again.reason) == (1, "it is marked to run always")


def test_input_ends_it(run):
    for answer in ("Ada", "Grace"):
        kernel = run.start()
        request = kernel.submit("input()", allow_stdin=True)
        kernel.client.get_stdin_msg(timeout=90)
        kernel.client.input(answer)
        assert (result := kernel.finish(request)).value == answer
        kernel.shut_down()
    assert "it used input()" in result.shown


def test_only_a_clean_run_is_recorded_or_reused(run):
    kernel = run.start()
    kernel.ok("x = 1")
    kernel.ok("x = 2", silent=True)
    assert kernel.value("x") == 2
    kernel.shut_down()
    assert run("x = 1", "x").value == 1
    kernel = run.start()
    assert run_cells(kernel, ["x = 1"]).count == 1
    kernel.ok("x = 3", silent=True)
    assert kernel.value("x") == 3


@pytest.mark.gvisor_only
def test_without_fuse_any_change_to_what_is_shared_ends_it(run, folder, monkeypatch):
    monkeypatch.setenv("CELLWALL_FUSE", "off")
    write(folder, {"a.txt": "a", "unused.txt": "", "analysis.ipynb": "{}"})
    cells = [f"text = open('a.txt').read(); token = {NONCE}; token"]
    first = run(*cells)
    write(folder, {"analysis.ipynb": '{"saved": 1}'})
    second = run(*cells, "token, text, open('a.txt').read()")
    assert (second.count, second.value) == (1, (first.value, "a", "a"))
    write(folder, {"unused.txt": "edited"})
    assert "whose reads Cellwall cannot see" in run(*cells).reason
