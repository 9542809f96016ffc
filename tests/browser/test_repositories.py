"""A fresh clone runs to the end of its notebooks with at most two clicks, and with none the second time.

For repositories of other people's, set CELLWALL_TEST_REPOSITORIES to a JSON file such as
`[{"clone": PATH, "python": PATH, "notebooks": GLOB}]`. The Python needs what their notebooks import.
With `"is_own": true` only the stock kernel gets it, and the sandbox makes the project's environment itself.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import expect

from browser.lab import running_lab, wait_until
from browser.sandbox_ui import SandboxUi
from support.environments import make_environment
from support.isolation import isolated
from support.kernels import SANDBOX
from support.projects import write

_TABLE = "day,rides\n1,30\n2,12\n"
SHAPES = {
    "notebooks beside data": {
        "data/rides.csv": _TABLE,
        ".env": "SCALE=2",
        "python/notebooks/common.py": "from pathlib import Path\nDATA = Path(__file__).resolve().parents[2] / 'data'",
        "python/notebooks/1.ipynb": [
            "import common, dotenv, os; dotenv.load_dotenv()",
            "rows = [each.read_text().count(',') for each in common.DATA.glob('*.csv')]; print(rows)",
            "print((common.DATA / 'out.txt').write_text('x' * int(os.getenv('SCALE', 1))))",
        ],
        "python/notebooks/2.ipynb": ["print(open('../../data/out.txt').read())"],
    },
    "an environment of its own": {
        "pyproject.toml": "",
        "src/rides.py": "TOTAL = 42",
        "notebooks/1.ipynb": ["import own, rides; print(own.X, rides.TOTAL)", *["print(1)"] * 30],
    },
    "data below the notebooks": {
        "cookbook/data/rides.csv": _TABLE,
        "cookbook/1.ipynb": [
            "import sqlite3; db = sqlite3.connect('data/a.sqlite'); db.execute('drop table if exists t')",
            "db.execute('create table t as select ?', [open('data/rides.csv').read()]); db.commit()",
            "print(db.execute('select * from t').fetchall())",
        ],
    },
}
_OTHERS = json.loads(Path(path).read_text()) if (path := os.getenv("CELLWALL_TEST_REPOSITORIES")) else []
_HAS_ENDED = "[...jupyterapp.shell.currentWidget.content.model.cells].every(cell => cell.executionCount)"
_AS_STOCK = """
import nbclient, nbformat, os, sys
document = nbformat.read(sys.argv[1], 4)
nbclient.execute(document, cwd=os.path.dirname(sys.argv[1]), kernel_name="stock", allow_errors=True)
nbformat.write(document, sys.argv[1])
"""


def make(shape, folder):
    for name, text in shape.items():
        if isinstance(text, list):
            text = nbformat.writes(nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, text))))
        write(folder, {name: text})
    python = sys.executable
    if is_own := "src/rides.py" in shape:
        (environment := make_environment(folder / ".venv")).install("own", "X = 1")
        write(environment.packages, {"rides.pth": "../../../../src"})
        python = environment.python
    for command in ("init -q", "add .", "-c user.name=a -c user.email=a@example.com commit -qm First"):
        subprocess.run(["git", *command.split()], cwd=folder, check=True)
    return {"clone": folder, "python": python, "notebooks": "[!.]*/**/*.ipynb", "is_own": is_own}


def clone(repository, folder):
    subprocess.run(["git", "clone", "-q", repository["clone"], folder], check=True)
    return sorted(folder.glob(repository["notebooks"]))


def code_cells(document):
    return [cell for cell in document.cells if cell.cell_type == "code" and cell.source.strip()]


def results(document):
    """Each cell's printed text, values and errors, without what differs between any two runs."""
    cells = (cell.outputs for cell in code_cells(document))
    return [
        (
            _steady("".join(each.text for each in outputs if each.get("name") == "stdout")),
            [_steady(each.data["text/plain"]) for each in outputs if each.output_type == "execute_result"],
            [each.ename for each in outputs if each.output_type == "error"],
        )
        for outputs in cells
    ]


def _steady(text):
    return re.sub(r" at 0x\w+|\d\d:\d\d:\d\d(?= +Log-L| +Pearson)", "", text)


def on_the_stock_kernel(repository, folder):
    argv = [repository["python"], "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    write(
        folder,
        {"kernels/stock/kernel.json": json.dumps({"argv": argv, "display_name": "", "language": "python"})},
    )
    for path in (paths := clone(repository, folder / "clone")):
        command = isolated(["env", f"JUPYTER_PATH={folder}", sys.executable, "-c", _AS_STOCK, str(path)])
        subprocess.run(command, check=True)
    return [results(nbformat.read(path, 4)) for path in paths]


def run_all(lab, page, path):
    """Gives the results, and how many clicks they took."""
    document = nbformat.read(path, 4)
    document.metadata["kernelspec"] = {"name": SANDBOX, "display_name": SANDBOX, "language": "python"}
    # Tutorials show errors on purpose. With this tag, Run All goes on past them, as the stock run does.
    cells = (each.source for each in code_cells(document))
    document.cells = [
        nbformat.v4.new_code_cell(each, metadata={"tags": ["raises-exception"]}) for each in cells
    ]
    document.nbformat_minor = 5
    nbformat.write(document, path)
    ui, clicks = SandboxUi.open(lab, page, str(path.relative_to(lab.root))), 0
    page.evaluate("() => { jupyterapp.commands.execute('notebook:run-all-cells') }")

    def waiting():
        return [each for each in ui.rest("GET", "requests") if each["is_waiting"]]

    while wait_until(lambda: waiting() or page.evaluate(_HAS_ENDED), "a card or the end") and waiting():
        (request,) = waiting()
        assert request["kind"] in ("read", "environment"), request
        card = page.get_by_role(
            "group", name=f"Request to {request['kind']}: {request['shown']}", exact=True
        ).first
        expect(card).to_be_in_viewport()
        ui.screenshot(f"card-{request['kind']}-{path.stem}")
        card.get_by_role("button", name="Trust this" if request["trust_covers"] else "Always").click()
        expect(card).to_have_count(0)
        clicks += 1
    ui.screenshot(f"repository-{path.stem}")
    return results(ui.notebook.save()), clicks


@pytest.mark.parametrize(
    "repository", [*SHAPES, *_OTHERS], ids=lambda each: each if each in [*SHAPES] else "other"
)
def test_two_clicks_at_most_and_then_none(chromium, repository, tmp_path):
    if isinstance(repository, str):
        repository = make(SHAPES[repository], tmp_path / "origin")
    expected = on_the_stock_kernel(repository, tmp_path / "stock")
    paths = clone(repository, tmp_path / "notebooks/clone")
    profile = {} if repository.get("is_own") else {"python": repository["python"], "preload": []}
    write(tmp_path, {"config/jupyter_config.json": json.dumps({"SandboxProvisioner": profile})})
    with (
        running_lab(tmp_path) as lab,
        chromium.new_context(viewport={"width": 1280, "height": 900}) as context,
    ):
        context.set_default_timeout(300_000)
        for most in (2, 0):
            runs = []
            for path in paths:
                runs.append(run_all(lab, page := context.new_page(), path))
                page.close()
                lab.stop_kernels()
            print(
                f"{len(paths)} notebooks, {sum(len(each) for each, _ in runs)} cells, clicks: {[each for _, each in runs]}"
            )
            assert [each for each, _ in runs] == expected
            assert sum(clicks for _, clicks in runs) <= most
