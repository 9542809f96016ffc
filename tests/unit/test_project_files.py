"""What a project's files ask for, however they were saved, and why one cannot be used."""

import sys
from types import SimpleNamespace

import pytest

from cellwall import SandboxError
from cellwall.services.environments.plan import ProjectFiles
from cellwall.services.environments.reading import read_plan
from cellwall.workspace.rules.project import environment_files
from support.projects import write

REQUIREMENTS = """# Für die Analyse
discord.py==2.3.2
Tables[fast] >= 1 ; python_version >= "3.9"  # a remark
absent; sys_platform == "win32"
-e ./my libs/extra
-c limits.txt
--extra-index-url https://other.test/simple
cloned @ git+https://code.test/x.git@v1#subdirectory=pkg
"""
LOCK = """version = 1
requires-python = ">=3.9"
[[package]]
name = "mine"
source = { editable = "." }
dependencies = [
  { name = "tables", version = "1.0", source = { registry = "https://a.test" }, marker = "python_full_version < '3.10'" },
  { name = "tables", version = "2.0", source = { registry = "https://a.test" }, extra = ["fast"], marker = "python_full_version >= '3.10'" },
]
[package.optional-dependencies]
docs = [{ name = "unused" }]
[package.dev-dependencies]
dev = [{ name = "cloned" }]
[[package]]
name = "tables"
version = "1.0"
source = { registry = "https://a.test" }
[[package]]
name = "tables"
version = "2.0"
source = { registry = "https://a.test" }
wheels = [{ url = "https://files.test/tables-2.0-py3-none-any.whl", hash = "sha256:ab" }]
[package.optional-dependencies]
fast = [{ name = "quick" }]
[[package]]
name = "quick"
version = "3"
source = { url = "https://b.test/quick-3.tar.gz" }
sdist = { hash = "sha256:cd" }
[[package]]
name = "cloned"
version = "1"
source = { git = "https://code.test/x.git?subdirectory=pkg&rev=main#0123" }
"""
CONDA = "name: ä\nchannels:\n- conda-forge\n- nodefaults\ndependencies:\n- python=3.12\n- bioconda::samtools >=1.10\n- pip:\n  - -r more.txt\n"
SAVED = {
    "clean": lambda text: text.encode(),
    "by Notepad": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "by PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "in a Windows code page": lambda text: text.encode("cp1252"),
    "untidily": lambda text: text.replace("\n", "  \n\n").rstrip().encode(),
}


def plan_of(folder, name, text=None, save=SAVED["clean"]):
    if text is not None:
        (folder / name).write_bytes(save(text))
    return read_plan(ProjectFiles(folder), folder / name)


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_each_file_gives_the_same_however_it_was_saved(folder, save):
    write(folder, {"limits.txt": "helper<2", "more.txt": "more", "setup.py": ""})
    wanted = plan_of(folder, "requirements.txt", REQUIREMENTS, save).wanted
    assert (wanted.requirements, wanted.bounds) == (["discord-py==2.3.2", "tables[fast]>=1"], ["helper<2"])
    assert wanted.indexes == [("--extra-index-url", "https://other.test/simple")]
    assert [(each.place, each.is_editable) for each in wanted.sources] == [
        (f"{folder}/my libs/extra", True),
        ("git+https://code.test/x.git@v1#subdirectory=pkg", False),
        (str(folder), True),
    ]
    plan = plan_of(folder, "uv.lock", LOCK, save)
    assert {(each.name, each.version, *each.hosts) for each in plan.locked} == {
        ("tables", "2.0", "files.test"),
        ("quick", "3", "b.test"),
    }
    assert {each.place for each in plan.wanted.sources} == {
        str(folder),
        "git+https://code.test/x.git@0123#subdirectory=pkg",
    }
    plan = plan_of(folder, "environment.yml", CONDA, save)
    assert (plan.channels, plan.conda[:2], plan.wanted.requirements) == (
        ["conda-forge", "bioconda"],
        ["python=3.12", "bioconda::samtools >=1.10"],
        ["more"],
    )


def test_a_pyproject_gives_its_dependencies_default_groups_and_sources(folder):
    described = """[project]
name = "mine"
dependencies = ["tables>=1", "near"]
optional-dependencies = { plots = ["charts"] }
[dependency-groups]
dev = ["mine[plots]", { include-group = "lint" }]
lint = ["checks"]
docs = ["unused"]
[tool.uv.sources]
near = { path = "libs/near", editable = true }
"""
    plan = plan_of(folder, "pyproject.toml", described)
    assert plan.wanted.requirements == ["tables>=1", "charts", "checks"]
    assert [(each.place, each.is_editable) for each in plan.wanted.sources] == [(f"{folder}/libs/near", True)]
    assert plan.version == "{}.{}.{}".format(*sys.version_info)


@pytest.mark.parametrize(
    ("name", "files", "cause"),
    [
        ("environment.yml", {"": "dependencies:\n- python=3.10"}, "python=3.10, and Cellwall needs Python 3.11 or later"),
        ("environment.yml", {"": "dependencies:\n- --prefix=/"}, "is not a conda package"),
        ("environment.yml", {"": "channels: [file:///home]\ndependencies: [a]"}, "a channel must be"),
        ("environment.yml", {"": "dependencies:\n\t- a"}, "not valid YAML"),
        ("requirements.txt", {"": "a", ".python-version": "3.9.1\r\n"}, "Cellwall needs Python 3.11 or later"),
        ("requirements.txt", {"": "a", ".python-version": "3.39"}, "which this machine lacks"),
        ("requirements.txt", {"": "-r ../outside.txt", "../outside.txt": "secret"}, "lies outside the project"),
        ("requirements.txt", {"": "-r .env", ".env": "secret"}, "is not shared"),
        ("requirements.txt", {"": "a\n<<<<<<< HEAD"}, "'<<<<<<< HEAD' is not a requirement"),
        ("requirements.txt", {"": "--target /etc"}, "'--target' cannot be passed"),
        ("pyproject.toml", {"": "[project]\nrequires-python = '<3.11'"}, "Cellwall needs Python 3.11 or later"),
        ("pyproject.toml", {"": "[project\n"}, "not valid TOML"),
        ("uv.lock", {"": "version = 2"}, "its format is 2"),
        ("uv.lock", {"": "version = 1\npackage = 3"}, "does not have the shape"),
        ("uv.lock", {"": LOCK.replace("[package.opt", "[package.metadata]\n[package.opt", 1), "pyproject.toml": "[project]\ndependencies = ['new']"}, "Run `uv lock`"),
    ],
)  # fmt: skip
def test_one_that_cannot_be_used_is_refused_with_the_cause(folder, name, files, cause):
    write(folder, {each or name: text for each, text in files.items()})
    with pytest.raises(SandboxError) as refusal:
        plan_of(folder, name)
    assert cause in str(refusal.value) and "secret" not in str(refusal.value)


def test_the_nearest_file_comes_first_and_a_pyproject_counts_only_with_dependencies(folder):
    write(
        folder,
        {
            "pyproject.toml": "[project]\ndependencies = []",
            "environment.yml": "",
            "uv.lock": "",
            "a/requirements.txt": "",
        },
    )
    assert environment_files(folder / "a", folder) == ["a/requirements.txt", "uv.lock", "environment.yml"]
    write(
        folder,
        {"pyproject.toml": "\ufeff[project]\r\ndependencies = [\r\n  'a',\r\n]", ".venv/pyvenv.cfg": ""},
    )
    assert environment_files(folder, folder) == [".venv", "uv.lock", "pyproject.toml", "environment.yml"]


def test_the_release_that_python_version_names_is_preferred_and_its_lack_is_told(folder, monkeypatch):
    installed = [SimpleNamespace(version=[3, 12, each], executable=f"python-{each}") for each in (1, 4)]
    monkeypatch.setattr("cellwall.services.environments.pythons._installed", lambda project: installed)
    for named, chosen, is_told in (("3.12", 1, False), ("3.12.4", 4, False), ("3.12.9", 1, True)):
        write(folder, {".python-version": named})
        plan = plan_of(folder, "requirements.txt", "a")
        assert (plan.python, any(named in each for each in plan.remarks)) == (f"python-{chosen}", is_told)
