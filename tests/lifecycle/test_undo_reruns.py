"""Undo to a cell that had no gap before it, which runs the quick cells since the last snapshot again."""

import random

import pytest

from cellwall import Sandbox, SandboxError
from support.kernels import wait_until
from support.reuse import NONCE


@pytest.fixture
def kernel(kernels):
    return kernels.start(steps=20)


def run_all(kernel, *cells):
    requests = [kernel.submit(cell) for cell in cells]
    return [kernel.finish(each) for each in requests]


def before(kernel, count):
    return next(each for each in kernel.control("steps") if each["before_cell"] == count)


@pytest.mark.gvisor_only
def test_any_cell_of_a_first_run_all_is_reached_with_its_variables_and_numbers(kernel):
    cells = [
        "data = [1]",
        *(f"data.append({n}); print({n}); {n}" for n in range(2, 8)),
        "data.clear()",
        "1",
        "2",
    ]
    run_all(kernel, *cells)
    assert {each["before_cell"] for each in kernel.control("steps")} >= set(range(1, 11))
    reached = before(kernel, 8)
    assert (reached["before_code"], reached["reruns"] > 0) == ("data.clear()", True)
    assert "no snapshot of its own" in kernel.run(f"%steps name {reached['id']} mine").traceback
    undone = kernel.ok("%undo 3")
    assert (
        "as they were just before cell [8] (`data.clear()`)" in undone.shown and "ran again" in undone.shown
    )
    assert [each for each in kernel.seen if each["msg_type"] in ("stream", "execute_result")] == []
    assert kernel.value("data, Out[7], In[1]") == ([1, 2, 3, 4, 5, 6, 7], 7, "data = [1]")
    assert kernel.value("%redo\ndata") == []
    assert kernel.value(f"%undo --to {before(kernel, 3)['id']}\ndata") == [1, 2]


def test_a_slow_cell_and_one_that_asked_a_person_are_never_run_again(kernel):
    requests = [
        kernel.submit(f"import time; time.sleep(1); slow = {NONCE}; slow"),
        kernel.submit("x = 1"),
        kernel.submit("name = input()", allow_stdin=True),
        kernel.submit("x = 2"),
        kernel.submit("x = 3"),
    ]
    kernel.client.get_stdin_msg(timeout=300)
    kernel.client.input("Ada")
    slow, *_ = (kernel.finish(each) for each in requests)
    slow = slow.value
    assert kernel.value("%undo\nx, slow, name") == (2, slow, "Ada")
    assert kernel.value(f"%undo --to {before(kernel, 3)['id']}\nx, slow, 'name' in dir()") == (1, slow, False)


@pytest.mark.gvisor_only
def test_a_host_function_is_never_called_again_even_by_a_cell_that_now_takes_another_turn(kernel, folder):
    calls = []

    def order():
        calls.append(1)

    Sandbox.connect(kernel.id).expose(order)
    run_all(
        kernel,
        "from cellwall_guest import host; host.order()",
        "import os\nif os.path.exists('flag.txt'): host.order()",
        "x = 1",
    )
    (folder / "flag.txt").write_text("")
    assert "the output of cell [2] (`import os`) came out differently" in kernel.ok("%undo").shown
    assert calls == [1]


@pytest.mark.gvisor_only
def test_output_that_comes_out_differently_is_named(kernel):
    run_all(kernel, "object()", f"print({NONCE})", "print(1, flush=True); print(2)", "x = 1")
    undone = kernel.control("undo")
    assert [each.partition(" (")[0] for each in undone["differed"]] == ["cell [2]"]


@pytest.mark.gvisor_only
def test_a_file_that_changed_after_a_silent_cell_read_it_is_named(kernels, folder):
    for name in ("data.csv", "same.csv", "helper.py"):
        (folder / name).write_text("rate = 1")
    kernel = kernels.start(steps=20, writable=["own.txt"])
    run_all(
        kernel,
        "open('own.txt', 'w').write('a')",
        "import helper; texts = [open(name).read() for name in ('data.csv', 'same.csv', 'own.txt')]",
        "del texts",
    )
    for name in ("data.csv", "helper.py"):
        # Another size, since Python keeps its bytecode for an edit of the same size in the same second.
        (folder / name).write_text("rate = 20")
    shown = kernel.ok("%undo").shown
    assert "may not be as it was" in shown
    assert f"and {folder}/helper.py, {folder}/data.csv had changed" in shown
    assert kernel.value("%redo\nhelper.rate") == 1


@pytest.mark.gvisor_only
def test_a_changed_module_is_named_though_the_first_run_read_only_its_bytecode(kernel, folder):
    (folder / "helper.py").write_text("rate = 1")
    kernel.ok("import py_compile, time; py_compile.compile('helper.py'); time.sleep(1)")
    run_all(kernel, "import helper", "x = 1")
    (folder / "helper.py").write_text("rate = 20")
    undone = kernel.control("undo")
    assert undone["changed_inputs"] == [f"{folder}/helper.py"] * undone["reran"]
    assert kernel.value("helper.rate") == (20 if undone["reran"] else 1)


@pytest.mark.gvisor_only
def test_unseeded_numbers_of_a_new_interpreter_come_out_the_same(kernels):
    kernel = kernels.start(steps=20, preload=["numpy.random"])
    draw = "import random, numpy; drawn = random.random(), float(numpy.random.rand()); drawn"
    first, _ = run_all(kernel, draw, "del drawn")
    assert kernel.value("%undo\ndrawn") == first.value and len(set(first.value)) == 2
    assert kernel.value(f"%undo 2\n{draw}") != first.value


@pytest.mark.parametrize("writable", [[], ["*.txt"]], ids=["pending", "granted"])
def test_file_changes_of_cells_that_run_again_happen_once(kernels, folder, writable):
    for name in ("log.txt", "edited.txt"):
        (folder / name).write_text("0")
    kernel = kernels.start(steps=20, writable=writable)
    append = (
        "for name in ('log.txt', 'edited.txt'):\n    with open(name, 'a') as file: file.write('{}')".format
    )
    read = "open('log.txt').read(), open('edited.txt').read()"
    run_all(kernel, "import os", append(1), append(2), append(3))
    if not writable:
        kernel.control("apply_changes", paths=["edited.txt"])
    (folder / "edited.txt").write_text("mine")
    assert "edited.txt" in kernel.ok("%undo").shown
    seen = kernel.ok(read)
    assert (seen.value, seen.artifacts) == (("012", "mine"), [])
    assert [(folder / name).read_text() for name in ("log.txt", "edited.txt")] == [
        "012" if writable else "0",
        "mine",
    ]
    assert kernel.value(f"%redo\n{read}") == ("0123", "mine")


def test_a_loss_in_a_first_run_all_stays_on_offer_however_many_cells_follow(kernels):
    kernel = kernels.start(steps=2, memory="512MiB")
    *_, lost = run_all(kernel, "x = 40", "x += 1", "hog = b'x' * (900 << 20)")
    assert (lost.code, kernel.state) == ("memory_limit", "stopped")
    for _ in range(3):
        kernel.ok("y = 1")
        wait_until(lambda: any(each["undo"] == 0 and each["size"] for each in kernel.control("steps")), 300)
    (offered,) = [each for each in kernel.control("steps") if each["before_loss"]]
    assert f"`%undo --to {offered['id']}`" in lost.traceback
    assert kernel.value(f"%undo --to {offered['id']}\nx") == 41
    assert not any(each["before_loss"] for each in kernel.control("steps"))


@pytest.mark.gvisor_only
def test_a_cell_that_crashes_when_run_again_fails_the_undo_and_leaves_the_way_back(kernel, folder):
    run_all(kernel, "import ctypes, os\nif os.path.exists('flag.txt'): ctypes.string_at(0)", "x = 1")
    (folder / "flag.txt").write_text("")
    failed = kernel.run("%undo")
    assert failed.error["state_lost"] and "`%redo` returns to before the undo" in failed.traceback
    assert kernel.value("%redo\nx") == 1


def test_a_widget_lives_on_with_the_value_that_it_had(kernel):
    made, *_ = run_all(
        kernel, "import ipywidgets; w = ipywidgets.IntSlider(); w.model_id", "w.value = 1", "w.value = 2"
    )
    undone = kernel.ok("%undo")
    assert kernel.value("w.model_id, w.value") == (made.value, 1)
    assert undone.of("comm_close") == []


def test_a_new_fork_has_nothing_to_undo(backend):
    with Sandbox.create(steps=5, preload=[], **backend) as sandbox:
        sandbox.run_code("x = 1")
        with sandbox.fork()[0] as fork:
            with pytest.raises(SandboxError, match="nothing to undo"):
                fork.undo()
            assert fork.run_code("x").text == "1"


SET_UP = """
import os, pathlib, random, shutil, sqlite3
log, db, seen = open("log.txt", "a"), sqlite3.connect("t.db"), []
db.execute("create table t (a)"); db.commit()
def look():
    files = {str(each): each.read_text() for each in sorted(pathlib.Path().rglob("*.txt"))}
    return seen[:], files, db.execute("select * from t").fetchall()
"""
MOVES = [
    "seen.append(random.random())",
    "log.write(str(len(seen))); log.flush()",
    "db.execute('insert into t values (?)', [random.random()]); db.commit()",
    "with open('a.txt', 'a') as file: file.write(str(random.random()))",
    "os.path.exists('a.txt') and os.makedirs('d', exist_ok=True) or None",
    "os.path.exists('a.txt') and os.path.isdir('d') and os.replace('a.txt', 'd/b.txt')",
    "shutil.rmtree('d', ignore_errors=True)",
]


@pytest.mark.thorough
@pytest.mark.parametrize("writable", [[], ["**"]], ids=["pending", "granted"])
def test_random_runs_of_cells_are_undone_to_what_each_cell_saw(kernels, folder, request, writable):
    dice, kernel = random.Random(request.config.option.seed), kernels.start(steps=50, writable=writable)
    cells, past = [SET_UP], []
    for _ in range(request.config.option.rounds or 12):
        cells += dice.choices(MOVES, k=dice.randint(3, 8))
        past += [each.value for each in run_all(kernel, *(f"{cell}\nlook()" for cell in cells))]
        cells, count = [], dice.randint(1, min(6, len(past) - 1))
        undone = kernel.control("undo", n=count)
        assert undone["differed"] == undone["changed_inputs"] == []
        if dice.random() < 0.3:
            kernel.control("redo")
        else:
            del past[-count:]
        past.append(kernel.value("look()"))
        assert past[-1] == past[-2]
        if writable:
            on_disk = {str(each.relative_to(folder)): each.read_text() for each in folder.rglob("*.txt")}
            assert on_disk == past[-1][1]
