"""The real uv, with indexes that are folders. Each has its own version of the package `corp`."""

import os
import platform
import sys
import tarfile

import pytest

from cellwall.services.packages.index import uv_setup
from cellwall.services.packages.uv import NoWheel, Uv
from support.projects import write
from support.wheels import make_wheel


@pytest.fixture(autouse=True)
def _no_settings_of_this_machine(tmp_path, monkeypatch):
    for name in [each for each in os.environ if each.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "user"))
    monkeypatch.setenv("XDG_CONFIG_DIRS", str(tmp_path / "system"))
    monkeypatch.setenv("UV_OFFLINE", "1")
    write(tmp_path, {"system/uv/uv.toml": ""})


@pytest.fixture
def index(tmp_path):
    def make(version, name="corp"):
        (folder := tmp_path / f"index-{version}" / name).mkdir(parents=True)
        wheel = make_wheel(folder, name, version)
        (folder / "index.html").write_text(f'<a href="{wheel.name}">{wheel.name}</a>')
        return folder.parent.as_uri()

    return make


@pytest.fixture
def plan(tmp_path):
    def run(*wanted, project=None):
        (scratch := tmp_path / os.urandom(4).hex()).mkdir()
        uv = Uv(uv_setup(sys.executable, project, scratch), platform.python_version(), scratch, lambda: None)
        return uv.plan(list(wanted), [], scratch / "present", [])

    return run


@pytest.mark.parametrize("more", ["", "no-binary = true\n", "[pip]\nrequire-hashes = true\n"])
def test_the_systems_index_stays_when_the_user_has_one_too(tmp_path, index, plan, more):
    company = f'[[index]]\nurl = "{index("1.0")}"\ndefault = true\n'
    own = f'\ufeff{more}[[index]]\r\nurl = "{index("2.0", "mine")}"\r\n'
    write(tmp_path, {"system/uv/uv.toml": company, "user/uv/uv.toml": own})
    assert plan("corp", "mine") == ["corp==1.0", "mine==2.0"]


def test_the_users_index_is_used_and_none_from_the_project(tmp_path, index, plan, monkeypatch):
    monkeypatch.setenv("UV_NO_BINARY", "1")
    write(tmp_path, {"user/pip/pip.conf": f"\ufeff[global]\r\nIndex_URL = {index('1.0')}\r\n"})
    assert plan("corp") == ["corp==1.0"]
    write(tmp_path, {"project/pip.conf": f"[global]\nindex-url = {index('2.0')}"})
    write(tmp_path, {"project/uv.toml": f'index-url = "{index("3.0")}"'})
    monkeypatch.chdir(project := tmp_path / "project")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(project / "pip.conf"))
    assert plan("corp") == ["corp==2.0"]
    monkeypatch.setenv("UV_CONFIG_FILE", str(project / "uv.toml"))
    assert plan("corp") == ["corp==3.0"]
    monkeypatch.setenv("PIP_INDEX_URL", index("4.0"))
    assert plan("corp", project=project) == ["corp==4.0"]


@pytest.mark.parametrize("setting", ['no-binary-package = ["corp"]', '[pip]\nno-binary = ["corp"]'])
def test_no_setting_makes_uv_build_a_package(tmp_path, plan, setting):
    backend = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]'
    source = {"corp-1.0/pyproject.toml": backend, "corp-1.0/backend.py": f"open('{tmp_path}/ran', 'w')"}
    write(tmp_path, source | {"user/uv/uv.toml": f'no-index = true\nfind-links = ["{tmp_path}"]\n{setting}'})
    with tarfile.open(tmp_path / "corp-1.0.tar.gz", "w:gz") as archive:
        archive.add(tmp_path / "corp-1.0", "corp-1.0")
    with pytest.raises(NoWheel, match="corp"):
        plan("corp")
    assert not (tmp_path / "ran").exists()
