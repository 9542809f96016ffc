"""A program that follows a release's user docs keeps working, unless the changelog gives an upgrade step."""

import json
import os
import re
import subprocess
import sys
import zipfile

import pytest

from releases.history import CHECKOUT, EXPLAINED, RELEASES, build_wheel, extract
from releases.surface import Surface

# Edits to the first release, as (file, old text, new text), and what each must be reported as.
BREAKS = {
    "cellwall exports Logs": ("cellwall/__init__.py", '    "Logs",\n', ""),
    "Sandbox.fork(count) defaults to 1": ("cellwall/sdk/blocking.py", "count: int = 1", "count: int = 2"),
    "Artifact.save(path) can be given by name": ("cellwall/sdk/artifact.py", "save(self, path", "save(self, to"),
    "Artifact.read now requires Artifact.read(mode)": ("cellwall/sdk/artifact.py", "read(self)", "read(self, mode)"),
    "ErrorCode.IDLE_SHUTDOWN is 'idle_shutdown'": ("cellwall/errors.py", '"idle_shutdown"', '"idle"'),
    "profile.processes defaults to 512": ("cellwall/profile.py", "] = 512", "] = 256"),
    "policy has audit_quota": ("cellwall/policy.py", "audit_quota:", "log_quota:"),
    "cellwall artifacts save --force takes": ("cellwall/cli/artifacts.py", '"--force",', '"--yes", "force",'),
    "the command cellwall sbom": ("cellwall/cli/__init__.py", '    "sbom",\n', ""),
    "mcp list_files has path": ("cellwall/mcp_server/server.py", "self.offer(tools.list_files, reads_only=True)", "pass"),
    "/hibernate answers 200": ("cellwall_server/openapi.yaml", "/hibernate:", "/sleep:"),
    "application/json has after_code": ("cellwall_server/openapi.yaml", "after_code:", "first_line:"),
    "/restore body now requires undo": ("cellwall_server/openapi.yaml", "required: [checkpoint]", "required: [checkpoint, undo]"),
    "quota_exceeded has status 507": ("cellwall_server/errors.py", "INSUFFICIENT_STORAGE", "CONFLICT"),
}  # fmt: skip
ADDITIONS = [
    ("cellwall/sdk/blocking.py", "count: int = 1)", "count: int | None = 1, *, seed: int = 0)"),
    ("cellwall/sdk/blocking.py", "    kill = ", "    stop = _waited(AsyncSandbox.kill)\n    kill = "),
    ("cellwall/errors.py", "    CELL_TIMEOUT =", '    REFUSED = "refused"\n    CELL_TIMEOUT ='),
    ("cellwall/profile.py", '"frame", "block"]', '"frame", "block", "ask"]'),
    ("cellwall/policy.py", "    ceilings: dict", "    steps: int = 5\n    ceilings: dict"),
    ("cellwall/cli/gc.py", "@json_option", '@json_option\n@click.option("--dry-run", is_flag=True)'),
    ("cellwall/mcp_server/tools.py", "code: Code, files: Files = None", "code: Code, files: Files = None, seed: int = 0"),
    ("cellwall_server/openapi.yaml", "        after_cell_id:", "        note: { type: string }\n        after_cell_id:"),
]  # fmt: skip


def surface_of(wheel, folder, edits=()):
    with zipfile.ZipFile(wheel) as files:
        files.extractall(unpacked := folder / "wheel")
    for name, old, new in edits:
        text = (unpacked / name).read_text()
        assert old in text
        (unpacked / name).write_text(text.replace(old, new))
    environ = {"PYTHONPATH": f"{unpacked}:{CHECKOUT / 'tests'}", "CELLWALL_HOME": str(folder / "state")}
    command = [sys.executable, "-m", "releases.describe"]
    done = subprocess.run(command, cwd=unpacked, env=os.environ | environ, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return Surface(**json.loads(done.stdout))


@pytest.fixture(scope="module")
def released(release, tmp_path_factory):
    return surface_of(release.wheel, tmp_path_factory.mktemp("surface"))


@pytest.fixture(scope="module")
def today(tmp_path_factory):
    folder = tmp_path_factory.mktemp("surface")
    return surface_of(build_wheel(CHECKOUT, folder), folder)


def test_nothing_that_was_released_is_removed_or_changed(released, today):
    assert [each for each in released.broken_by(today) if each not in EXPLAINED] == []


def test_the_imports_in_a_releases_docs_and_examples_work(release):
    pages = [
        release.source / "README.md",
        *release.source.glob("docs/*.md"),
        *release.source.glob("examples/*.py"),
    ]
    imports = {
        line
        for page in pages
        for line in re.findall(
            r"^(?:from cellwall[\w.]* import [\w, ]+|import cellwall[\w.]*)$", page.read_text(), re.M
        )
    }
    assert "from cellwall import Sandbox" in imports
    for line in imports:
        exec(line, {})


@pytest.mark.releases(RELEASES[0])
def test_each_removal_and_change_is_reported(release, released, tmp_path):
    reported = "\n".join(released.broken_by(surface_of(release.wheel, tmp_path, BREAKS.values())))
    assert [each for each in BREAKS if each not in reported] == []


@pytest.mark.releases(RELEASES[0])
def test_additions_pass(release, released, tmp_path):
    grown = surface_of(release.wheel, tmp_path, ADDITIONS)
    assert released.broken_by(grown) == []
    assert len(grown.broken_by(released)) >= len(ADDITIONS)


def test_printed_json_may_gain_keys_but_not_lose_or_retype_them():
    def shape(value):
        (surface := Surface()).add_shape("ls", value)
        return surface

    released = shape([{"id": "a", "size": 1, "lost": None}])
    assert released.broken_by(shape([{"id": "b", "size": 2.5, "lost": {}, "new": 1}])) == []
    assert released.broken_by(shape([{"id": 7, "size": 1}])) == [
        "no longer true: ls[] has lost",
        "no longer true: ls[].id is str",
    ]


@pytest.mark.parametrize(("ci", "outcome"), [("", pytest.skip.Exception), ("true", pytest.fail.Exception)])
def test_a_copy_without_history_skips_but_not_in_ci(ci, outcome, tmp_path, monkeypatch):
    monkeypatch.setenv("CI", ci)
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    with pytest.raises(BaseException, match="not in this copy's history") as raised:
        extract(RELEASES[0], tmp_path / "source", repository=tmp_path)
    assert raised.type is outcome
