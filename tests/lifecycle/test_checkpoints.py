import json

import pytest

from cellwall.store.checkpoints.checkpoints import Checkpoints
from support.kernels import cellwall, cellwall_json

EVERYTHING = """
import itertools, queue, sqlite3, subprocess, threading
numbers = (n * n for n in itertools.count()); next(numbers); next(numbers)
lock = threading.Lock(); lock.acquire()
asks, answers = queue.Queue(), queue.Queue()
threading.Thread(target=lambda: [answers.put(each * 2) for each in iter(asks.get, None)], daemon=True).start()
child = subprocess.Popen(["cat"], stdin=-1, stdout=-1, bufsize=0)
log = open("log.txt", "w"); log.write("before "); log.flush()
source = open("input.txt", "rb", buffering=0); source.read(2)
database = sqlite3.connect("data.db"); database.execute("create table t(n)"); database.execute("insert into t values (1)")
"""
USE_EVERYTHING = """
asks.put(21); child.stdin.write(b"x"); log.write("after"); log.flush(); database.execute("insert into t values (2)")
(next(numbers), lock.locked(), answers.get(), child.stdout.read(1), open("log.txt").read(), source.read(),
 database.execute("select count(*) from t").fetchone()[0])
"""
AS_SAVED = (4, True, 42, b"x", "before after", b"cdef", 2)


def folder_of(kernel, name):
    store = Checkpoints(kernel.home)
    return store.folder(store.find(str(kernel.folder / "analysis.ipynb"), name))


@pytest.mark.microvm
def test_a_checkpoint_holds_everything_and_the_kernel_goes_on(kernel, folder):
    (folder / "input.txt").write_text("abcdef")
    kernel.ok(EVERYTHING + "%checkpoint all")
    assert kernel.value(USE_EVERYTHING) == AS_SAVED
    kernel.ok("child.kill(); open('later.txt', 'w').close(); later = 1")
    assert kernel.value("%restore all\n" + USE_EVERYTHING) == AS_SAVED
    assert kernel.value("import os; 'later' in dir(), os.path.exists('later.txt')") == (False, False)


def test_a_checkpoint_outlives_its_kernel_and_a_deleted_input(kernels, folder):
    (folder / "input.txt").write_text("abcdef")
    first = kernels.start()
    first.ok(EVERYTHING + "%checkpoint all")
    first.shut_down()
    (folder / "input.txt").unlink()
    second = kernels.start()
    assert second.value("%restore all\n" + USE_EVERYTHING) == AS_SAVED
    assert second.value("import os; os.path.exists('input.txt')") is False
    second.ok("%checkpoint again\n%restore again")


def test_a_restore_can_be_undone_and_the_undo_undone(kernel):
    kernel.ok("x = 'old'\n%checkpoint a")
    kernel.ok("x = 'new'")
    assert [kernel.value(f"%restore {name}\nx") for name in ("a", "before-restore", "before-restore")] == [
        "old",
        "new",
        "old",
    ]
    kernel.ok("x = 'asleep'\n%hibernate")
    assert [kernel.value(f"%restore {name}\nx") for name in ("a", "before-restore")] == ["old", "asleep"]


def test_a_restore_never_rolls_back_a_host_file(kernel, folder):
    (folder / "notes.txt").write_text("one")
    kernel.ok("open('out.txt', 'w').write('one')\n%checkpoint a")
    (folder / "notes.txt").write_text("two")
    kernel.ok("open('out.txt', 'w').write('two')")
    assert kernel.value("%restore a\nopen('notes.txt').read(), open('out.txt').read()") == ("two", "one")
    assert (folder / "sandbox-outputs/analysis/out.txt").read_text() == "two"


def test_a_restore_closes_newer_widgets_and_rewinds_older_ones(kernel):
    old, shut = kernel.value(
        "import ipywidgets as w; a, b = w.IntText(1), w.IntText(5); a.model_id, b.model_id\n%checkpoint a"
    )
    new = kernel.value("a.value = 2; b.close(); c = w.IntText(); c.model_id")
    closed = [each["comm_id"] for each in kernel.ok("%restore a").of("comm_close")]
    assert new in closed and old not in closed
    for kind, model, value in (("comm_msg", old, 1), ("comm_open", shut, 5)):
        message = kernel.published(
            lambda m, key=(kind, model): (m["msg_type"], m["content"].get("comm_id")) == key
        )
        assert message["content"]["data"]["state"]["value"] == value


def test_prompt_numbers_go_on_through_magics_and_restores(kernel):
    cells = ["1", "%checkpoint a", "2", "%restore a", "In[5]"]
    results = [kernel.ok(code) for code in cells]
    assert [each.content["execution_count"] for each in results] == [1, 2, 3, 4, 5]
    assert results[-1].value == "In[5]"


def test_magics_wait_their_turn_and_honour_stop_on_error(kernel):
    cells = [
        "import time; time.sleep(0.5); x = 1",
        "%checkpoint a",
        "x = 2",
        "%restore nothing",
        "%checkpoint b",
        "x = 3",
    ]
    results = [kernel.finish(request) for request in [kernel.submit(code) for code in cells]]
    assert [each.status for each in results] == ["ok", "ok", "ok", "error", "aborted", "aborted"]
    assert results[3].code == "checkpoint_not_found"
    assert "The newest are: a." in results[3].traceback
    assert kernel.run("1 / 0\n%checkpoint c").status == "error"
    assert kernel.value("%restore a\nx") == 1
    assert [line.split()[0] for line in kernel.ok("%checkpoints").shown.splitlines()[2:]] == [
        "a",
        "before-restore",
    ]


def test_names_are_checked_and_shown_as_text(kernel):
    for name in ("../x", "a/b", ".hidden", "x" * 101, "before-restore", "a\x1b[31m"):
        assert kernel.run(f"%checkpoint {name}").code == "invalid_argument"
    for number, name in enumerate(("Before cleaning", "données", "<img src=x>")):
        kernel.ok(f"x = {number}\n%checkpoint {name}")
    assert kernel.value("%restore 'Before cleaning'\nx") == 0
    assert kernel.value("%restore donne\u0301es\nx") == 1
    html = kernel.ok("%checkpoints").of("display_data")[0]["data"]["text/html"]
    assert "&lt;img src=x&gt;" in html and "<img" not in html

    def complete(code):
        return kernel.ask("complete_request", {"code": code, "cursor_pos": len(code)})["matches"]

    assert complete("%restore Be") == ["Before cleaning"]
    assert {"%checkpoint", "%checkpoints"} <= set(complete("%checkp"))
    assert "before-restore" in kernel.ok("%restore?").content["payload"][0]["data"]["text/plain"]
    assert "first or last lines" in kernel.run("1\n%checkpoint x\n2").stderr
    assert "Memory" in kernel.ok("%sandbox").shown


def test_a_cell_cannot_reach_another_notebooks_checkpoints(kernels):
    saved = kernels.start(notebook="theirs.ipynb").control("checkpoint", name="secret")
    mine = kernels.start()
    assert {mine.run(f"%restore {saved[key]}").code for key in ("name", "id")} == {"checkpoint_not_found"}
    assert mine.control("restore", checkpoint=saved["id"])["checkpoint"] == saved


def test_a_restore_cannot_raise_a_limit(kernels):
    kernels.start(disk="2GiB").ok("x = 1\n%checkpoint roomy")
    result = kernels.start().run("%restore roomy")
    assert result.code == "checkpoint_incompatible" and "`disk` is at least 2 GiB" in result.traceback
    assert kernels.start(disk="3GiB").value("%restore roomy\nx") == 1


def flip_a_bit(path):
    with open(path, "r+b") as file:
        file.seek(path.stat().st_size // 2)
        byte = file.read(1)[0]
        file.seek(-1, 1)
        file.write(bytes([byte ^ 1]))


def from_the_future(folder):
    path = folder.path / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))


@pytest.mark.parametrize(
    ("spoil", "code"),
    [
        (
            lambda folder: flip_a_bit(
                next(folder.path.parents[2].glob(f"pages/{folder.path.parent.name}/*.pack"))
            ),
            "checkpoint_corrupt",
        ),
        (lambda folder: flip_a_bit(folder.snapshot / "pages.img.recipe"), "checkpoint_corrupt"),
        (lambda folder: min(folder.snapshot.iterdir()).unlink(), "checkpoint_corrupt"),
        (lambda folder: flip_a_bit(folder.path / "manifest.json"), "checkpoint_corrupt"),
        pytest.param(
            lambda folder: (folder.files / "nodes.json").unlink(),
            "checkpoint_incompatible",
            marks=pytest.mark.gvisor_only,
        ),
        (from_the_future, "checkpoint_incompatible"),
    ],
    ids=["pages", "recipe", "missing", "manifest", "runsc refuses", "later release"],
)
def test_a_spoilt_checkpoint_is_refused_and_the_kernel_is_untouched(own_home, kernel, folder, spoil, code):
    (folder / "input.txt").write_text("x")
    kernel.ok("x = 1; held = open('input.txt')\n%checkpoint a")
    kernel.ok("x = 2")
    (folder / "input.txt").unlink()
    spoil(folder_of(kernel, "a"))
    result = kernel.run("%restore a")
    assert (result.code, result.error["state_lost"]) == (code, False)
    assert kernel.value("x") == 2
    assert "before-restore" not in kernel.ok("%checkpoints").shown


def test_the_command_line_lists_and_deletes(own_home, kernel, folder, backend):
    kernel.ok("x = 1\n%checkpoint données")
    (listed,) = cellwall_json("ls")
    assert (listed["id"], listed["state"], listed["backend"]) == (
        kernel.id,
        "idle",
        backend.get("backend", "gvisor"),
    )
    (saved,) = cellwall_json("checkpoints", "--notebook", "analysis.ipynb", cwd=folder)
    assert (saved["name"], saved["after_code"]) == ("données", "x = 1")
    private = [path for path in folder_of(kernel, "données").path.rglob("*") if "inputs" not in path.parts]
    assert {
        path.stat().st_mode & 0o077
        for path in [own_home.path, own_home.checkpoints, *private, *own_home.pages.rglob("*")]
    } == {0}
    assert "données" in cellwall("checkpoints").stdout
    cellwall("checkpoints", "delete", saved["id"])
    assert "checkpoint_not_found" in cellwall("checkpoints", "delete", saved["id"], check=False).stderr
