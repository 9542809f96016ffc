import re
import zipfile
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from hypothesis import given
from hypothesis import strategies as st

from cellwall.model.rules import Restrictions
from cellwall.workspace.inbound.mounting import Mounting
from cellwall.workspace.inbound.tree import IN_PROJECT, Tree, below_of
from cellwall.workspace.rules import kinds
from cellwall.workspace.rules.patterns import UnusableLine, compile_patterns, read_line
from cellwall.workspace.rules.sharing import Rules, is_home_or_above
from support.projects import write

FILES = [
    "a.csv",
    "données.csv",
    "keep.log",
    "x.log",
    "build/out.bin",
    "sub/build",
    "sub/a.csv",
    "sub/own.txt",
]
RULES = "# comment\n*.log\n!keep.log\n/a.csv\nbuild/\ndonnées.csv  \n!.env\n"


def seen(folder, share="folder"):
    """The files that a sandbox would be shown, and what its user would be told."""
    mounting = Mounting(tree := Tree(), Restrictions([]), folder / "state")
    mounting.configure(folder, folder, rules := Rules(folder, share), [], [])
    top = IN_PROJECT.rstrip("/")
    files = [below_of(path) for path, found in tree.walk(top, tree.find(top)) if found.is_file]
    return sorted(files), rules.notices + mounting.notices()


def shared(folder):
    for name in [*FILES, ".env", "venv/pyvenv.cfg", "state/x", "__pycache__/x.pyc"]:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).touch()
    (folder / "sub/.cellwallignore").write_text("own.txt")
    return seen(folder)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_the_ignore_file_has_gitignore_rules_however_it_was_saved(folder, encoding, end):
    (folder / ".cellwallignore").write_bytes(RULES.replace("\n", end).encode(encoding))
    assert shared(folder) == (["keep.log", "sub/a.csv", "sub/build"], [])


def test_an_ignore_file_that_cannot_be_read_shares_nothing(folder):
    (folder / ".cellwallignore").write_bytes(RULES.encode("cp1252"))
    assert shared(folder) == (
        [],
        [".cellwallignore cannot be used (it is not UTF-8 text), so its folder is not shared."],
    )


def test_home_folders_and_what_is_above_them():
    assert all(map(is_home_or_above, (Path("/"), Path.home().resolve(), Path("/home/someone"))))
    assert not is_home_or_above(Path.home() / "project")


@pytest.mark.parametrize(
    ("name", "is_shared"),
    [
        *(
            (name, False)
            for name in (
                "prod.env",
                "A.PEM",
                "id_ed25519",
                "aws_credentials",
                "secrets.yaml",
                "kernel-1.json",
            )
        ),
        *(
            (name, True)
            for name in ("keys.csv", "secret_santa.csv", "environment.yml", "tokens.txt", "monkey")
        ),
    ],
)
def test_credentials_are_known_by_name(folder, name, is_shared):
    assert Rules(folder, "folder").shares(name) is is_shared


def test_a_workbook_that_hides_macros_or_cannot_be_read_is_not_passive(tmp_path):
    with zipfile.ZipFile(book := tmp_path / "book", "w") as archive:
        archive.writestr("xl/vbaProject.bin", "")
    (broken := tmp_path / "broken").write_bytes(b"PK" + bytes(100))
    for contents in (book, broken):
        assert kinds.why_not_passive("a.xlsx", kinds.marks_of("a.xlsx", contents))
    assert kinds.why_not_passive("a.xlsx", []) is None


TREE = [
    "x",
    "a/b",
    "a/x",
    "a/c.csv",
    "D.CSV",
    "e.json",
    "my file.txt",
    "n[1].txt",
    "report",
    "report #1.csv",
    "#tag",
]


def withheld(folder, share="folder"):
    for name in TREE:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).touch()
    files, notices = seen(folder, share)
    return set(TREE) - set(files), notices


@pytest.mark.parametrize(
    ("lines", "names"),
    [
        (["./x", ".\\x", "{folder}/x", "/x # mine"], {"x"}),
        (["a\\b", "a\\\\b", ".\\a\\b", "a//b", "a/./b", '"a\\b"', "A/B"], {"a/b"}),
        (
            ["x", "  x", "\tx\t", "\N{NO-BREAK SPACE}x", "x  # mine", "x #mine", "x #2024 data", "'x'"],
            {"x", "a/x"},
        ),
        (["a\\", "./a/", " a/ # all", "a\\*", "a\\**"], {"a/b", "a/x", "a/c.csv"}),
        (["a\\*.csv"], {"a/c.csv"}),
        (["*.csv", "*.CSV"], {"a/c.csv", "D.CSV", "report #1.csv"}),
        (["my file.txt", "my\\ file.txt", '"my file.txt"', "“my file.txt”"], {"my file.txt"}),
        (["* file.txt", "* file.*", "my* *"], {"my file.txt"}),
        (["n[1].txt", "n\\[1\\].txt"], {"n[1].txt"}),
        (["report #1.csv", "report \\#1.csv"], {"report #1.csv"}),
        (["\\#tag", "./#tag"], {"#tag"}),
        (["#tag", "  # x", "", "  ", "[y-z]"], set()),
        (["a/*\n!./a/b", "a/*\n !a\\b", "a/*\n!a/b  # needed"], {"a/x", "a/c.csv"}),
        (["\\#*\n!#tag"], set()),
        (["a/*\n!A/B", "a/*\n!\\*"], {"a/b", "a/x", "a/c.csv"}),
    ],
)
def test_a_plain_line_withholds_what_its_author_meant(folder, lines, names):
    for line in lines:
        (folder / ".cellwallignore").write_text(line.format(folder=folder))
        assert (line, *withheld(folder)) == (line, names, [])


@pytest.mark.parametrize(
    ("line", "names", "said"),
    [
        ("C:\\Users\\ada\\project\\e.json", {"e.json"}, "leads out"),
        ("../project/e.json", {"e.json"}, "leads out"),
        ("/Users/ada/project/e.json", {"e.json"}, "leads out"),
        ("e.json, D.CSV", {"e.json", "D.CSV"}, "several"),
        ("*.{json,txt}", {"e.json", "my file.txt", "n[1].txt"}, "several"),
        ("!x #mine", set(), "part of the name"),
        ("![z-a]", set(), "not a pattern"),
    ],
)
def test_a_line_that_is_not_plain_is_told_by_number_and_shares_no_more(folder, line, names, said):
    (folder / ".cellwallignore").write_text(f"# Ours\n\n{line}\n")
    found, (notice,) = withheld(folder)
    assert found == names and notice.startswith("In .cellwallignore, line 3: ") and said in notice


def test_many_doubtful_lines_make_a_short_notice(folder):
    (folder / ".cellwallignore").write_text("../x\n" * 100)
    assert withheld(folder)[1][5:] == ["In .cellwallignore, 95 more lines are in doubt."]


@pytest.mark.parametrize("name", [".CellwallIgnore", ".cellwallignore.txt"])
def test_a_misnamed_ignore_file_withholds_but_does_not_share(folder, name):
    (folder / ".cellwallignore").write_text("e.json")
    (folder / name).write_text("/x\n!e.json")
    found, (notice,) = withheld(folder)
    assert found == {"x", "e.json"} and notice.startswith(f"Rename {name} to .cellwallignore")


@pytest.mark.parametrize(
    ("globs", "names", "said"),
    [
        (["a\\*.csv", " e.json ", ".\\x"], {"a/c.csv", "e.json", "x"}, None),
        (["./x"], {"x", "a/x"}, None),
        (["a\\", "!.\\a\\x", "!*.CSV"], {"a/b"}, None),
        (["a/**", "!./a/x"], {"a/b", "a/c.csv"}, None),
        (["x", "*.csv,*.json"], {"x", "a/x"}, "glob 2: '*.csv,*.json' looks like several"),
        (["..\\x"], set(), "not a path within"),
        (["[z-a]"], set(), "not a pattern"),
        (["*", "!"], set(), "glob 2 is not a pattern"),
    ],
)
def test_share_globs_are_read_as_ignore_lines_are(folder, globs, names, said):
    found, notices = withheld(folder, globs)
    assert set(TREE) - found == names
    assert [said in each for each in notices] == [True] * bool(said)


@given(st.lists(st.text("ax/\\.*!#[] ", max_size=6), max_size=3))
def test_no_line_crashes_and_all_that_gitignore_withholds_stays_withheld(lines):
    lines = [line for line in lines if not line.lstrip().startswith("!")]
    try:
        as_written = compile_patterns(lines)
    except (ValueError, re.error):
        as_written = compile_patterns([])
    try:
        ours = compile_patterns(
            each for line in lines for each in read_line(line, Path("/p"), lists_shared=False).patterns
        )
    except UnusableLine:
        ours = compile_patterns(["*"])
    paths = [*TREE, " x", "a x", "a #x", "*", "!a"]
    assert set(as_written.match_files(paths)) <= set(ours.match_files(paths))


@pytest.mark.parametrize("encoding", ["ascii", "utf-16"])
def test_a_private_key_is_withheld_whatever_the_case_of_its_name(folder, encoding):
    for name in ("k1.txt", "K2.TXT", "sa.JSON", "Key.Txt", "KEY"):
        (folder / name).write_bytes("-----BEGIN PRIVATE KEY-----\n".encode(encoding))
    (folder / "NOTES.TXT").write_text("nothing private")
    for path in folder.iterdir():
        path.chmod(0o644)
    assert seen(folder)[0] == ["NOTES.TXT"]


@pytest.mark.parametrize("name", [".ENV.local", "ID_RSA", "Secrets.YAML"])
def test_an_artifact_is_marked_secret_whatever_the_case_of_its_name(tmp_path, name):
    (tmp_path / "empty").touch()
    assert kinds.marks_of(name, tmp_path / "empty") == ["secret"]


PEM = "-----BEGIN RSA PRIVATE KEY-----\n" + "MIIEowIBAAKCAQEA" * 4 + "\n-----END RSA PRIVATE KEY-----\n"
DBT = "shop:\n  outputs:\n    dev:\n      user: ada\n      password: {}\n"
CREDENTIALS = {
    **dict.fromkeys(("credentials.csv", "ada_credentials.csv", "rootkey.csv", "token.pickle"), ""),
    **dict.fromkeys(("credentials (1).json", "kaggle (1).json", "kaggle(2).json", "token 2.json"), ""),
    **dict.fromkeys(("secrets.yaml.bak", "secrets.yaml.bak.1", "secrets.toml.2024-01-02", "prod.env~"), ""),
    **dict.fromkeys(
        ("credentials - Copy.json", "Copy of kaggle.json", "kaggle-Copy1.json", "#prod.env#"), ""
    ),
    **dict.fromkeys(("kaggle_old.json", "rootkey (another copy).csv", "server.pem~", "a.key.txt"), ""),
    **dict.fromkeys(("notes.md", "key.csv"), "Ours:\n" * 5000 + PEM),
    **dict.fromkeys(("settings.py", "deploy.ipynb"), f"KEY = {PEM!r}"),
    "profiles.yml": DBT.format("hunter2"),
    "dbt/profiles.yml.bak": DBT.format("'hunter2'"),
}
ORDINARY = {
    **dict.fromkeys(("sales (1).csv", "notes.txt~", "secret_santa (1).csv", "tokens.pickle", "data.1"), "1"),
    "keys.py": "def is_key(text): return text.startswith('-----BEGIN PRIVATE KEY-----')",
    "other/profiles.yml": DBT.format("\"{{ env_var('PASSWORD') }}\""),
}


def test_copies_of_credentials_are_withheld_and_so_is_a_private_key_under_any_name(folder):
    write(folder, CREDENTIALS | ORDINARY)
    key = ec.generate_private_key(ec.SECP256R1())
    (folder / "blob.bin").write_bytes(key.private_bytes(Encoding.DER, PrivateFormat.PKCS8, NoEncryption()))
    assert seen(folder)[0] == sorted(ORDINARY)
