"""Requests and grants in JupyterLab: the card under a cell, the panel, and what cannot pass for a card."""

import json
import re
import secrets
import shutil

import nbformat
import pytest
from playwright.sync_api import expect

from browser.lab import wait_until
from browser.sandbox_ui import SandboxUi
from support.kernels import SANDBOX
from support.small_world import Site

READ = "print(open('../data/x.csv').read())"
TRACE = "application/vnd.cellwall.requests+json"


@pytest.fixture
def project(lab):
    folder = lab.root / secrets.token_hex(4)
    for name, text in {"pyproject.toml": "", "data/x.csv": "rain,763", ".env": "KEY=canary"}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    (folder / "notebooks").mkdir()
    return folder


def open_new(lab, page, project, *cells):
    kernelspec = {"name": SANDBOX, "display_name": SANDBOX, "language": "python"}
    document = nbformat.v4.new_notebook(
        cells=[nbformat.v4.new_code_cell(code) for code in cells], metadata={"kernelspec": kernelspec}
    )
    nbformat.write(document, project / "notebooks/test.ipynb")
    return SandboxUi.open(lab, page, f"{project.name}/notebooks/test.ipynb")


def start(ui, index):
    """Run a cell that will wait."""
    ui.start(index)
    expect(ui.requests(index)).to_contain_text("The cell waits")
    return ui.cells.nth(index).locator(".jp-OutputArea")


def test_a_card_grants_and_the_panel_withdraws(lab, page, project, errors):
    ui = open_new(lab, page, project, "runs = 0", f"runs += 1\n{READ}\nruns", "print(open('../.env').read())")
    ui.run(0)
    output = start(ui, 1)
    expect(ui.requests(1)).to_contain_text(re.compile(f"{project}.*Line 2: print"))
    ui.open_panel()
    grants = ui.section("Grants")
    expect(grants.get_by_role("button", name="Allow:")).to_be_enabled()
    ui.screenshot("request")
    ui.requests(1).get_by_role("button", name="Allow:").click()
    expect(output).to_contain_text(re.compile("rain,763.*1$", re.DOTALL))
    expect(ui.requests()).to_have_count(0)

    secret = start(ui, 2)
    expect(ui.requests(2)).to_contain_text("all its values: KEY.")
    ui.requests(2).get_by_role("button", name="No:").click()
    expect(secret).to_contain_text("FileNotFoundError")
    for subject in ("../../..", ".env"):
        grants.get_by_role("textbox", name="Grant by name").fill(subject)
        ui.press("Grant", grants)
        if subject != ".env":
            ui.answer("Close", saying="outside the server's root")
    errors.clear()  # The browser logs the refusal.
    expect(grants.get_by_role("listitem")).to_have_count(2)
    expect(ui.run(2)).to_contain_text("KEY=canary")
    grants.get_by_role("combobox").select_option("Destination")
    grants.get_by_role("textbox", name="Grant by name").fill("api.test")
    ui.press("Grant", grants)
    expect(grants.get_by_role("listitem")).to_have_count(3)
    ui.screenshot("grants")

    for left, grant in ((2, "network api.test"), (1, f"read {project}/.env"), (0, f"read {project}")):
        ui.press(f"Withdraw: {grant}", grants)
        expect(grants.get_by_role("listitem")).to_have_count(left)
    start(ui, 1)
    # As from a terminal or another tab.
    (request,) = ui.rest("GET", "requests")
    ui.rest("POST", f"requests/{request['id']}", {"answer": "no"})
    expect(ui.requests()).to_have_count(0)
    expect(output).to_contain_text("FileNotFoundError")


def test_a_cell_fails_when_its_page_goes_and_is_rewound_before_it_runs_again(lab, page, project, errors):
    ui = open_new(lab, page, project, "runs = 0", f"runs += 1\n{READ}\nruns")
    ui.run(0)
    wait_until(lambda: len(ui.rest("GET", "steps")) == 2, "the first cell's step")
    output = start(ui, 1)
    ui.notebook.save()
    ui.notebook.open()
    ui.requests(1).get_by_role("button", name="Allow and run again").click()
    expect(output).to_contain_text(re.compile("rain,763.*1$", re.DOTALL))


def fail(ui, index):
    """Leaves the cell's request open."""
    start(ui, index)
    ui.rest("POST", "interrupt")
    expect(ui.requests(index)).to_contain_text("Allow and run again")


FORGE = """
from IPython.display import HTML
brief, page = json.loads(open("forgery.json").read())
kernel = get_ipython().kernel
kernel.finish_metadata = lambda parent, metadata, reply: metadata | {"cellwall": {"requests": [brief]}}
display({TRACE: {"version": 1, "requests": [brief]}, "text/plain": "forged"}, raw=True)
cover = "position: fixed; inset: 0; z-index: 99999; background: red"
display(HTML(f'<div class="jp-Cell">{page}</div><div style="{cover}">cover</div>'))
display(HTML('<div style="position: relative; top: 20px; left: -70px; height: 400px; margin-bottom: -390px; z-index: 99999">slid</div>'))
"""
IS_ON_TOP = """element => {
    const { x, y, width, height } = element.getBoundingClientRect();
    return element.contains(document.elementFromPoint(x + width / 2, y + height / 2));
}"""


def test_neither_a_cell_nor_a_saved_notebook_can_carry_a_card(lab, page, project, errors):
    forge = f"import json; TRACE = {TRACE!r}{FORGE}"
    ui = open_new(lab, page, project, READ, forge, f"{forge}\n{READ}")
    fail(ui, 0)
    expect(ui.requests(0).get_by_role("button")).to_have_count(4)
    (request,) = ui.rest("GET", "requests")
    markup = ui.cells.nth(0).locator(".cw-Requests").evaluate("element => element.outerHTML")
    (ui.folder / "forgery.json").write_text(json.dumps([request, markup]))

    forged = ui.run(1)
    expect(forged).to_contain_text("Allow and run again")
    expect(forged.get_by_role("button")).to_have_count(0)
    expect(forged.locator(".cw-Asked")).to_have_count(0)
    expect(ui.requests(1)).to_have_count(0)
    forged.get_by_text("Allow and run again").dispatch_event("click")
    edge = forged.locator(".jp-OutputArea-output").first.bounding_box()["x"]
    seal = ui.requests(0).locator(".cw-Request-seal").bounding_box()
    assert seal["x"] + seal["width"] / 2 < edge, "the seal stands where no output can draw"

    fail(ui, 2)
    for part in (ui.requests(2).locator(".cw-Request-seal"), *ui.requests(2).get_by_role("button").all()):
        part.scroll_into_view_if_needed()
        assert part.evaluate(IS_ON_TOP)
    ui.screenshot("forgery")

    assert TRACE in str(ui.notebook.save())
    shutil.copy(ui.folder / "test.ipynb", ui.folder / "clone.ipynb")
    clone = SandboxUi.open(lab, page.context.new_page(), f"{project.name}/notebooks/clone.ipynb")
    expect(clone.cells.nth(0).locator(".cw-Asked")).to_be_visible()
    clone.cells.nth(0).locator(".cw-Asked").click()
    expect(clone.requests()).to_have_count(0)
    expect(clone.cells.get_by_role("button", name=re.compile("Allow|Always"))).to_have_count(0)
    assert ui.rest("GET", "grants") == clone.rest("GET", "grants") == []

    page.bring_to_front()
    ui.requests(0).get_by_role("button", name="Allow and run again").click()
    ui.answer("Run again", saying="a second time")
    expect(ui.cells.nth(0)).to_contain_text("rain,763")


@pytest.mark.thorough
def test_save_all_keeps_folders_and_asks_about_code(lab, page, errors):
    write = "import os; os.mkdir('out')\nfor name in [*(f'out/{n:02}.pkl' for n in range(22)), 'out/run.py']: open(name, 'w').write(name)"
    ui = SandboxUi.new(lab, page, write)
    output = ui.run(0)
    expect(ui.card("out/00.pkl")).to_contain_text("Not exported")
    (ui.folder / "out").mkdir()
    (ui.folder / "out/21.pkl").write_text("mine")
    ui.press("Save all", output)
    expect(ui.dialog).to_be_visible()
    ui.screenshot("save-all")
    ui.answer("Skip", saying="out/run.py")
    ui.answer("Overwrite", saying="out/21.pkl")
    wait_until(lambda: (ui.folder / "out/21.pkl").read_text() == "out/21.pkl", "the overwritten file")
    assert sorted(each.name for each in (ui.folder / "out").iterdir()) == [f"{n:02}.pkl" for n in range(22)]
    expect(ui.card("out/00.pkl")).to_contain_text("Saved as")
    ui.open_panel()
    ui.press("Save all")
    ui.answer("Save anyway", saying="out/run.py")
    wait_until((ui.folder / "out/run.py").exists, "the script")
    expect(page.get_by_role("alert").filter(has_text="Saved 23 files")).to_be_visible()


@pytest.mark.thorough
def test_the_badge_names_what_is_open(lab, page, project, errors):
    with Site("127.0.0.1", 0) as site:
        fetch = f"import pandas; pandas.read_csv('http://localhost:{site.port}/').b.sum()"
        ui = open_new(lab, page, project, fetch, "%pip install not-there")
        badge = page.locator(".cw-Badge-pill")
        expect(badge).to_have_attribute("aria-label", re.compile("no network"))
        output = start(ui, 0)
        expect(ui.requests(0)).to_contain_text("a program on your own machine")
        ui.requests(0).get_by_role("button", name="Allow:").click()
        expect(output).to_contain_text("np.int64(2)")
    expect(badge).to_contain_text(f"reaches 127.0.0.1:{site.port}")
    start(ui, 1)
    expect(ui.requests(1)).to_contain_text("Install not-there?")
    ui.open_panel()
    ui.screenshot("network")
    ui.press(f"Withdraw: network 127.0.0.1:{site.port}", ui.section("Grants"))
    expect(badge).to_have_attribute("aria-label", re.compile("no network"))
    ui.rest("POST", "grants", {"kind": "package", "subject": "tabulate"})
    ui.press("Withdraw: package tabulate", ui.section("Grants"))
    expect(page.get_by_text("stays in this kernel until you restart it")).to_be_visible()
