"""Nothing withheld is mistaken for absent: a cell gives the stock kernel's value, or it stops and says why."""

import re
import shlex

import pytest

from support.kernels import STOCK, cellwall, cellwall_json
from support.projects import asked, card, click, files_in, open_page, pending, write

HELPER = """
import os
from pathlib import Path
def tables(): return sorted(each.name for each in (Path(__file__).parents[1] / "data/raw").glob("*.csv"))
def stage(): return os.getenv("STAGE", "dev")
def threshold():
    from dotenv import load_dotenv
    load_dotenv()
    return os.environ.get("THRESHOLD", "0.5")
"""
THREAD = "from concurrent.futures import ThreadPoolExecutor as Pool\nPool().submit(os.path.exists, '../data').result()"
CHILD = "subprocess.run([sys.executable, '-c', {!r}], capture_output=True, text=True).stdout".format
PROJECT = ("read", "{project}")
# Each cell succeeds with or without what it reaches for.
CASES = {
    "glob": ("[each.name for each in (Path.cwd().parent / 'data/raw').glob('*.csv')]", PROJECT),
    "listing": ("sorted(name for name in os.listdir('..') if name[0] != '.')", PROJECT),
    "helper": ("import helper; helper.tables()", PROJECT),
    "thread": (THREAD, PROJECT),
    "shell": ("subprocess.getoutput('cat ../data/raw/x.csv')", PROJECT),
    "compiled": (
        "import ctypes; ctypes.CDLL(None).access(b'../data/raw/x.csv', 0)",
        PROJECT,
    ),
    "sys.path": ("sys.path.append('..'); bool(importlib.util.find_spec('churn'))", PROJECT),
    "dotenv": ("import helper; helper.threshold()", ("read", "{project}/.env")),
    "hidden": ("os.path.exists('.settings.toml')", ("read", "{project}/notebooks/.settings.toml")),
    "history": ("os.path.exists('../.git/HEAD')", ("read", "{project}/.git")),
    "outside": ("glob.glob(str(Path.cwd().parents[1] / 'sets/*.csv'))", ("read", "{top}/sets")),
    "outside, child": (CHILD("import os; print(os.path.exists('../../sets/a.csv'))"), ("read", "{top}/sets")),
    "link": ("os.path.exists('far/a.csv')", ("read", "{top}/sets")),
    "hidden link": ("subprocess.getoutput('cat .env.local 2>/dev/null')", ("read", "{top}/keys/.env")),
    "hidden link, inside": ("os.path.exists('.conf')", ("read", "{project}/notebooks/.settings.toml")),
    "variable": ("os.environ.get('STAGE', 'dev')", ("variable", "STAGE")),
    "variable, helper": ("import helper; helper.stage()", ("variable", "STAGE")),
    "variable, child": (CHILD("import os; print(os.getenv('STAGE'))"), ("variable", "STAGE")),
}
NOT_SEEN_IF_CARRIED = ("shell", "compiled", "sys.path", "hidden link")
PRELUDE = "import glob, importlib.util, os, subprocess, sys; from pathlib import Path\n"
ENVIRON = {"STAGE": "prod"}


@pytest.fixture
def filled(project, folder, tmp_path):
    write(project, {".env": "THRESHOLD=0.9", ".git/HEAD": "main", "churn/__init__.py": ""})
    write(folder, {"helper.py": HELPER, ".settings.toml": ""})
    write(tmp_path, {"sets/a.csv": "a", "keys/.env": "A=1"})
    (folder / ".env.local").symlink_to(tmp_path / "keys/.env")
    (folder / ".conf").symlink_to(".settings.toml")
    (folder / "far").symlink_to(tmp_path / "sets")
    return lambda kind, subject: (kind, subject.format(project=project, top=tmp_path))


def withdraw_all(kernel):
    for grant in kernel.control("grants"):
        kernel.control("revoke", grant=grant["id"])


@pytest.mark.microvm
def test_with_a_page_each_waits_and_then_gives_the_stock_value(serving, kernels, filled, backend):
    stock, kernel = kernels.start(STOCK, environ=ENVIRON), open_page(kernels.start(environ=ENVIRON))
    kernel.ok("runs = []")
    names = [name for name in CASES if backend or serving == "live" or name not in NOT_SEEN_IF_CARRIED]
    for name in names:
        code, request = CASES[name]
        running = kernel.submit(f"{PRELUDE}runs.append({name!r})\n{code}")
        assert (name, click(kernel)) == (name, filled(*request))
        assert (name, kernel.finish(running).value) == (name, stock.value(PRELUDE + code))
        kernel.ok("sys.path[:] = [each for each in sys.path if each != '..']")
        withdraw_all(kernel)
    assert kernel.value("runs") == names


def test_with_nobody_there_each_fails_with_commands_that_work(kernels, filled, folder):
    stock, kernel = kernels.start(STOCK, environ=ENVIRON), kernels.start(environ=ENVIRON)
    for name in ("glob", "dotenv", "outside", "variable"):
        code, request = CASES[name]
        refused = kernel.run(PRELUDE + code)
        assert (name, refused.code, asked(refused)) == (name, "not_allowed", [filled(*request)])
        allow, deny = (shlex.split(each) for each in re.findall("`cellwall (.*?)`", refused.error["message"]))
        cellwall(*deny, cwd=folder)
        without = kernel.ok(code)
        assert without.value != stock.value(PRELUDE + code) and asked(without) == []
        cellwall(*allow, cwd=folder)
        assert kernel.value(code) == stock.value(code)


def test_a_program_that_set_ask_false_finds_it_absent(kernels, filled):
    kernel = kernels.start(ask=False, environ=ENVIRON)
    results = [kernel.ok(PRELUDE + CASES[name][0]) for name in ("glob", "dotenv", "outside", "variable")]
    assert [each.value for each in results] == [[], "0.5", [], "dev"] and kernel.control("requests") == []


def test_what_is_absent_ignored_or_a_credential_raises_no_request(kernels, filled, project, folder):
    key = "-----BEGIN PRIVATE KEY-----"
    write(folder, {".netrc": "", ".ssh/config": "", "id_rsa": "", ".deploy": key, ".venv/pyvenv.cfg": ""})
    write(project, {".cellwallignore": "private/\n.local", "private/a.csv": "", "notebooks/.local": ""})
    kernel = kernels.start(environ={"JUPYTERHUB_API_TOKEN": "canary", "LIBRARYS_OWN": "1"})
    names = [
        ".netrc",
        ".ssh",
        "id_rsa",
        ".deploy",
        ".venv",
        ".local",
        "../private",
        "../none",
        "/content/drive",
    ]
    assert kernel.value(f"{PRELUDE}[each for each in {names} if os.path.exists(each)]") == []
    assert kernel.value("[os.getenv(each) for each in ('JUPYTERHUB_API_TOKEN', 'NOBODY_HAS')]") == [
        None,
        None,
    ]
    kernel.ok("import tempfile, pandas; tempfile.mkdtemp(); os.makedirs('/tmp/a/b'); os.environ.copy()")
    kernel.ok("exec(compile('os.getenv(\"LIBRARYS_OWN\")', pandas.__file__, 'exec'))")
    for code in ("open('../data/", "os.listdir('../data/raw/"):
        kernel.ask("complete_request", {"code": code, "cursor_pos": len(code)})
    kernel.ok("class Lazy: table = property(lambda self: open('../data/raw/x.csv'))\nlazy = Lazy()")
    kernel.ask("inspect_request", {"code": "lazy.table", "cursor_pos": 10, "detail_level": 0})
    assert kernel.ok("1").shown == "" and kernel.control("requests") == []
    assert kernel.run("lazy.table").code == "not_allowed"  # The control.


def test_markers_and_data_formats_dot_files_are_shared_and_git_is_seen_to_exist(kernels, project, folder):
    shared = [".gitignore", ".here", "store/.zgroup"]
    write(project, dict.fromkeys([*shared, ".git/HEAD", ".git/objects/a.csv"], ""))
    kernel = kernels.start(share="project")
    assert kernel.value(f"{PRELUDE}os.getcwd(), os.path.isdir('../.git')") == (str(folder), True)
    assert kernel.value(f"[os.path.exists('../' + each) for each in {shared}]") == [True] * 3
    assert kernel.value("sorted(each.name for each in Path('..').rglob('*.csv'))") == ["old.csv", "x.csv"]
    assert asked(kernel.run("os.listdir('../.git')")) == [("read", f"{project}/.git")]
    assert kernel.value("[os.path.samefile(each, '.') for each in ('/workspace', '/mnt/data')]") == [True] * 2


def test_notebooks_beside_data_is_a_project_and_earlier_grants_still_count(kernels, project, folder):
    (project / "pyproject.toml").unlink()
    (project / "data").rename(project / "aside")
    cellwall("allow", "variable", "STAGE", cwd=folder)
    (project / "aside").rename(project / "data")
    kernel = open_page(kernels.start(environ=ENVIRON))
    running = kernel.submit("import os; open('../data/processed/out.csv', 'w').write(os.environ['STAGE'])")
    assert click(kernel) == ("read", str(project))
    assert asked(kernel.finish(running)) == [("write", f"{project}/data/processed")]
    assert pending(folder) == {"data/processed/out.csv": "added"}


def test_trust_reads_the_project_and_applies_its_data_and_no_more(kernels, filled, project, folder):
    cellwall("trust", cwd=folder)
    kernel, before = kernels.start(), files_in(project)
    kernel.ok(
        "for name in ('../data/out.csv', '../churn/new.py'): open(name, 'w').write(open('../data/raw/x.csv').read())"
    )
    assert files_in(project) == before | {"data/out.csv": "raw"} and pending(folder) == {
        "churn/new.py": "added"
    }
    assert kernel.run("open('../.env')").code == "not_allowed"
    (grant,) = (each for each in cellwall_json("grants") if each["project"] == str(project))
    assert f"revoke {grant['id']}" in cellwall("deny", "write", "../data", cwd=folder, check=False).stderr
    cellwall("grants", "revoke", grant["id"])
    assert grant["kind"] == "project" and kernel.run("open('../data/raw/x.csv')").code == "not_allowed"


def test_a_denied_folder_of_a_shared_project_is_absent_until_the_no_is_forgotten(kernels, folder):
    kernel = kernels.start(share="project")
    cellwall("deny", "read", "../data/raw", cwd=folder)
    assert kernel.value("import os; os.listdir('../data')") == ["processed"]
    assert "data/raw" in cellwall("deny", cwd=folder).stdout
    cellwall("deny", "--forget", "read", "../data/raw", cwd=folder)
    assert kernel.value("sorted(os.listdir('../data'))") == ["processed", "raw"]


def test_the_card_for_dotenv_lists_names_and_no_value(kernels, project):
    write(project, {".env": '\ufeffTHRESHOLD=canary\r\nexport API_KEY = "one\ncanary=\n"\n# OLD=canary\n'})
    kernel = open_page(kernels.start())
    kernel.submit("open('../.env')")
    exposes = card(kernel)["exposes"]
    assert "THRESHOLD, API_KEY. Of these, API_KEY may be" in exposes and "canary" not in exposes


def test_harmless_variables_and_the_projects_pythonpath_pass_unasked(kernels, filled, project):
    harmless = {"DO_NOT_TRACK": "1", "POLARS_MAX_THREADS": "1", "MKL_CBWR": "AVX2"}
    environ = harmless | {"PYTHONPATH": f"/nowhere:{project}", "SECRET_NUM_THREADS": "canary"}
    kernel = kernels.start(share="project", environ=environ)
    seen = kernel.value("import churn, os; dict(os.environ)")
    assert harmless.items() <= seen.items() and "canary" not in seen.values()
    assert seen["PYTHONPATH"] == str(project) and kernel.control("requests") == []


def test_a_credential_is_never_passed_as_a_plain_variable(kernels, folder):
    environ = {"API_KEY": "canary", "DATABASE": "postgres://me:canary@db/x"}
    kernel = open_page(kernels.start(environ=environ))
    for name in environ:
        running = kernel.submit(f"import os; os.environ[{name!r}]")
        assert card(kernel)["needs_host"]
        with pytest.raises(Exception, match="looks like a credential"):
            click(kernel)
        click(kernel, host="api.test")
        assert kernel.finish(running).value.startswith("cellwall-placeholder-")
    assert (
        "looks like a credential" in cellwall("allow", "variable", "API_KEY", cwd=folder, check=False).stderr
    )


def test_the_ipython_profile_runs_inside_once_it_is_allowed(kernels, tmp_path):
    profile = tmp_path / "ipython/profile_default"
    environ = {"IPYTHONDIR": str(profile.parent)}
    write(
        profile,
        {"ipython_config.py": "# Settings.\nc = get_config()  #noqa\n", "startup/README": "Files here run."},
    )
    assert kernels.start(environ=environ).value("1") == 1
    write(
        profile,
        {
            "startup/00.py": "import math; runs = globals().get('runs', 0) + 1",
            "startup/01.ipy": "%precision 2",
        },
    )
    write(profile, {"ipython_config.py": "c.InteractiveShellApp.exec_lines.append('rate = 3')"})
    code, stock = "runs, rate, math.pi", kernels.start(STOCK, environ=environ)
    kernel = kernels.start(environ=environ)
    assert asked(refused := kernel.run(code)) == [("read", str(profile))] and refused.code == "not_allowed"
    running = open_page(kernel).submit(code)
    click(kernel)
    assert kernel.finish(running).value == stock.value(code) == kernel.value(code) == (1, 3, 3.14)
    assert (profile / "history.sqlite").exists()
    assert not kernel.value(f"import os; os.path.exists('{profile}/history.sqlite')")
    kernel.restart()
    assert kernel.value(code) == (1, 3, 3.14)
