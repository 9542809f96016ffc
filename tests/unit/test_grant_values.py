from pathlib import Path

import pytest

from cellwall import SandboxError
from cellwall.model.grants import Forbidden, Wish, shown
from cellwall.model.policy import Policy
from cellwall.model.profile import Profile, check
from cellwall.store.changes.log import FILE, Change
from cellwall.store.home import Home
from cellwall.store.ledger import Entry, Ledger
from cellwall.workspace.rules.coverage import Coverage
from cellwall.workspace.rules.kinds import why_active
from cellwall.workspace.rules.project import find_project
from cellwall.workspace.rules.sought import Sought, secrets_sought
from cellwall.workspace.rules.wishes import named_wish

PROJECT = Path("/srv/team/churn")
FOLDER = PROJECT / "notebooks"


def subjects(code="", name="", value="", folder=FOLDER, project=PROJECT):
    wishes = Sought(["/mounted"]).wishes(
        code, (name, value), folder, project, lambda path: path.is_relative_to(folder)
    )
    return sorted({each.subject for each in wishes})


@pytest.mark.parametrize(
    ("code", "name", "value"),
    [
        ("", "FileNotFoundError", "[Errno 2] No such file or directory: '../data/x.csv'"),
        ("", "FileNotFoundError", "[Errno 2] No such file or directory: '/workspace/../data/x.csv'"),
        ("", "FileNotFoundError", f"No such file or directory (os error 2): {PROJECT}/data/x.csv"),
        ("", "FileNotFoundError", "../data/x.txt not found."),
        ("", "OSError", "Cannot save file into a non-existent directory: '../data/processed'"),
        ("", "IOException", 'IO Error: No files found that match the pattern "../data/*.parquet"'),
        ("ROOT = Path.cwd().parent", "FileNotFoundError", "No such file or directory: '/data/raw/x.csv'"),
        ("sqlite3.connect('../data/a.db')", "OperationalError", "unable to open database file"),
        ("sys.path.append('..')", "", ""),
        ('glob(f"../data/{name}/*.csv")', "", ""),
        ("!ls -l ../data", "", ""),
    ],
)
def test_the_ways_in_which_a_cell_misses_the_project_all_ask_for_it(code, name, value):
    assert subjects(code, name, value) == [str(PROJECT)]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/srv/sets/sales/2024.csv", ["/srv/sets/sales"]),
        ("/srv/sets/sales", ["/srv/sets/sales"]),
        ("../../shared.csv", ["/srv/team/shared.csv"]),
        ("../..", []),
        ("typo.csv", []),
        ("/mounted/x.csv", []),
        ("/tmp/x/y.csv", []),
        ("/mnt/data/x.csv", []),
    ],
)
def test_a_subject_is_the_files_folder_unless_that_is_too_wide(path, expected):
    assert subjects("", "FileNotFoundError", f"No such file or directory: '{path}'") == expected


def test_ordinary_text_asks_for_nothing():
    assert (
        subjects("print('wait...'); a[..., 0]; url = '/api/v1'", "KeyError", "'price' not found in axis")
        == []
    )
    assert secrets_sought("os.environ['A']; 'https://github.com/a/b.git'; digit = 1; gym.env") == []
    assert secrets_sought("load_dotenv()\n!git log") == [".env", ".git"]


def test_a_subject_is_shown_with_nothing_hidden():
    assert shown("/a b/c") == "/a b/c"
    assert shown("/d\u0430ta\u202e\n/x  y /\\u0430") == "/d\\u0430ta\\u202e\\n/x \\x20y\\x20/\\\\u0430"


def test_the_project_is_the_nearest_marked_folder_short_of_a_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for path in (".git", "repo/.git", "repo/inner/notebooks", "repo/notebooks", "loose/notebooks"):
        (tmp_path / path).mkdir(parents=True)
    (tmp_path / "repo/inner/pyproject.toml").touch()
    found = {
        "repo/notebooks": "repo",
        "repo/inner/notebooks": "repo/inner",
        "loose/notebooks": "loose/notebooks",
    }
    assert {start: str(find_project(tmp_path / start).relative_to(tmp_path)) for start in found} == found


@pytest.mark.parametrize(
    "typed", ["models/**", "models/", "./models", "models\\**", " models/** ", '"models/**"']
)
@pytest.mark.parametrize("strength", ["", "all:", "ALL: ", " all :"])
def test_writable_means_the_same_however_it_is_typed(typed, strength):
    for setting in ([strength + typed], f"{strength}{typed}, other"):
        coverage = Coverage(PROJECT, Forbidden([]), lambda folder: ())
        coverage.add_globs(check(Profile, {"writable": setting}, "a test").writable)
        paths = ("models/a/m.pkl", "models/a.py", "data/m.pkl", "models/.git/config")
        covered = [coverage.why_not(path, Change(FILE, None, "", ())) is None for path in paths]
        assert covered == [True, bool(strength), False, False]


def test_data_of_any_type_is_told_from_what_a_program_would_obey():
    data = [
        "m.pkl",
        "m.pth",
        "a.h5",
        "a.db",
        "a.csv.gz",
        "a.svg",
        "a.html",
        "part-0000",
        "_SUCCESS",
        "metrics.json",
        "report.md",
        "0.0",
    ]
    obeyed = [
        "a.py",
        "a.PY",
        "a.py.",
        "a.ipynb",
        "a.so.1",
        "run.sh",
        "Makefile",
        "Dockerfile",
        "a.yml",
        "setup.cfg",
        "matplotlibrc",
        "config.json",
    ]
    assert [name for name in data if why_active(name)] == []
    assert [
        name for name in [*obeyed, "AGENTS.md", "a/.b/c.csv", "site-packages/a.pth"] if not why_active(name)
    ] == []


@pytest.mark.parametrize("typed", ["memory=8GiB", "Memory = 8 gib", "memory=8g", f"memory={8 << 30}"])
def test_a_limit_means_the_same_however_it_is_typed(typed):
    assert named_wish(" Limit", typed, PROJECT) == Wish("limit", "memory=8 GiB")


@pytest.mark.parametrize(
    ("kind", "subject", "cause"),
    [
        ("run", "x", "not a kind"),
        ("limit", "cpus=4", "give one of"),
        ("limit", "files=1.5", "whole number"),
        ("read", "nowhere", "There is no"),
        ("write", "models/**", "Name a file or a folder"),
        ("read", " ", "needs its subject"),
    ],
)
def test_a_bad_grant_names_its_cause(kind, subject, cause):
    with pytest.raises(SandboxError, match=cause):
        named_wish(kind, subject, PROJECT)


def test_forbid_takes_rules_as_people_type_them_and_refuses_those_that_would_match_nothing():
    rules = check(
        Policy, {"forbid": "WRITE : *\\raw\\, read:/srv/HR/, limit:Artifact-Limit"}, "a test"
    ).forbid
    forbidden = Forbidden(rules)
    refused = [
        ("write", "/a/raw/x.csv"),
        ("read", "/srv/hr"),
        ("read", "/srv/HR/a"),
        ("limit", "artifact_limit=1"),
    ]
    allowed = [("write", "/a/rawer"), ("read", "/srv/hr2"), ("read", "/srv"), ("limit", "memory=1")]
    assert [bool(forbidden.rule_against(*each)) for each in refused + allowed] == [True] * 4 + [False] * 4
    assert forbidden.rule_within("/srv") and not forbidden.rule_within("/data")
    for typed, cause in (
        ("wirte", "Did you mean 'write'"),
        ("read:hr", "would match nothing"),
        ("limit:ram", "not a limit"),
        ("read:", "pattern"),
    ):
        with pytest.raises(SandboxError, match=cause):
            check(Policy, {"forbid": [typed]}, "a test")


def test_a_ledger_follows_its_guest_into_the_project(tmp_path):
    ledger = Ledger(Home(tmp_path), "s")
    ledger.entries["a.csv"] = Entry("file", (1, 2, 3))
    ledger.start_at("notebooks")
    ledger.entries["models/m.pkl"] = Entry("file", None)
    (again := Ledger(Home(tmp_path), "s")).load(ledger.to_json())
    assert again.entries == {"models/m.pkl": ("file", None), "notebooks/a.csv": ("file", (1, 2, 3))}
    assert again.layout.below == "notebooks"
