import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from cellwall.workspace.carried.staging import MAX_ENTRIES
from support.kernels import cellwall
from support.projects import allow, asked, replace, write

TREE = "import os; sorted(os.path.join(top, name)[3:] for top, _, files in os.walk('..') for name in files)"


@pytest.mark.microvm
def test_the_first_path_upwards_asks_for_the_project_and_one_answer_shares_it(
    serving, kernel, project, folder
):
    kernel.ok("""
import os, pathlib
kept, root, log = 7, pathlib.Path.cwd().parent, open("log.txt", "w")
open("early.bin", "w").write("early")
""")
    refused = kernel.run("open('../data/raw/x.csv').read()")
    assert refused.status == "error" and asked(refused) == [("read", str(project))]
    assert f"%allow {refused.own['requests'][0]['id']}" in refused.shown
    assert asked(kernel.run("open(root / 'data/raw/x.csv')")) == asked(refused)
    allow(kernel, refused)
    for pause in ("pass", "%hibernate"):
        kernel.ok(pause)
        paths = f"'../data/raw/x.csv', '{project}/data/raw/x.csv', root / 'data/raw/x.csv', '/workspace/early.bin'"
        assert kernel.value(f"kept, [open(each).read() for each in ({paths})]") == (
            7,
            ["raw"] * 3 + ["early"],
        )
    assert kernel.value("os.getcwd()") == str(folder)
    assert kernel.ok("log.write('still open'); log.close()").artifacts == ["log.txt"]
    assert (folder / "sandbox-outputs/analysis/log.txt").read_text() == "still open"
    kernel.ok("open('../models/m.bin', 'w').write('m')")
    kernel.restart()
    assert kernel.value(
        "[open(each).read() for each in ('../data/raw/x.csv', 'early.bin', '../models/m.bin')]"
    ) == ["raw", "early", "m"]
    assert not (project / "models/m.bin").exists()


def test_a_project_is_filtered_as_a_folder_is_at_every_moment(serving, kernels, project, tmp_path):
    key = "-----BEGIN PRIVATE KEY-----"
    secrets = [
        ".env",
        ".git/HEAD",
        "data/server.pem",
        "secrets/a.csv",
        "env/pyvenv.cfg",
        "data/private/a.csv",
    ]
    write(project, dict.fromkeys(secrets, "secret") | {"data/deploy": key, ".cellwallignore": "private/"})
    write(tmp_path, {"outside.csv": "secret"})
    (project / "out.csv").symlink_to(tmp_path / "outside.csv")
    (project / "hidden.csv").symlink_to(".env")
    (project / "latest.csv").symlink_to(project / "data/raw/x.csv")
    kernel = kernels.start(share="project", ask=False)
    shared = ["data/processed/old.csv", "data/raw/x.csv", "latest.csv", "pyproject.toml"]
    assert kernel.value(TREE) == shared and kernel.value("open('../latest.csv').read()") == "raw"
    write(project, {"data/raw/late.key": "secret", "data/raw/late.csv": "the control"})
    names = [*secrets, "data/deploy", "out.csv", "hidden.csv", "data/raw/late.key", "data/raw/late.csv"]
    assert kernel.value(f"[name for name in {names} if os.path.lexists('../' + name)]") == [
        "data/raw/late.csv"
    ]
    write(project, {".cellwallignore": "processed/\nlate.csv\nprivate/"})
    assert kernel.value(TREE) == shared[1:]


def test_the_next_cell_sees_every_change_and_a_file_in_use_never_blocks_a_wake(
    serving, kernels, project, backend
):
    write(project, dict.fromkeys(["edit", "swap", "drop", "held", "gone/x", "notebooks/own"], "1"))
    kernel = kernels.start(share="project")
    kernel.ok(
        f"{TREE}; open('../swap').read(); held = open('../held'); open('../temp', 'w').close(); os.remove('../temp')"
    )
    write(project, {"edit": "22", "temp": "3", "notebooks/new": "4"})
    replace(project / "swap", "55")
    (project / "drop").unlink()
    shutil.rmtree(project / "gone")
    names = ["data/processed/old.csv", "data/raw/x.csv", "edit", "held", "notebooks/new", "notebooks/own"]
    assert kernel.value(TREE) == [*names, "pyproject.toml", "swap", "temp"]
    assert kernel.value("[open('../' + name).read() for name in ('edit', 'swap', 'temp')]") == [
        "22",
        "55",
        "3",
    ]
    kernel.ok("%hibernate")
    (project / "held").unlink()
    result = kernel.ok("held.read()")
    assert result.value == "1"
    assert ("Replaced or deleted on the host" in result.shown) == (serving == "linked" and not backend)
    assert kernel.value("%hibernate\nheld.close()\nTrue") and not kernel.value("os.path.exists('../held')")


@pytest.mark.gvisor_only
@pytest.mark.fuse
def test_a_huge_folder_on_another_file_system_is_shared_whole_with_no_copy(kernel, project):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as name:
        (far := Path(name) / "raw").mkdir()
        for number in range(MAX_ENTRIES + 100):
            os.mknod(far / f"{number}.jpg")
        with open(far / "huge.bin", "wb") as huge:
            huge.seek(50 * 10**9)
            huge.write(b"end")
        (project / "images").symlink_to(far.parent)
        allow(kernel, kernel.run("import os; os.listdir('../images/raw')"))
        refused = kernel.run("os.listdir('../images/raw')")
        assert asked(refused) == [("read", name)]
        allow(kernel, refused)
        result = kernel.ok("""
import mmap
with open("../images/raw/huge.bin") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapped:
    end = mapped[-3:]
len(os.listdir("../images/raw")), end
""")
        assert (result.value, result.shown) == ((MAX_ENTRIES + 101, b"end"), "")
        assert "Read-only" in kernel.run("open('../images/new.csv', 'w')").content["evalue"]
        assert sum(each.stat().st_size for each in kernel.run_folder.rglob("*") if each.is_file()) < 1 << 20


@pytest.mark.thorough
def test_editable_source_is_live_in_the_project_and_reported_as_old_elsewhere(kernels, project, environment):
    write(project, {"src/churn/__init__.py": "def f(): return 1"})
    write(far := project.parent / "far", {"tool.py": "X = 1"})
    (environment.packages / "churn.pth").write_text(f"{project}/src\n{far}")
    kernel = kernels.start(python=environment.python)
    assert kernel.value("%load_ext autoreload\n%autoreload 2\nimport churn, tool; churn.f()") == 1
    image = kernel.control("info")["image"]
    replace(project / "src/churn/__init__.py", "def f(): return 22")
    assert kernel.value("churn.f()") == 22
    write(project, {"src/churn/__init__.py": "def f(): return 333", "src/added.py": "X = 4"})
    allow(kernel, kernel.run("import added"), "always")
    result = kernel.ok("import added; churn.f(), added.X")
    assert (result.value, result.shown) == ((333, 4), "")
    kernel.restart()
    assert kernel.value("import churn; churn.f()") == 333 and kernel.control("info")["image"] == image
    replace(far / "tool.py", "X = 22")
    assert f"runs an older copy of '{far}/tool.py'" in kernel.ok("import tool").shown


@pytest.mark.thorough
def test_dotenv_and_git_history_are_asked_for_by_name(kernels, project, folder):
    write(project, {".env": "TOKEN=canary", ".gitignore": "pyproject.toml"})
    for command in (
        "init -q",
        "add data .gitignore",
        "-c user.name=a -c user.email=a@example.com commit -qm First",
    ):
        subprocess.run(["git", *command.split()], cwd=project, check=True)
    kernel = kernels.start(share="project", tools=["git"])
    for name, code in (
        (".env", "open('../.env').read()"),
        (".git", "!git log --format=%s; git status --short"),
    ):
        result = kernel.run(code)
        assert result.code == "not_allowed" and asked(result) == [("read", f"{project}/{name}")]
        assert "First" not in result.stdout and not result.of("execute_result")
        cellwall("allow", "read", name, cwd=folder)
    assert kernel.value("open('../.env').read()") == "TOKEN=canary"
    result = kernel.ok("!git --no-pager log --format=%s; git status --short; git --no-pager diff --stat")
    assert "First" in result.stdout and result.shown == ""
    assert not any(word in result.stdout for word in ("fatal", "gitignore", "pyproject"))
    subprocess.run(
        ["git", "remote", "add", "origin", "https://me:canary@example.com/r"], cwd=project, check=True
    )
    result = kernel.ok("!git --no-pager log --format=%s; cat ../.git/config")
    assert "First" in result.stdout and "canary" not in result.stdout


def test_a_folder_in_the_home_folder_and_the_model_cache_are_found_under_the_guests(kernels, tmp_path):
    hub = (home := tmp_path / "home") / ".cache/huggingface/hub"
    write(home, {"sets/a.csv": "a", "b.csv": "b", "other.csv": "no", ".cache/huggingface/token": "canary"})
    write(hub, {"models--m/blobs/1f": "weights", "models--m/refs/main": "c"})
    (hub / "models--m/snapshots/c").mkdir(parents=True)
    (hub / "models--m/snapshots/c/model.bin").symlink_to("../../blobs/1f")
    kernel = kernels.start(environ={"HOME": str(home), "HF_HOME": str(hub.parent)})
    kernel.ok("from os.path import exists, expanduser as at\nimport os")
    for name, subject in (("sets/a.csv", home / "sets"), ("b.csv", home / "b.csv")):
        refused = kernel.run(f"open(at('~/{name}'))")
        assert asked(refused) == [("read", str(subject))]
        allow(kernel, refused)
    refused = kernel.run(
        """raise OSError("We couldn't connect to 'https://huggingface.co' to load the files")"""
    )
    assert asked(refused) == [("read", str(hub)), ("network", "huggingface.co")]
    cellwall("allow", refused.own["requests"][0]["id"], "--sandbox", kernel.id)
    names = ["~/sets/a.csv", "~/b.csv", "~/.cache/huggingface/hub/models--m/snapshots/c/model.bin"]
    assert kernel.value(f"[open(at(each)).read() for each in {names}], os.environ['HF_HUB_OFFLINE']") == (
        ["a", "b", "weights"],
        "ON",
    )
    assert not kernel.value("exists(at('~/.cache/huggingface/token'))")
    assert asked(kernel.run(f"exists('{home}/other.csv')")) == [("read", f"{home}/other.csv")]


def test_mnt_data_leads_to_the_workspace_unless_a_mount_takes_it_and_tmp_gets_a_note(kernels, project):
    kernel = kernels.start()
    assert kernel.ok("open('/mnt/data/out.csv', 'w').write('1')").artifacts == ["out.csv"]
    result = kernel.ok(
        "import tempfile; tempfile.NamedTemporaryFile(suffix='.csv', delete=False); open('/tmp/chart.png', 'w').close()"
    )
    assert result.shown.startswith("'/tmp/chart.png' stays inside the sandbox") and result.artifacts == []
    assert kernel.ok("tempfile.mkstemp('.png'); tempfile.mkdtemp()").shown == ""
    assert kernels.start(mounts={"/mnt/data": str(project / "data/raw")}).value(
        "import os; os.listdir('/mnt/data')"
    ) == ["x.csv"]
