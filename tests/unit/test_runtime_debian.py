"""Getting runsc from Debian, with the real apt."""

import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from cellwall.backends.debian import debian_archives
from cellwall.backends.gvisor.download import install_runtime
from cellwall.backends.gvisor.runtime import OLDEST_RELEASE, current_runtime
from cellwall.model.errors import ProgramUnavailable, SandboxError
from cellwall.model.progress import silent
from cellwall.store.home import Home

# Root is given up only after the imports, since the interpreter may lie in root's own folder.
INSTALL = """
import os, pathlib, sys
from cellwall.backends.gvisor.download import Home, install_runtime
if (uid := int(sys.argv[2])) != os.getuid():
    os.setgroups([]), os.setgid(uid), os.setuid(uid)
install_runtime(Home(pathlib.Path(sys.argv[1])), print, print, source="debian")
"""


@pytest.fixture
def sources(tmp_path, monkeypatch):
    """A folder that apt takes for its sources.list.d, on a Debian 12 that has never fetched a list."""
    for name in ("sources", "lists"):
        (tmp_path / name).mkdir()
    (tmp_path / "apt.conf").write_text(
        f'Dir::Etc::sourcelist "/dev/null"; Dir::Etc::sourceparts "{tmp_path}/sources";\n'
        f'Dir::Etc::parts "{tmp_path}/lists"; Dir::State::lists "{tmp_path}/lists";\n'
        f'APT::Update::Pre-Invoke {{ "touch {tmp_path}/hook-ran"; }};\n'
    )
    monkeypatch.setenv("APT_CONFIG", str(tmp_path / "apt.conf"))
    monkeypatch.setattr(
        platform, "freedesktop_os_release", lambda: {"ID": "debian", "VERSION_CODENAME": "bookworm"}
    )
    return tmp_path / "sources"


def apt_state():
    folders = [Path("/etc/apt"), Path("/var/lib/apt"), Path("/var/cache/apt")]
    return {path: path.lstat().st_mtime_ns for folder in folders for path in folder.rglob("*")}


@pytest.mark.parametrize("uid", [os.getuid(), os.getuid() or 65534], ids=["this user", "ordinary user"])
def test_debians_package_gives_a_recent_runsc_and_leaves_the_system_unchanged(uid):
    before = apt_state()
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, uid, -1)
        subprocess.run([sys.executable, "-c", INSTALL, folder, str(uid)], cwd=folder, check=True)
        home = Home(Path(folder))
        installed = current_runtime(home)
        assert installed.source == "Debian's package"
        assert installed.released >= OLDEST_RELEASE
        assert installed.version in subprocess.check_output([installed.path, "--version"], text=True)
        assert list(home.partial.iterdir()) == []
    assert apt_state() == before


def test_the_mirror_comes_from_source_files_of_either_format(sources):
    (sources / "a.list").write_text(
        "deb file:/vendor bookworm stable\ndeb file:/security bookworm-security main\n"
        "deb file:/first bookworm main contrib\n# deb file:/disabled bookworm main\n"
    )
    (sources / "b.sources").write_text(
        "Types: deb\nURIs: file:/second\nSuites: oldstable\nComponents: main\n"
    )
    assert debian_archives() == [("file:/first/", "bookworm"), ("file:/second/", "bookworm")]


def test_sources_without_debian_are_reported(sources):
    with pytest.raises(ProgramUnavailable, match="name no mirror of Debian bookworm"):
        debian_archives()


def test_another_distribution_is_not_asked(sources, monkeypatch):
    monkeypatch.setattr(
        platform, "freedesktop_os_release", lambda: {"ID": "ubuntu", "VERSION_CODENAME": "noble"}
    )
    with pytest.raises(ProgramUnavailable, match="not Debian"):
        debian_archives()


def test_an_unsigned_archive_is_refused_even_if_the_system_trusts_it(sources, tmp_path):
    with tempfile.TemporaryDirectory() as mirror:
        os.chmod(mirror, 0o755)
        suite = Path(mirror, "dists/bookworm-backports")
        suite.mkdir(parents=True)
        (suite / "Release").write_text("Suite: bookworm-backports\nComponents: main\n")
        (sources / "a.list").write_text(f"deb [trusted=yes] file:{mirror} bookworm main\n")
        with pytest.raises(SandboxError, match=r"bookworm-backports Release' is not signed"):
            install_runtime(Home(tmp_path / "home"), silent, print, source="debian")
    assert not (tmp_path / "hook-ran").exists()
