import os
import shutil
import subprocess
import tempfile
import zipfile
from pathlib import Path

import pytest

from cellwall import SandboxError
from cellwall.workspace.carried.staging import MAX_ENTRIES

TREE = "import os; sorted(os.path.join(top, name)[2:] for top, folders, files in os.walk('.') for name in files + folders)"


def write(folder, **files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def replace(path, text):
    """As editors and git save: a new file takes the name."""
    path.with_name("new.tmp").write_text(text)
    path.with_name("new.tmp").replace(path)


class TestHoweverFilesGetIn:
    @pytest.fixture(params=["served", "served from afar", "linked", "copied"])
    def folder(self, request, tmp_path, monkeypatch):
        """Without FUSE, files on the state folder's file system are linked, and others are copied."""
        if request.param in ("linked", "copied"):
            monkeypatch.setenv("CELLWALL_FUSE", "off")
        with tempfile.TemporaryDirectory(
            dir=tmp_path if request.param in ("served", "linked") else "/dev/shm"
        ) as path:
            yield Path(path)

    @pytest.mark.parametrize("pause", ["pass", "%hibernate"])
    def test_the_next_cell_sees_every_change_on_the_host(self, kernels, folder, pause):
        write(folder, **{"edit": "1", "swap": "1", "move": "1", "drop": "1", "sub/old": "1", "gone/x": "1"})
        kernel = kernels.start()
        assert len(kernel.value(TREE)) == 8
        write(folder, **{"gone/y": "1"})
        kernel.ok(f"os.chdir('sub'); os.listdir(); open('../edit').read()\n{pause}")
        write(folder, **{"edit": "22", "sub/new": "3", "fresh/deep/file": "4"})
        replace(folder / "swap", "5")
        (folder / "move").rename(folder / "moved")
        (folder / "drop").unlink()
        shutil.rmtree(folder / "gone")
        assert kernel.value("sorted(os.listdir())") == ["new", "old"]
        assert kernel.value(f"os.chdir('..'); {TREE}") == [
            *("edit", "fresh", "fresh/deep", "fresh/deep/file", "moved", "sub", "sub/new", "sub/old", "swap")
        ]
        assert kernel.value("[open(name).read() for name in ('edit', 'swap')]") == ["22", "5"]

    def test_a_file_that_the_guest_holds_open_is_replaced_or_deleted_too(self, kernels, folder):
        write(folder, swap="old", drop="old")
        kernel = kernels.start()
        kernel.ok("import os; held = [open('swap'), open('drop')]")
        (folder / "drop").unlink()
        for text in ("new", "newer"):
            replace(folder / "swap", text)
            result = kernel.ok("open('swap').read(), os.listdir()\n%hibernate")
            assert (result.value, result.artifacts) == ((text, ["swap"]), [])
        assert kernel.value("[each.read() for each in held]") == ["old", "old"]
        kernel.ok("del held")
        write(folder, swap="newest", drop="back")
        assert kernel.value("open('swap').read(), open('drop').read()\n%hibernate") == ("newest", "back")

    def test_writes_stay_in_the_sandbox(self, kernels, folder):
        write(folder, a="host", b="host", c="host")
        (folder / "a").chmod(0o600)
        kernel = kernels.start(outputs="none")
        kernel.ok(
            "import os, shutil; open('a', 'a').write('!'); shutil.copy2('a', 'b'); os.rename('c', 'd'); os.chmod('d', 0o700)"
        )
        assert kernel.value("{name: open(name).read() for name in os.listdir()}") == {
            "a": "host!",
            "b": "host!",
            "d": "host",
        }
        assert {path.name: path.read_text() for path in folder.iterdir()} == dict.fromkeys("abc", "host")


def test_autoreload_sees_an_edit_made_awake_or_asleep(kernel, folder):
    write(folder, **{"helper.py": "def f(): return 1"})
    assert kernel.value("%load_ext autoreload\n%autoreload 2\nimport helper; helper.f()") == 1
    write(folder, **{"helper.py": "def f(): return 22"})
    assert kernel.value("helper.f()\n%hibernate") == 22
    replace(folder / "helper.py", "def f(): return 333")
    assert kernel.value("helper.f()") == 333


@pytest.mark.microvm
def test_names_that_the_guest_once_used_do_not_hide_the_hosts_new_files(kernel, folder):
    kernel.ok(
        "import os; open('temp', 'w').close(); os.remove('temp'); os.mkdir('out'); open('out/mine', 'w').close()"
    )
    write(folder, **{"temp": "1", "out/theirs": "1"})
    assert kernel.value(TREE) == ["out", "out/mine", "out/theirs", "temp"]


def test_globs_and_the_ignore_file_choose_what_is_shared(kernels, folder):
    write(folder, **dict.fromkeys(["a.csv", "b.txt", "data/c.bin", "data/raw/d.bin", "other/e.txt"], ""))
    kernel = kernels.start(share=["*.csv", "data/**"])
    assert kernel.value(TREE) == ["a.csv", "data", "data/c.bin", "data/raw", "data/raw/d.bin"]
    write(folder, **{".cellwallignore": "raw/\n*.csv\n"})
    assert kernel.value(TREE) == ["data", "data/c.bin"]
    assert kernels.start(share="none").value(TREE) == []


def test_a_hint_explains_sharing_and_is_the_same_whether_or_not_the_file_exists(kernels, folder):
    kernel = kernels.start(ask=False)

    def hints():
        results = [kernel.run(f"open({path!r})") for path in ("../data/x.csv", ".env", "typo.csv")]
        return [each.traceback.partition("Hint: ")[2] for each in results]

    before = hints()
    write(folder, **{"../data/x.csv": "1", ".env": "1"})
    assert hints() == before
    assert "`mounts`" in before[0] and "Dotfiles" in before[1] and before[2] == ""


def test_mounts_are_live_read_only_and_never_widened_by_a_checkpoint(kernels, tmp_path):
    write(data := tmp_path / "data", one="1")
    kernel = kernels.start(mounts={"/data": str(data), "inside/here": str(data)})
    write(data, two="2")
    assert kernel.value("import os; sorted(os.listdir('/data')), open('inside/here/two').read()") == (
        ["one", "two"],
        "2",
    )
    for path in ("/data/one", "/data/new", "inside/here/one"):
        assert "Read-only file system" in kernel.run(f"open({path!r}, 'w')").content["evalue"]
    assert kernel.value("%checkpoint a\n%hibernate\nopen('/data/one').read()") == "1"
    assert kernels.start().value("%restore a\nos.listdir('/data')") == []
    with pytest.raises(SandboxError, match="overlaps Cellwall's own state"):
        kernels.start(mounts={"/data": str(kernel.home.path.parent)})


@pytest.mark.gvisor_only
def test_without_fuse_a_huge_folder_is_shared_in_part_with_one_notice(kernels, folder, monkeypatch):
    monkeypatch.setenv("CELLWALL_FUSE", "off")
    write(folder, **{"near.csv": "1", "many/0": ""})
    for number in range(1, MAX_ENTRIES + 100):
        os.link(folder / "many/0", folder / f"many/{number}")
    kernel = kernels.start()
    result = kernel.ok("import os; os.path.exists('near.csv'), len(os.listdir('many'))")
    assert result.value[0] and MAX_ENTRIES - 10 < result.value[1] <= MAX_ENTRIES
    assert "only the nearest are shared" in result.shown
    assert kernel.ok("pass").shown == ""


@pytest.mark.thorough
def test_pip_installs_from_the_wheelhouse_into_the_sandbox_alone(kernels, tmp_path):
    (wheels := tmp_path / "wheels").mkdir()
    with zipfile.ZipFile(wheels / "approved-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("approved.py", "ANSWER = 42")
        wheel.writestr(
            "approved-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: approved\nVersion: 1.0\n"
        )
        wheel.writestr(
            "approved-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr("approved-1.0.dist-info/RECORD", "")
    kernel = kernels.start(wheelhouse=str(wheels))
    result = kernel.ok("%pip install approved\n%checkpoint installed")
    assert "Successfully installed approved-1.0" in result.stdout
    assert result.artifacts == []
    other = kernels.start(wheelhouse=str(wheels))
    assert other.run("import approved").content["ename"] == "ModuleNotFoundError"
    assert other.value("%restore installed\nimport approved; approved.ANSWER") == 42
    assert subprocess.run(["python", "-c", "import approved"], capture_output=True).returncode == 1
