"""examples/churn, from a fresh start to its report, against the stock kernel."""

import json
import re
import shutil
from pathlib import Path

import nbclient
import nbformat
import pytest
from playwright.sync_api import expect

from browser.lab import running_lab, wait_until
from browser.sandbox_ui import SandboxUi
from support.environments import make_environment
from support.kernels import STOCK

EXAMPLE = Path(__file__).parents[2] / "examples" / "churn"
NOTEBOOKS = ("01-clean", "02-train", "03-report")
RESULTS = {"data/processed/customers.csv", "models/churn.pkl", "models/metrics.json", "models/report.html", "models/weights.svg"}  # fmt: skip


def files_of(project):
    found = (each for each in project.rglob("*") if each.is_file() and each.suffix not in (".ipynb", ".pyc"))
    return {str(each.relative_to(project)): each.read_bytes() for each in found}


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    project = shutil.copytree(EXAMPLE, tmp_path_factory.mktemp("stock") / "churn")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(project / "src"))
        for name in NOTEBOOKS:
            document = nbformat.read(project / f"notebooks/{name}.ipynb", as_version=4)
            nbclient.execute(document, cwd=project / "notebooks", kernel_name=STOCK)
    assert files_of(project).keys() - files_of(EXAMPLE).keys() == RESULTS
    return files_of(project)


def requests_or_end(ui, prompt):
    wait_until(
        lambda: ui.rest("GET", "requests") or re.search(r"\d", prompt.inner_text()), "a card or the end"
    )
    return ui.rest("GET", "requests")


def run_through(lab, page, name):
    """Runs each cell, and allows what it asks for. Gives how many times it was asked."""
    ui, approvals = SandboxUi.open(lab, page, f"churn/notebooks/{name}.ipynb"), 0
    for index in range(ui.cells.count()):
        ui.start(index + 1)  # The first cell is Markdown.
        prompt = ui.cells.nth(index).locator(".jp-InputPrompt")
        while requests := requests_or_end(ui, prompt):
            card = ui.requests(index).first
            expect(card.get_by_role("button", name="Always")).to_be_enabled()
            ui.screenshot(f"example-{name}-{index}")
            card.get_by_role("button", name="Always for this project").click()
            wait_until(lambda first=requests[0]: first not in ui.rest("GET", "requests"), "the answer")
            approvals += 1
    assert ui.notebook.errors() == []
    expect(ui.cells.last).to_contain_text("Saved as churn/")
    ui.screenshot(f"example-{name}")
    return approvals


@pytest.mark.thorough
@pytest.mark.parametrize("backend", ["gvisor", "microvm"], indirect=True)
def test_it_takes_three_approvals_and_then_none(chromium, backend, expected, tmp_path):
    project = shutil.copytree(EXAMPLE, tmp_path / "notebooks" / "churn")
    environment = make_environment(tmp_path / "venv", "pandas")
    # All that `pip install -e .` leaves in an environment, apart from its record.
    (environment.packages / "_churn.pth").write_text(f"{project / 'src'}\n")
    (tmp_path / "config").mkdir()
    profile = backend | {"python": environment.python}
    (tmp_path / "config" / "jupyter_config.json").write_text(json.dumps({"SandboxProvisioner": profile}))

    for most in (3, 0):
        for name in RESULTS:
            (project / name).unlink(missing_ok=True)
        with (
            running_lab(tmp_path) as lab,
            chromium.new_context(viewport={"width": 1280, "height": 900}) as context,
        ):
            context.set_default_timeout(300_000)
            page = context.new_page()
            assert sum(run_through(lab, page, name) for name in NOTEBOOKS) == most
            assert files_of(project) == expected
            lab.stop_kernels()
