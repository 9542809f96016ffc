"""With a write grant, what cells do to files is done to the user's."""

import hashlib
import os
import subprocess
import sys

import pytest

from support.kernels import cellwall, cellwall_json, wait_until
from support.projects import allow, asked, files_in, pending, put, replace, write


@pytest.mark.microvm
def test_writable_files_of_any_type_and_size_are_applied_and_leave_the_sandboxs_disk(
    serving, kernels, project
):
    kernel = kernels.start(
        share="project", writable=["models/**", "data/processed"], disk="8MiB", artifact_limit="1MiB"
    )
    names = ["m.pkl", "run/a.h5", "a.csv.gz", "a.svg", "sales in $.html"]
    for name in names:
        result = kernel.ok(
            f"import os; os.makedirs('../models/run', exist_ok=True); open('../models/{name}', 'wb').write(b'x' * 5_000_000)"
        )
        assert (result.artifacts, asked(result)) == (
            [f"models/{name}"],
            [],
        ) and f"saved as ../models/{name}" in result.shown
        assert (project / "models" / name).read_bytes() == b"x" * 5_000_000
    assert kernel.value("sorted(os.listdir('../models/run')), os.path.getsize('../models/m.pkl')") == (
        ["a.h5"],
        5_000_000,
    )
    write(project, {"models/m.pkl": "edited"})
    assert kernel.value("open('../models/m.pkl').read()") == "edited"
    assert not list(project.rglob(".cellwall*"))


def test_a_grant_puts_in_place_what_was_written_and_the_replaced_version_can_be_put_back(
    kernels, project, folder
):
    kernel = kernels.start(share="project", artifact_limit="1MiB")
    result = kernel.ok(put("../data/processed/old.csv", "new"))
    assert (
        asked(result) == [("write", str(project / "data/processed"))] and "no grant covers it" in result.shown
    )
    large = kernel.ok("open('../data/processed/large.bin', 'wb').write(bytes(3 << 20))")
    assert large.own["requests"][0] == result.own["requests"][0] and asked(large)[1] == (
        "limit",
        "artifact_limit=4 MiB",
    )
    assert (project / "data/processed/old.csv").read_text() == "old"
    allow(kernel, result)
    assert (project / "data/processed/old.csv").read_text() == "new"
    assert (project / "data/processed/large.bin").stat().st_size == 3 << 20
    assert "earlier version of 'data/processed/old.csv' is kept" in kernel.ok("pass").shown
    (kept,) = (
        each
        for each in cellwall_json("artifacts", "--notebook", folder / "analysis.ipynb")
        if each["marks"] == ["replaced"]
    )
    assert "cannot save" in kernel.run(f"%artifacts save {kept['sha256']}").traceback
    cellwall(
        "artifacts", "save", kept["sha256"], "--in-place", "--force", "--notebook", folder / "analysis.ipynb"
    )
    assert kernel.value("open('../data/processed/old.csv').read()") == "old"


def test_an_edit_made_meanwhile_is_never_overwritten(serving, kernels, project):
    target = project / "data/processed/old.csv"
    kernel = kernels.start(share="project", writable=["data/**"])
    code = "file = open('../data/processed/old.csv', 'w'); file.write('guest'); file.flush(); input(); file.close()"
    running = kernel.submit(code, allow_stdin=True)
    kernel.client.get_stdin_msg(timeout=90)
    replace(target, "person")
    kernel.client.input("")
    kernel.finish(running)
    assert target.read_text() == "person" and cellwall_json("changes", cwd=project)[0]["conflict"]
    cellwall("changes", "discard", cwd=project)
    assert kernel.value("open('../data/processed/old.csv').read()") == "person"
    kernel.ok(put("../data/processed/old.csv", "the control"))
    assert target.read_text() == "the control"

    write(project, {"models/m.bin": "first"})
    waiting = kernel.ok(put("../models/m.bin", "guest"))
    write(project, {"models/m.bin": "person"})
    allow(kernel, waiting)
    assert (project / "models/m.bin").read_text() == "person"


ACTIVE = [
    *(
        "a.py",
        "A.PY",
        "n.ipynb",
        ".hidden",
        "c.yaml",
        "Makefile",
        "-rf",
        "config.json",
        "gradlew",
        "meson.build",
    ),
    *("build.ninja", "Jenkinsfile.ci", "copilot-instructions.md", "script"),
]
NEVER = [".git/hooks/x", "id_rsa", "deep/.cellwallignore"]


@pytest.mark.parametrize("strength", ["", "all:"])
def test_a_folders_glob_covers_what_a_program_would_obey_only_at_its_second_strength(
    kernels, project, strength
):
    write(project, {"models/script": "#!/bin/sh"})
    (project / "models/script").chmod(0o755)
    kernel = kernels.start(share="project", writable=[f"{strength}models/**", "src/generated.py"])
    kernel.ok("import os")
    for name in [*ACTIVE, *NEVER, "../src/generated.py"]:
        kernel.ok(
            f"os.makedirs(os.path.dirname(path := '../models/{name}'), exist_ok=True); open(path, 'w').write('x')"
        )
    kernel.ok(f"{put('../models/tool', 'x')}; os.chmod('../models/tool', 0o755)")
    kernel.ok(put("../models/control.bin", "x"))
    written = {name for name, text in files_in(project / "models").items() if text == "x"}
    assert written == {"control.bin", *([*ACTIVE, "tool"] if strength else [])}
    assert (project / "src/generated.py").exists()
    assert (
        kernel.value(f"[name for name in {ACTIVE + NEVER} if open('../models/' + name).read() != 'x']") == []
    )
    waiting = {each["subject"]: each for each in kernel.control("requests")}
    assert not any(".hidden" in each or ".git" in each or "id_rsa" in each for each in waiting)
    if not strength:
        own = waiting[str(project / "models/a.py")]
        assert "may run or obey" in own["title"]
        kernel.control("answer", request=own["id"], answer="yes")
        assert (project / "models/a.py").exists() and not (project / "models/A.PY").exists()
        assert "code and configuration" in cellwall("allow", "write", "all:models", cwd=project).stderr
        assert (project / "models/A.PY").exists() and not (project / "models/.git").exists()


def test_a_file_that_the_cell_was_not_shown_is_never_written_and_no_link_is_followed(
    kernels, project, tmp_path
):
    write(tmp_path, {"elsewhere/target.csv": "canary"})
    hidden = {
        "models/env/pyvenv.cfg": "",
        "models/private.csv": "mine",
        "models/k.txt": "-----BEGIN PRIVATE KEY-----\n" + "A" * 64,
    }
    write(project, hidden | {".cellwallignore": "private.csv"})
    (project / "models/through").symlink_to(tmp_path / "elsewhere")
    (project / "models/link.csv").symlink_to(tmp_path / "elsewhere/target.csv")
    kernel = kernels.start(share="project", writable=["all:models/**"])
    for name in ("private.csv", "k.txt", "link.csv", "through/target.csv", "env/pyvenv.cfg"):
        refused = kernel.run(f"""
import os, contextlib
with contextlib.suppress(OSError):
    os.makedirs(os.path.dirname(path := "../models/{name}"), exist_ok=True); open(path, "a").write("more")
""")
        assert refused.code == "not_allowed" and "is withheld" in refused.traceback
    kernel.ok(put("../models/control.csv", "x"))
    expected = {name.removeprefix("models/"): text for name, text in hidden.items()}
    assert files_in(project / "models") == expected | {"control.csv": "x", "link.csv": "canary"}

    blind = kernels.start(share="none", project=str(project), folder=project, writable=["models/**"])
    assert (
        "was not shown" in blind.ok(f"import os; os.mkdir('models'); {put('models/private.csv', 'x')}").shown
    )
    assert (project / "models/private.csv").read_text() == "mine"


def test_a_link_is_made_only_if_it_stays_inside_the_granted_folder(kernels, project):
    kernel = kernels.start(share="project", writable=["models/**"])
    kernel.ok("import os; os.makedirs('../models/runs/1')")
    links = {
        "latest": "1",
        "up": "..",
        "out": "../../data",
        "root": "/etc",
        "sly": "up/../data",
        "code": "a.py",
    }
    for name, target in links.items():
        kernel.ok(f"os.symlink({target!r}, '../models/runs/{name}')")
    assert sorted(os.listdir(project / "models/runs")) == ["1", "latest", "up"]
    assert kernel.value(f"{{name: os.readlink('../models/runs/' + name) for name in {list(links)}}}") == links
    assert "leads out" in cellwall("changes", "apply", "--all", cwd=project, check=False).stderr
    assert not (project / "models/runs/root").is_symlink()


def test_a_folder_waits_whole_with_what_builds_on_it_and_another_cells_file_does_not(kernels, project):
    write(project, {"models/set/part0.csv": "old", "models/set/part1.csv": "old"})
    kernel = kernels.start(share="project", writable=["models/**"])
    held = kernel.ok(
        "import os, shutil; shutil.rmtree('../models/set'); os.mkdir('../models/set'); "
        f"{put('../models/set/part0.csv', 'new')}; {put('../models/set/load.py', 'code')}; {put('../models/a.bin', '1')}"
    )
    kernel.ok("open('../models/set/sum.csv', 'w').write(open('../models/set/part0.csv').read())")
    kernel.ok(put("../models/set/unrelated.csv", "1"))
    assert files_in(project / "models") == {
        **{"set/part0.csv": "old", "set/part1.csv": "old", "set/unrelated.csv": "1", "a.bin": "1"}
    }
    assert "goes with 'models/set/load.py'" in held.shown
    allow(kernel, held)
    assert sorted(files_in(project / "models/set")) == ["load.py", "part0.csv", "sum.csv", "unrelated.csv"]
    assert pending(project) == {}


def test_a_rename_keeps_the_very_file_and_waits_for_both_of_its_ends(kernels, project):
    inode = (project / "data/raw/x.csv").stat().st_ino
    kernel = kernels.start(share="project", writable=["data/**"])
    waiting = kernel.ok("import os; os.rename('../data/raw/x.csv', '../models/x.csv')")
    assert (project / "data/raw/x.csv").exists() and pending(project) == {"models/x.csv": "renamed"}
    allow(kernel, waiting)
    assert not (project / "data/raw/x.csv").exists() and (project / "models/x.csv").stat().st_ino == inode


def test_a_file_that_a_host_process_is_writing_waits(kernels, project):
    write(project, {"models/shared.log": "host 1\n"})
    kernel = kernels.start(share="project", writable=["models/**"])
    hold = "import sys; file = open(sys.argv[1], 'a'); print(flush=True); file.write(sys.stdin.read())"
    for more, is_conflict in (("", False), ("host 2\n", True)):
        command = [sys.executable, "-c", hold, project / "models/shared.log"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as writer:
            writer.stdout.readline()
            assert (
                "has it open for writing"
                in kernel.ok("open('../models/shared.log', 'a').write('cell\\n')").shown
            )
            writer.communicate(more)
        kernel.ok("pass")
        assert (project / "models/shared.log").read_text() == f"host 1\ncell\n{more}"
        assert [each["conflict"] for each in cellwall_json("changes", cwd=project)] == [True] * is_conflict


@pytest.mark.microvm
def test_undo_takes_back_what_was_applied_unless_it_was_edited_since(kernels, folder):
    write(folder, {"rows.csv": "good\n", "gone.csv": "1", "edited.csv": "1", "in/moved.csv": "1"})
    before, kernel = files_in(folder), kernels.start(writable=["**"], steps=5)
    kernel.ok("import os")
    kernel.control("steps", settled=True)
    kernel.ok(f"""
open("rows.csv", "a").write("bad\\n"); os.remove("gone.csv"); os.rename("in", "done")
{put("edited.csv", "cell")}; {put("new.csv", "1")}
""")
    after = files_in(folder) | {"edited.csv": "person"}
    write(folder, {"edited.csv": "person"})
    assert f"stay as they are: {folder}/edited.csv" in kernel.ok("%undo").shown
    assert files_in(folder) == before | {"edited.csv": "person"} and not (folder / "done").exists()
    kernel.ok("%redo")
    assert files_in(folder) == after and pending(folder) == {}


def test_what_was_applied_can_be_reverted_unless_it_was_edited_since(kernels, folder):
    write(folder, {"out/a.csv": "old", "out/gone.csv": "old", "out/moved.csv": "old"})
    before, kernel = files_in(folder), kernels.start(writable=["notebooks/out/**"])
    kernel.ok(
        f"import os; {put('out/a.csv', 'new')}; os.remove('out/gone.csv'); os.rename('out/moved.csv', 'out/b.csv')"
    )
    after = files_in(folder)
    kernel.ok(put("out/later.csv", "1"))
    for _ in range(2):
        cellwall("changes", "revert", cwd=folder)
    assert kernel.value("{name: open('out/' + name).read() for name in os.listdir('out')}") == {
        **{"a.csv": "new", "b.csv": "old", "later.csv": "1"}
    }
    assert files_in(folder) == before
    cellwall("changes", "apply", cwd=folder)
    assert files_in(folder) == after | {"out/later.csv": "1"}
    write(folder, {"out/a.csv": "edited"})
    assert (
        "Nothing was reverted: 'notebooks/out/a.csv'"
        in cellwall("changes", "revert", cwd=folder, check=False).stderr
    )
    cellwall(
        "artifacts",
        "save",
        hashlib.sha256(b"old").hexdigest(),
        "old.csv",
        "--notebook",
        "analysis.ipynb",
        cwd=folder,
    )
    assert (folder / "old.csv").read_text() == "old"


def test_the_host_keeps_no_descriptor_of_a_file_that_was_replaced(kernels, folder):
    kernel = kernels.start(writable=["**"])
    for number in range(5):
        kernel.ok(f"open('a.bin', 'w').write('{number}' * (1 << 20))")
        kernel.ok("open('a.bin').read(1)")

    def held():
        with os.scandir(f"/proc/{kernel.pid}/fd") as entries:
            return [
                path for each in entries if "/blobs/" in (path := os.path.realpath(each)) or "a.bin" in path
            ]

    wait_until(lambda: not held())
    kernel.ok("control = open('a.bin')")
    assert held()


def test_after_a_save_or_an_upload_the_hosts_later_version_reaches_the_guest(kernel, folder):
    write(folder, {"out/saved.pkl": "input"})
    kernel.ok(f"{put('out/saved.pkl', 'guest')}; {put('uploaded.pkl', 'guest')}")
    cellwall("artifacts", "save", "out/saved.pkl", "--force", "--notebook", "analysis.ipynb", cwd=folder)
    assert (folder / "out/saved.pkl").read_text() == "guest"
    write(folder, {"out/saved.pkl": "edited", "uploaded.pkl": "uploaded"})
    result = kernel.ok("open('out/saved.pkl').read(), open('uploaded.pkl').read()")
    assert result.value == ("edited", "uploaded") and "kept as an artifact" in result.shown


def test_save_all_keeps_folders_and_every_file_that_stays_says_why(kernels, project, folder, tmp_path):
    kernel = kernels.start(share="project")
    names = ["deep/a.pkl", "sales in $.csv", "run.py", "../models/m.h5", "plain.csv"]
    code = f"import os; os.makedirs('deep', exist_ok=True)\nfor name in {names}: open(name, 'w').write(name)"
    result = kernel.ok(code)
    reasons = {each["path"]: each.get("why") for each in result.own["artifacts"]}
    assert reasons.pop("plain.csv") is None and len(reasons) == 4
    assert all(why and why in result.shown for why in reasons.values())
    (exported := folder / "sandbox-outputs/analysis/plain.csv").unlink()
    assert (
        sorted(kernel.ok(code).artifacts) == sorted(result.artifacts) and exported.read_text() == "plain.csv"
    )
    cellwall("artifacts", "save", "--all", tmp_path / "copy", cwd=folder)
    assert (tmp_path / "copy/notebooks/deep/a.pkl").exists() and (tmp_path / "copy/models/m.h5").exists()
    assert "run.py: code" in cellwall("artifacts", "save", "--all", cwd=project).stderr
    assert [name for name in names if (folder / name).exists()] == [
        each for each in names if each != "run.py"
    ]
