import os
import sqlite3

import pytest

from support.kernels import cellwall, cellwall_json
from support.projects import allow, asked, replace, write


def put(name, text):
    return f"open({name!r}, 'w').write({text!r})"


@pytest.mark.microvm
def test_writable_files_of_any_type_and_size_go_back_and_leave_the_sandboxs_disk(serving, kernels, project):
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
        asked(result) == [("write", str(project / "data/processed"))] and "no grant lets it" in result.shown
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


def test_an_edit_made_meanwhile_is_never_overwritten(kernels, project):
    target = project / "data/processed/old.csv"
    kernel = kernels.start(share="project", writable=["data/**"])
    running = kernel.submit(f"{put('../data/processed/old.csv', 'guest')}; input()", allow_stdin=True)
    kernel.client.get_stdin_msg(timeout=90)
    replace(target, "person")
    kernel.client.input("")
    assert (
        "Not written back: 'data/processed/old.csv' (it was edited on the host"
        in kernel.finish(running).shown
    )
    assert target.read_text() == "person" == kernel.value("open('../data/processed/old.csv').read()")
    kernel.ok(put("../data/processed/old.csv", "the control"))
    assert target.read_text() == "the control"

    write(project, {"models/m.bin": "first"})
    waiting = kernel.ok(put("../models/m.bin", "guest"))
    write(project, {"models/m.bin": "person"})
    allow(kernel, waiting)
    assert (project / "models/m.bin").read_text() == "person"


def test_a_folders_glob_covers_no_file_that_a_program_would_obey_and_no_link(kernels, project, tmp_path):
    write(tmp_path, {"elsewhere/target.csv": "canary"})
    write(project, {"models/env/pyvenv.cfg": ""})
    (project / "models/through").symlink_to(tmp_path / "elsewhere")
    (project / "models/link.csv").symlink_to(tmp_path / "elsewhere/target.csv")
    active = [
        "a.py",
        "A.PY",
        "n.ipynb",
        ".hidden",
        ".git/hooks/x",
        "c.yaml",
        "Makefile",
        "id_rsa",
        "env/lib/x.pth",
        "-rf",
    ]
    kernel = kernels.start(share="project", writable=["models/**", "src/generated.py"])
    result = kernel.ok(f"""
import os
for name in {[*active, "through/target.csv", "link.csv", "control.bin", "../src/generated.py"]}:
    os.makedirs(os.path.dirname("../models/" + name), exist_ok=True); open("../models/" + name, "w").write("x")
os.chmod("../models/control.bin", 0o755)
""")
    assert sorted(os.listdir(project / "models")) == ["control.bin", "env", "link.csv", "through"]
    assert (
        not os.access(project / "models/control.bin", os.X_OK) and not (project / "models/env/lib").exists()
    )
    assert (project / "src/generated.py").exists() and (
        tmp_path / "elsewhere/target.csv"
    ).read_text() == "canary"
    assert "code needs a grant of its own" in result.shown
    waiting = {each["subject"]: each for each in kernel.control("requests")}
    assert not any(".hidden" in each or ".git" in each or "id_rsa" in each for each in waiting)
    own = waiting[str(project / "models/a.py")]
    assert "may run or obey" in own["title"]
    kernel.control("answer", request=own["id"], answer="yes")
    assert (project / "models/a.py").exists() and not (project / "models/A.PY").exists()


def test_no_notebook_reads_an_outdated_file_in_silence(kernels, project):
    first = kernels.start(share="project", notebook="01.ipynb")
    second = kernels.start(share="project", notebook="02.ipynb")
    assert second.ok("open('../data/processed/old.csv').read()").shown == ""
    first.ok(f"{put('../data/processed/old.csv', 'new')}; {put('../data/processed/fresh.csv', 'fresh')}")
    assert "out of date" not in first.ok("open('../data/processed/old.csv').read()").shown
    first.shut_down()
    told = second.ok("pass")
    assert "'data/processed/old.csv' is out of date: '01.ipynb' wrote a newer version" in told.shown
    assert second.ok("open('../data/processed/old.csv').read()").shown.count("out of date") == 1
    assert "'data/processed/fresh.csv' is missing" in second.run("open('../data/processed/fresh.csv')").shown
    assert "out of date" in kernels.start(share="project", notebook="01.ipynb").ok("pass").shown
    assert kernels.start(notebook="03.ipynb").ok("pass").shown == ""
    allow(second, told)
    assert second.value("[open(f'../data/processed/{name}.csv').read() for name in ('old', 'fresh')]") == [
        "new",
        "fresh",
    ]
    assert kernels.start(share="project", notebook="04.ipynb").ok("pass").shown == ""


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


def test_a_database_in_wal_mode_comes_out_as_one_sound_file(kernels, folder):
    kernel = kernels.start(writable=["*.db"])
    kernel.ok(
        "import sqlite3; db = sqlite3.connect('a.db'); db.execute('pragma journal_mode=wal'); db.execute('create table t(n)')"
    )
    for count, end in ((1, "db.commit()"), (2, "db.commit()"), (2, "pass"), (3, "db.commit(); db.close()")):
        result = kernel.ok(f"db.in_transaction or db.execute('insert into t values (zeroblob(9000))'); {end}")
        assert set(result.artifacts) <= {"a.db"} and sorted(os.listdir(folder)) == ["a.db"]
        copy = sqlite3.connect(f"file:{folder}/a.db?immutable=1", uri=True)
        assert copy.execute("select count(*) from t").fetchall() == [(count,)]
        assert copy.execute("pragma integrity_check").fetchall() == [("ok",)]
