from pathlib import Path

import pytest

from cellwall import SandboxError
from cellwall.model.grants import Wish, shown
from cellwall.model.policy import Policy
from cellwall.model.profile import Profile, check
from cellwall.model.rules import Restrictions, rules_of
from cellwall.store.changes.log import FILE, Change
from cellwall.store.home import Home
from cellwall.store.ledger import Entry, Ledger
from cellwall.workspace.rules.coverage import Coverage
from cellwall.workspace.rules.kinds import why_active
from cellwall.workspace.rules.project import find_project
from cellwall.workspace.rules.sought import host_path, names_in_error, subject_outside
from cellwall.workspace.rules.wishes import named_wish

PROJECT = Path("/srv/team/churn")
FOLDER = PROJECT / "notebooks"


def subjects(name, value):
    sought = filter(None, (host_path(each, FOLDER, ["/mounted"]) for each in names_in_error(name, value)))
    found = (subject_outside(each, PROJECT, lambda path: path.is_relative_to(PROJECT)) for each in sought)
    return sorted(set(filter(None, found)))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("FileNotFoundError", "[Errno 2] No such file or directory: '/workspace/../../../sets/x.csv'"),
        ("FileNotFoundError", "No such file or directory (os error 2): /srv/sets/x.csv"),
        ("FileNotFoundError", "../../../sets/x.txt not found."),
        ("OSError", "Cannot save file into a non-existent directory: '/srv/sets'"),
        ("IOException", 'IO Error: No files found that match the pattern "/srv/sets/*.parquet"'),
    ],
)
def test_compiled_codes_errors_name_a_folder_outside_the_project(name, value):
    assert subjects(name, value) == ["/srv/sets"]


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/srv/sets/sales/2024.csv", ["/srv/sets/sales"]),
        ("/srv/sets/sales", ["/srv/sets/sales"]),
        ("../../common.csv", ["/srv/team/common.csv"]),
        ("../..", []),
        ("typo.csv", []),
        ("/mounted/x.csv", []),
        ("/tmp/x/y.csv", []),
        ("/mnt/data/x.csv", []),
        ("/wheelhouse", []),
    ],
)
def test_a_subject_is_the_files_folder_unless_that_is_too_wide(path, expected):
    assert subjects("FileNotFoundError", f"No such file or directory: '{path}'") == expected


def test_an_ordinary_error_asks_for_nothing():
    assert subjects("KeyError", "'price' not found in axis") == []


@pytest.mark.parametrize(
    "name", ["/данные/отчёт 2024.csv", "/数据/売上データ.csv", "données_é", "δεδομένα", "자료", "डेटा"]
)
def test_names_in_other_scripts_are_shown_as_they_are(name):
    assert shown(name) == name


@pytest.mark.parametrize(
    "name",
    ["d\u0430ta", "\u0440\u0430\u0443", "a\u2215b", "\uff44ata", "a\u200bb", "a\u3164", "e\u0301", "\udc80"],
)
def test_what_could_pass_for_another_name_is_escaped(name):
    assert shown(name).isascii()


def test_a_name_that_reads_from_the_right_cannot_turn_its_neighbours_around():
    assert shown("/\u05d0\u05d1/1") == "/\u2068\u05d0\u05d1\u2069\u200e/1"


def test_a_subject_is_shown_with_nothing_hidden():
    assert shown("/a b/c") == "/a b/c"
    assert shown("/d\u0430ta\u202e\n/x  y /\\u0430") == "/d\\u0430ta\\u202e\\n/x \\x20y\\x20/\\\\u0430"


def test_the_project_is_the_nearest_marked_folder_short_of_a_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for path in (
        ".git",
        "repo/.git",
        "repo/inner/notebooks",
        "repo/notebooks",
        "loose/notebooks",
        "shaped/notebooks/a",
        "shaped/data",
    ):
        (tmp_path / path).mkdir(parents=True)
    (tmp_path / "repo/inner/pyproject.toml").touch()
    found = {
        "repo/notebooks": "repo",
        "repo/inner/notebooks": "repo/inner",
        "loose/notebooks": "loose/notebooks",
        "shaped/notebooks/a": "shaped",
    }
    assert {start: str(find_project(tmp_path / start).relative_to(tmp_path)) for start in found} == found


@pytest.mark.parametrize(
    "typed", ["models/**", "models/", "./models", "models\\**", " models/** ", '"models/**"']
)
@pytest.mark.parametrize("strength", ["", "all:", "ALL: ", " all :"])
def test_writable_means_the_same_however_it_is_typed(typed, strength):
    for setting in ([strength + typed], f"{strength}{typed}, other"):
        coverage = Coverage(PROJECT, Restrictions([]), lambda folder: ())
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
    forbidden = Restrictions(rules_of(rules))
    refused = [
        ("write", "/a/raw/x.csv"),
        ("read", "/srv/hr"),
        ("read", "/srv/HR/a"),
        ("limit", "artifact_limit=1"),
    ]
    allowed = [("write", "/a/rawer"), ("read", "/srv/hr2"), ("read", "/srv"), ("limit", "memory=1")]
    assert [bool(forbidden.why_refused(*each)) for each in refused + allowed] == [True] * 4 + [False] * 4
    assert forbidden.why_not_mounted("/srv") and not forbidden.why_not_mounted("/data")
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
