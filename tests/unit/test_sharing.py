import zipfile
from pathlib import Path

import pytest

from cellwall.workspace import kinds
from cellwall.workspace.sharing import Rules, is_home_or_above
from cellwall.workspace.survey import survey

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


def shared(folder):
    for name in [*FILES, ".env", "venv/pyvenv.cfg", "state/x", "__pycache__/x.pyc"]:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).touch()
    (folder / "sub/.cellwallignore").write_text("own.txt")
    found = survey(folder, Rules(folder, "folder"), folder / "state")
    return sorted(path for path, node in found.wanted.items() if node.kind == "file"), found.notices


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
