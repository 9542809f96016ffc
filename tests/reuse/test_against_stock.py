"""Each run with reuse gives what a fresh run gives on the stock kernel, whatever was edited before it."""

import random

from support.edited_notebooks import EditedNotebook
from support.kernels import STOCK
from support.reuse import run_cells
from support.trees import tree

_ROUNDS = 10  # For each notebook.


def pytest_generate_tests(metafunc):
    if "seed" in metafunc.fixturenames:
        metafunc.parametrize("seed", range(100 if metafunc.config.option.thorough else 2))


def _files(folder):
    return {name: each for name, each in tree(str(folder)).items() if not name.startswith("sandbox-outputs")}


def test_edits_at_random_never_give_a_stale_answer(run, kernels, folder, tmp_path, seed, record_property):
    (twin := tmp_path / "twin").mkdir()
    is_granted, reused = seed % 2 == 0, []
    notebook = EditedNotebook(random.Random(seed), [folder, twin], edits_outputs=is_granted)
    for number in range(_ROUNDS + 1):
        edit = notebook.edit() if number else None
        cells = notebook.all_cells()
        stock = kernels.start(STOCK, folder=twin, environ={"PYTHONDONTWRITEBYTECODE": "1"})
        ours = run(*cells, writable=["all:**"] * is_granted)
        expected = run_cells(stock, cells)
        stock.shut_down(now=True)
        assert ours.shown == expected.shown, (number, edit, ours.count, cells[1:])
        assert not is_granted or _files(folder) == _files(twin), (number, edit, ours.count, cells[1:])
        reused.append(ours.count)
    record_property("reused", reused[1:])
    assert reused[0] == 0 and min(reused[1:]) > 0
