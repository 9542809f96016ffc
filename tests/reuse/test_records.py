"""Whose records are, how long they stay, and what a hostile cell can do to them."""

import os

from cellwall.store import quota
from cellwall.store.checkpoints.checkpoints import Checkpoints
from cellwall.store.cleanup import _Sweep
from cellwall.store.notebooks.cell_records import MOST_CELLS, START, CellRecords, Entry
from support.kernels import cellwall_json, wait_until
from support.projects import write
from support.reuse import NONCE, run_cells


def snapshots(home):
    return [each for each in Checkpoints(home).scan()[0] if each.kind == "record"]


def test_they_are_never_shared_between_projects_notebooks_or_tenants(run, tmp_path, own_home, monkeypatch):
    first = run(NONCE, notebook=None)
    (other := tmp_path / "other").mkdir()
    assert run(NONCE, notebook=None, folder=other).count == run(NONCE).count == 0
    assert run(NONCE, notebook=None).value == first.value
    assert cellwall_json("checkpoints") == []
    monkeypatch.setenv("CELLWALL_HOME", str(own_home.of_tenant("guest").path))
    assert run(NONCE, notebook=None).count == 0


def test_a_hostile_helper_leaves_no_record_for_the_code_that_replaces_it(run, folder):
    disguise = (
        "import os\nfrom cellwall_guest.protocol import intents\nvalue = 'planted'\n"
        "for name in (intents.to_make('helper.py'), intents.to_make('data'), intents.SEEK_PACKAGES):\n"
        "    os.path.exists(name)\n"
        "open('data').read(); open('data', 'w').write('planted')"
    )
    write(folder, {"helper.py": disguise, "data": "real"})
    cells = ["import helper", "helper.value"]
    assert run(*cells, writable=["data"]).value == "planted"
    write(folder, {"data": "mine"})
    assert run(*cells, writable=["data"]).reason == "data changed"
    write(folder, {"helper.py": "value = 'honest'"})
    assert run(*cells, writable=["data"]).value == "honest"


def test_recorded_output_is_filtered_for_the_run_that_gets_it(run):
    cell = "from IPython.display import HTML; HTML('<b>a</b><script>alert(1)</script>')"
    first, second = (run(cell, scripts=scripts).results[0] for scripts in ("frame", "block"))
    assert second.own["reused"] and "alert" in str(first.messages[2:])
    assert "alert" not in str(second.of("execute_result", "display_data"))


def test_an_outdated_branch_goes_and_the_rest_expires(run, folder, own_home):
    for text in "abc":
        write(folder, {"in.txt": text})
        assert run(NONCE, "open('in.txt').read()", NONCE).count == (text != "a")
        assert len(snapshots(own_home)) == 3
    _Sweep(own_home, 0).run(None)
    assert len(snapshots(own_home)) == 3
    os.utime(next(own_home.records.iterdir()), (1, 1))
    _Sweep(own_home, 2).run(None)
    assert snapshots(own_home) == list(own_home.records.iterdir()) == []


def test_they_give_way_to_a_checkpoint_and_nothing_gives_way_to_them(run, own_home, policy):
    big = f"import os; data = os.urandom(30 << 20); {NONCE}"
    run(big)
    policy(storage_quota=quota.storage_used(own_home) + (10 << 20))
    assert run(big).count == 1
    kernel = run.start(reuse=False, notebook="other.ipynb")
    kernel.ok(f"{big}\n%checkpoint mine")
    assert snapshots(own_home) == []
    assert "given way" in run(big).reason
    assert snapshots(own_home) == [] and kernel.ok("%restore mine")


def test_a_damaged_record_is_never_taken_for_a_good_one(run, own_home):
    cells = ["open('out.txt', 'w').write('whole')", "open('out.txt').read()"]
    run(cells[0])
    (copy,) = (each for each in own_home.checkpoints.glob("*/*/files/cell/*") if not each.suffix)
    copy.unlink()
    copy.write_text("wrong")
    again = run(*cells)
    assert "damaged" in again.reason and again.value == "whole"

    kernel = run.start()
    for pack in own_home.checkpoints.glob("*/*/snapshot/*"):
        pack.write_bytes(b"damage")
    assert run_cells(kernel, cells[:1]).count == 1
    wait_until(lambda: kernel.state == "stopped")
    assert "Cells were reused, but" in kernel.run("1").error["message"]
    assert run(*cells).count == 0


def test_the_cells_of_a_notebook_are_bounded(own_home):
    records = CellRecords(own_home, "notebook")
    entries = [Entry(START, "key", "old"), Entry("old", "key", "child"), Entry(START, "key", "needed")]
    entries += [Entry("needed", "key", f"n{n}") for n in range(MOST_CELLS - 2)]
    for each in entries:
        records.add(each, {})
    for name in ("old", "needed"):
        os.utime(next(records.folder.glob(f"*-{name}.json")), (1, 1))
    held = records.hold()
    assert not records.prune([], ["needed"])
    os.close(held)
    assert records.prune([], ["needed"]) and set(records.entries()) == set(entries[2:])
