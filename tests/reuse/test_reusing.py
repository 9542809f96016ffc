"""A new kernel answers the unchanged first cells from the record, and goes on from their state."""

import pytest

from cellwall.model.messages import REUSE_REQUEST
from support.kernels import cellwall
from support.projects import files_in, write
from support.reuse import NONCE, run_cells


def test_unchanged_cells_are_answered_with_their_output_and_state(run):
    cells = ["import json; data = [1]", f"token = {NONCE}; print(token); token", "data.append(2)"]
    first = run(*cells, "data, token")
    assert (first.count, first.reason) == (0, "no earlier run got this far")
    second = run(*cells, "data, token, Out[2], In[3]")
    assert (second.count, second.reason) == (3, "its code has changed")
    assert second.shown[:3] == first.shown[:3]
    token = first.value[1]
    assert second.value == ([1, 2], token, token, "data.append(2)")
    assert [each.content["execution_count"] for each in second.results] == [1, 2, 3, 4]
    assert second.results[1].own["recorded"].keys() == {"ran", "seconds"}
    assert run(*cells, "data, token").count == 4


def test_it_is_off_by_default_and_keeps_nothing_then(run, own_home):
    first, second = run(NONCE, reuse=False), run(NONCE)
    assert second.count == 0 and first.results[0].shown == ""
    assert run(NONCE, reuse=False).value != second.value == run(NONCE).value
    assert len(list(own_home.records.glob("*/*"))) == 1


def test_jupyterlab_reuses_only_when_its_command_asks_whatever_the_setting(run):
    def from_lab(*, asks):
        kernel = run.start()
        if asks:
            kernel.ask("comm_info_request", {"target_name": REUSE_REQUEST})
        metadata = {"cellId": "a", "deletedCells": []}
        value = kernel.finish(
            kernel.send("execute_request", {"code": NONCE, "silent": False}, metadata=metadata)
        ).value
        kernel.shut_down()
        return value

    assert from_lab(asks=False) != from_lab(asks=False) == from_lab(asks=True)


def test_a_failed_run_resumes_at_its_failure(run, folder):
    cells = [
        *(f"x{n} = {n}" for n in range(37)),
        f"token = {NONCE}; token",
        "y = x36",
        "open('late.txt').read(), y",
    ]
    assert run(*cells).shown[-1][2] == "FileNotFoundError"
    write(folder, {"late.txt": "here"})
    again = run(*cells, "token")
    assert (again.count, again.results[39].value) == (39, ("here", 36))
    assert again.value == again.results[37].value and "failed" in again.reason


@pytest.mark.parametrize("writable", [[], ["**"]])
def test_files_written_whole_are_outputs_and_come_back(run, folder, writable):
    write(folder, {"old.txt": "old", "in.txt": "in"})
    cells = [
        "import os, pathlib, shutil, tempfile, PIL.Image",
        f"os.makedirs('out/deep', exist_ok=True); open('out/deep/a.txt', 'w').write(token := {NONCE}); token",
        "pathlib.Path('b/c').mkdir(parents=True, exist_ok=True); pathlib.Path('old.txt').write_text('new')\n"
        "shutil.copy('in.txt', 'b/copy.txt'); PIL.Image.new('L', (1, 1)).save('b/dot.pgm')\n"
        "fd, draft = tempfile.mkstemp(dir='.'); os.write(fd, b'whole'); os.close(fd); os.replace(draft, 'atomic.txt')",
    ]
    look = "[open(each).read() for each in ('out/deep/a.txt', 'old.txt', 'b/copy.txt', 'atomic.txt')]"
    first = run(*cells, look, writable=writable)
    second = run(*cells, f"{look} ", writable=writable)
    assert (second.count, second.value) == (3, first.value)
    assert second.results[1].artifacts == first.results[1].artifacts
    if writable:
        before = files_in(folder)
        (folder / "out/deep/a.txt").write_text("edited in place")
        (folder / "atomic.txt").unlink()
        assert run(*cells, writable=writable).count == 3
        assert files_in(folder) == before


def test_a_database_that_the_run_makes_anew_is_reused_across_its_cells(run):
    cells = [
        "import sqlite3; open('work.db', 'w').close(); db = sqlite3.connect('work.db')",
        f"db.execute('pragma journal_mode=wal'); db.execute('create table t(x)'); token = {NONCE}",
        "db.execute('insert into t values (?)', [token]); db.commit()",
    ]
    ending = "db.execute('insert into t values (1)'); db.commit()\nrows = db.execute('select * from t').fetchall()\n"
    runs = [run(*cells, f"{ending}db.close(); rows, {number}", writable=["**"]) for number in range(2)]
    assert runs[1].count == 3 and runs[1].value[0] == runs[0].value[0] and len(runs[0].value[0]) == 2


def test_threads_open_files_and_widgets_are_live_afterwards(run, folder):
    cells = [
        "import ipywidgets, queue, sqlite3, threading\nasked, told = queue.Queue(), queue.Queue()\n"
        "threading.Thread(target=lambda: [told.put(2 * n) for n in iter(asked.get, None)], daemon=True).start()",
        "log = open('log.txt', 'w'); log.write('first '); log.flush(); log.write('buffered ')",
        "source = open('in.txt', buffering=1); source.read(2)",
        "slider = ipywidgets.IntSlider(3); moves = []; slider.observe(lambda c: moves.append(c.new), 'value'); slider",
    ]
    write(folder, {"in.txt": "abcd"})
    run(*cells, writable=["*.txt"])
    kernel = run.start(writable=["*.txt"])
    reused = run_cells(kernel, cells)
    assert reused.count == 4
    model = reused.results[3].of("execute_result")[0]["data"]["application/vnd.jupyter.widget-view+json"][
        "model_id"
    ]
    assert model in [each["comm_id"] for each in reused.results[3].of("comm_open")]
    assert model in kernel.ask("comm_info_request")["comms"]
    update = {"method": "update", "state": {"value": 7}, "buffer_paths": []}
    kernel.finish(kernel.send("comm_msg", {"comm_id": model, "data": update}), replied=False)
    last = kernel.ok(
        "asked.put(21); log.write('last'); log.close(); told.get(timeout=30), moves, source.read()"
    )
    assert last.value == (42, [7], "cd") and (folder / "log.txt").read_text() == "first buffered last"
    kernel.shut_down()
    assert run(*cells[:2], writable=["*.txt"]).count == 2
    assert (folder / "log.txt").read_text() == "first buffered "


def test_reused_cells_can_be_undone_saved_and_put_to_sleep(run, folder):
    cells = [
        "data = [1]; data",
        "data.append(2)",
        "open('a.txt', 'w').write('a'); data.append(3)",
        "data.append(4)",
    ]
    run(*cells, steps=20, notebook=None)
    cellwall("changes", "discard", "a.txt", cwd=folder)
    kernel = run.start(steps=20, notebook=None)
    assert run_cells(kernel, cells).count == 4
    look = "data, __import__('os').path.exists('a.txt')"
    kernel.control("hibernate")
    assert kernel.value(look) == ([1, 2, 3, 4], True)
    step = next(each for each in kernel.control("steps") if each["before_cell"] == 4)
    kernel.ok(f"%steps name {step['id']} three")
    assert kernel.value(f"%undo 3\n{look}") == ([1, 2], False)
    assert kernel.value(f"%restore three\n{look}") == ([1, 2, 3], True)
    kernel.shut_down()
    assert run(*cells, steps=20, notebook=None).count == 4


def test_a_quick_cell_that_comes_out_differently_when_run_again_stops_the_run(run):
    # Silent in the recorded run. The supervisor gives a rerun no way to ask for input.
    cells = ["import os; x = 1\nif not get_ipython().kernel._allow_stdin: print('again')", "x"]
    for cell_count in (1, 2):
        kernel = run.start()
        results = [kernel.run(cell, allow_stdin=True) for cell in cells[:cell_count]]
        kernel.shut_down()
    stopped = results[-1]
    assert stopped.error["state_lost"] and "showed something else" in stopped.error["message"]
    assert not run.start().ok(cells[0], allow_stdin=True).own["reused"]
