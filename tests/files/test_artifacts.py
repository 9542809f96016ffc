import hashlib
import json
import os

import openpyxl
import pytest

from cellwall.reports.cards import ARTIFACTS_MIME
from cellwall.workspace.outbound.collecting import MOST_LISTED
from support.kernels import cellwall, cellwall_json
from support.projects import pending, put


def exported(folder):
    root = folder / "sandbox-outputs" / "analysis"
    return {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*") if path.is_file()}


def test_a_file_put_beside_a_running_notebook_comes_back_as_a_workbook(kernel, folder):
    (folder / "in.csv").write_text("a\n1\n")
    kernel.ok("import pandas as pd; pd.read_csv('in.csv').to_excel('out.xlsx', index=False)")
    kernel.shut_down()
    path = folder / "sandbox-outputs/analysis/out.xlsx"
    assert list(openpyxl.load_workbook(path).active.values) == [("a",), (1,)]
    assert path.stat().st_uid == os.geteuid()


@pytest.mark.microvm
def test_new_and_changed_files_are_listed_whoever_wrote_them(kernel, folder):
    (folder / "module.py").write_text("")
    result = kernel.ok("""
import module, os, sqlite3
open("résumé 1.csv", "w").write("a,b"); os.system("mkdir deep; echo hi > deep/shell.txt")
sqlite3.connect("c.db").execute("create table t(n)"); open("/tmp/scratch.csv", "w").close()
""")
    assert result.artifacts == ["c.db", "résumé 1.csv", "deep/shell.txt"]
    digest = hashlib.sha256(b"a,b").hexdigest()
    assert result.own["artifacts"][1] == {
        "path": "résumé 1.csv",
        "size": 3,
        "sha256": digest,
        "mime": "text/csv",
    }
    card = result.of("display_data")[0]["data"]
    assert card[ARTIFACTS_MIME]["artifacts"] == result.own["artifacts"]
    assert all("résumé 1.csv" in card[kind] for kind in ("text/plain", "text/html"))
    assert kernel.ok("open('résumé 1.csv', 'w').write('a,b')").artifacts == ["résumé 1.csv"]
    assert kernel.ok("open('résumé 1.csv', 'a').close()").artifacts == []
    assert kernel.run("open('résumé 1.csv', 'w').write('a,c'); 1 / 0").artifacts == ["résumé 1.csv"]
    versions = [
        each
        for each in cellwall_json("artifacts", "--notebook", folder / "analysis.ipynb")
        if each["size"] == 3
    ]
    assert [(each["path"], each["cell"]) for each in versions] == [
        ("résumé 1.csv", 1),
        ("deep/shell.txt", 1),
        ("résumé 1.csv", 4),
    ]


def test_a_write_through_a_memory_map_is_noticed(kernel):
    kernel.ok("import numpy as np; array = np.memmap('array.bin', mode='w+', shape=10); array[0] = 1")
    assert kernel.ok("array[0] = 2; array.flush()").artifacts == ["array.bin"]
    assert kernel.ok("del array").artifacts == []
    assert kernel.ok("np.memmap('array.bin', mode='r+')[0] = 3").artifacts == ["array.bin"]


def test_files_written_between_cells_are_collected_before_sleep_and_shutdown(kernel, folder):
    kernel.ok(
        "import os, threading, time\nthreading.Timer(0.3, os.system, ['echo 1 > late.txt; echo done']).start()"
    )
    kernel.published(lambda m: "done" in m["content"].get("text", ""))
    kernel.control("hibernate")
    assert exported(folder) == {"late.txt": b"1\n"}
    assert kernel.ok("import atexit; atexit.register(os.system, 'echo 2 > exit.txt')").artifacts == [
        "late.txt"
    ]
    kernel.shut_down()
    assert exported(folder)["exit.txt"] == b"2\n"


def test_only_passive_data_is_exported_and_the_rest_needs_a_person(own_home, kernel, folder, tmp_path):
    active = [
        "run.py",
        "a.ipynb",
        ".bashrc",
        ".git/config.txt",
        "m.pkl",
        "p.html",
        "R.md",
        "i.svg",
        "package.json",
    ]
    active += ["requirements.txt", "<img src=x>.csv", "-rf.txt"]
    result = kernel.ok(
        f"import os; os.mkdir('.git')\nfor name in {[*active, 'data.csv']}: open(name, 'w').write(name)"
    )
    assert sorted(result.artifacts) == sorted([*active, "data.csv"])
    assert list(exported(folder)) == ["data.csv"]
    assert "<img" not in result.of("display_data")[-1]["data"]["text/html"]
    assert "cellwall artifacts save" in kernel.run("%artifacts save run.py").traceback
    (folder / "sandbox-outputs/analysis/data.csv").unlink()
    kernel.ok("%artifacts save data.csv")
    assert list(exported(folder)) == ["data.csv"]
    assert "run.py" in kernel.ok("%artifacts").shown and "All 13" in kernel.ok("%artifacts verify").shown

    assert "read it before you run" in cellwall("artifacts", "save", "run.py", cwd=tmp_path).stderr
    assert (tmp_path / "run.py").read_text() == "run.py"
    assert "--force" in cellwall("artifacts", "save", "m.pkl", "run.py", cwd=tmp_path, check=False).stderr
    (own_home.artifacts / "objects" / hashlib.sha256(b"m.pkl").hexdigest()).write_text("other")
    for command in (["save", "m.pkl"], ["verify"]):
        done = cellwall("artifacts", *command, cwd=tmp_path, check=False)
        assert done.returncode == 1 and "damaged" in done.stderr
    assert not (tmp_path / "m.pkl").exists()
    assert kernel.run("%artifacts verify").status == "error"


def test_an_export_replaces_only_an_earlier_export_and_follows_no_link(kernels, folder, tmp_path):
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (elsewhere / "target.txt").write_text("canary")
    (outputs := folder / "sandbox-outputs/analysis").mkdir(parents=True)
    (outputs / "made.txt").write_text("mine")
    (outputs / "link.txt").symlink_to(elsewhere / "target.txt")
    (outputs / "through").symlink_to(elsewhere)
    names = ["made.txt", "link.txt", "through/new.txt", "edited.txt", "plain.txt"]
    code = f"import os; os.makedirs('through', exist_ok=True)\nfor name in {names}: open(name, 'w').write"
    kernels.start().ok(code + "('one')")
    (outputs / "edited.txt").write_text("mine")
    result = kernels.start().ok(code + "('two')")
    assert [(outputs / name).read_text() for name in ("made.txt", "edited.txt", "plain.txt")] == [
        "mine",
        "mine",
        "two",
    ]
    assert {path.name: path.read_text() for path in elsewhere.iterdir()} == {"target.txt": "canary"}
    assert "Not exported: 'edited.txt', 'made.txt' (a file of yours has that name)" in result.shown
    assert not list(outputs.glob(".*"))


def test_in_place_files_behave_as_ordinary_ones_but_never_replace_an_input(kernels, folder):
    (folder / "in.csv").write_text("mine")
    kernel = kernels.start(outputs="in_place")
    kernel.ok("import os\nfor name in ('in.csv', 'out.csv', 'old.csv'): open(name, 'w').write('guest')")
    assert [(folder / name).read_text() for name in ("in.csv", "out.csv")] == ["mine", "guest"]
    (folder / "out.csv").write_text("edited")
    (folder / "old.csv").unlink()
    result = kernel.ok("open('out.csv').read(), sorted(os.listdir())")
    assert (result.value, result.shown) == (("edited", ["in.csv", "out.csv"]), "")


def test_secrets_and_formulas_are_marked_and_their_bytes_kept(kernel, folder):
    files = {"keys.txt": "AKIA" + "A" * 16, "sheet.csv": 'a,"=HYPERLINK(1)"', "plain.csv": "-1,+2.5e3,a@b"}
    files |= {"phones.csv": 'a,+1 (555) 010-2030\nb,"+49 (0)30 1234"', "call.csv": "+1+cmd|' /C a'!A0"}
    result = kernel.ok(f"""
import openpyxl
for name, text in {files}.items(): open(name, "w").write(text)
book = openpyxl.Workbook(); book.save("plain.xlsx"); book.active["A1"] = "=1+1"; book.save("sum.xlsx"); book.save("m.xlsm")
""")
    marks = {each["path"]: each["marks"] for each in result.own["artifacts"] if "marks" in each}
    assert marks == {
        "keys.txt": ["secret"],
        "sheet.csv": ["formulas"],
        "call.csv": ["formulas"],
        "sum.xlsx": ["formulas"],
        "m.xlsm": ["formulas", "macros"],
    }
    assert all(exported(folder)[name] == text.encode() for name, text in files.items())
    assert "may hold a secret" in result.shown


@pytest.mark.parametrize("loss", ["restart", "crash", "timeout", "memory"])
@pytest.mark.thorough
def test_files_outlive_the_interpreter_and_the_kernel(kernels, folder, loss):
    (folder / "removed.txt").write_text("host")
    kernel = kernels.start(memory="400MiB", outputs="none")
    kernel.ok("""
import os
os.makedirs("a/empty"); open("a/data.bin", "wb").write(b"x" * 3_000_000); os.remove("removed.txt")
open("run.sh", "w").write("echo ran"); os.chmod("run.sh", 0o755); open("brief", "w").close()
""")
    kernel.ok("os.remove('brief')")
    if loss == "restart":
        kernel.restart()
    elif loss == "timeout":
        code = "import signal; signal.signal(2, signal.SIG_IGN)\nwhile True: pass"
        assert kernel.control("execute", code=code, timeout=0.5)["cellwall"]["error"]["state_lost"]
    else:
        assert kernel.run("os._exit(1)" if loss == "crash" else "b'x' * (1 << 30); 0").error["state_lost"]
    result = kernel.ok(
        "import os; sorted(os.listdir() + os.listdir('a')), os.path.getsize('a/data.bin'), os.system('./run.sh')"
    )
    assert (result.value, result.artifacts) == ((["a", "data.bin", "empty", "run.sh"], 3_000_000, 0), [])
    kernel.shut_down()
    assert kernels.start().value("import os; sorted(os.listdir())") == ["a", "run.sh"]


def test_odd_files_stay_pending_with_a_note_and_the_others_arrive(kernels, folder):
    kernel = kernels.start(artifact_limit="1MiB")
    result = kernel.ok("""
import os
os.symlink("/etc/passwd", "link.txt"); os.symlink("/etc", "folder"); os.mkfifo("fifo.txt")
for name in ("line\\nbreak.txt", b"\\xff.txt", "good.txt"): open(name, "w").write("x")
open("huge.txt", "w").truncate(1 << 30)
for n in range(5): open(f"part{n}.bin", "w").write(str(n) * 1_000_000)
os.makedirs("d/" * 60)
""")
    assert result.artifacts == ["good.txt", "part0.bin", "part1.bin", "part2.bin", "part3.bin"]
    for why in ("line break", "not UTF-8", "artifact_limit of 1 MiB", "four times"):
        assert why in result.shown
    assert list(exported(folder)) == ["good.txt"]
    assert {"link.txt", "line\nbreak.txt", "\udcff.txt", "huge.txt", "part4.bin"} <= pending(folder).keys()
    assert kernel.ok("pass").shown == ""
    cellwall("changes", "discard", cwd=folder)


def test_the_outputs_folder_mirrors_what_is_there_now_and_is_not_listed(kernel, folder):
    parts = (
        "import os, shutil; shutil.rmtree('out', ignore_errors=True); os.makedirs('out/deep')\nfor name in "
    )
    kernel.ok(parts + "('a', 'b', 'deep/c', 'mine'): open(f'out/{name}.csv', 'w').write('1')")
    (folder / "sandbox-outputs/analysis/out/mine.csv").write_text("edited")
    kernel.ok(parts + "('a',): open(f'out/{name}.csv', 'w').write('2')")
    assert exported(folder) == {"out/a.csv": b"2", "out/mine.csv": b"edited"}
    assert kernel.value("import glob; glob.glob('**/*.csv', recursive=True)") == ["out/a.csv"]
    assert kernel.value("open('sandbox-outputs/analysis/out/a.csv').read()") == "2"


@pytest.mark.microvm
def test_a_result_in_the_home_folder_is_kept_and_a_librarys_cache_is_not(kernel, folder):
    result = kernel.ok("""
import pathlib
for name in ("results/r.csv", ".cache/hub/a.csv", "nltk_data/b.csv"):
    (path := pathlib.Path.home() / name).parent.mkdir(parents=True); path.write_text("1")
""")
    assert result.artifacts == ["sandbox-home/results/r.csv"] and "'~/results/r.csv'" in result.shown
    assert kernel.ok("pass").shown == ""
    assert kernel.ok("(pathlib.Path.home() / 'results/r.csv').write_text('22')").artifacts == result.artifacts
    kernel.shut_down()
    assert exported(folder) == {"sandbox-home/results/r.csv": b"22"}


def test_saving_over_a_file_keeps_it_and_settles_what_is_pending_there(own_home, kernel, folder, tmp_path):
    first = kernel.ok(put("model.pkl", "1")).own["artifacts"][0]["sha256"]
    cellwall("artifacts", "save", first, "--in-place")
    assert [kernel.ok(put("model.pkl", text)).code for text in "23"] == [None, None]
    assert kernel.value("open('model.pkl').read()") == "3"
    cellwall("artifacts", "save", first, "--in-place", "--force")
    assert kernel.value("open('model.pkl').read()") == (folder / "model.pkl").read_text() == "1"

    (mine := tmp_path / "mine.pkl").write_text("mine")
    cellwall("artifacts", "save", first, mine, "--force")
    cellwall("artifacts", "save", hashlib.sha256(b"mine").hexdigest(), tmp_path / "back.pkl")
    assert (mine.read_text(), (tmp_path / "back.pkl").read_text()) == ("1", "mine")


@pytest.mark.thorough
def test_a_hundred_thousand_tiny_files_are_all_kept_and_the_reply_stays_small(kernels, folder, backend):
    count = 3000 if backend.get("accel") == "tcg" else 100_000
    kernel = kernels.start(files=200_000, outputs="none")
    result = kernel.ok(
        f"import os; os.mkdir('many')\nfor n in range({count}): os.mknod(f'many/{{n}}')\nos.mknod('good.txt')"
    )
    assert len(result.artifacts) == MOST_LISTED and "good.txt" in result.artifacts
    assert f"{count + 1 - MOST_LISTED:,} more" in result.shown
    assert len(json.dumps(result.of("display_data"))) < 20_000
    assert len(pending(folder)) == count + 1
    cellwall("changes", "discard", cwd=folder)
