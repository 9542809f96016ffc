"""A day with a sandboxed notebook, through the Lab extension.

Set CELLWALL_SCREENSHOTS to a folder to keep pictures.
"""

import re

import nbformat
import pytest
from playwright.sync_api import expect

from browser.lab import Notebook, running_lab, wait_until
from browser.sandbox_ui import SandboxUi, console_errors
from cellwall.store.checkpoints.checkpoints import Checkpoints
from cellwall.store.home import Home
from cellwall.store.notebooks.register import NotebookRegister
from cellwall_server.routes import PREFIX
from support.kernels import SANDBOX, STOCK

MARKUP = "<img src=x onerror=alert(1)>"


def test_the_launcher_leads_to_a_plot_of_the_csv_beside_the_notebook(lab, page, errors):
    (lab.root / "rain.csv").write_text("city,rain\nOslo,763\nLima,16\n")
    lab.visit(page)
    card = page.locator(".jp-LauncherCard[data-category=Notebook]", has_text="Sandboxed Python")
    expect(card.locator("img")).to_have_js_property("naturalWidth", 64)
    ui = SandboxUi(Notebook(lab, page, "Untitled.ipynb"))
    ui.screenshot("launcher")
    card.click()
    ui.expect_badge(r"gVisor, no network, \d+ MiB of [\d.]+ [GM]iB, sleeps in 1[45] min")
    ui.cells.first.get_by_role("textbox").fill(
        "import pandas as pd; pd.read_csv('rain.csv').plot.bar(x='city')"
    )
    page.keyboard.press("Shift+Enter")
    plot = ui.cells.first.locator(".jp-RenderedImage img")
    expect(plot).to_be_visible()
    wait_until(lambda: plot.evaluate("image => image.naturalWidth") > 300, "the plot")

    ui.rest("POST", "hibernate")
    ui.expect_badge("no network, asleep")
    ui.cells.last.get_by_role("textbox").press_sequentially("x")
    ui.expect_badge("sleeps in")


def test_checkpoint_spoil_restore_and_fork_in_two_tabs(lab, page, errors):
    ui = SandboxUi.new(lab, page, "x = 41", "x = 'spoilt'", "print(x)", "x += 1")
    ui.open_panel()
    expect(ui.section("Sandbox checkpoints")).to_contain_text("None yet")
    other = ui.in_another_tab()
    other.open_panel()
    page.bring_to_front()

    ui.run(0)
    ui.cells.first.get_by_role("textbox").click()
    page.keyboard.press("Control+Alt+k")
    ui.dialog.get_by_role("textbox").fill("loaded")
    page.keyboard.press("Enter")
    for tab in (ui, other):
        entry = tab.checkpoints()
        expect(entry).to_contain_text(re.compile(r"loaded.*\d+:\d+.*MiB.*after \[1\] x = 41"))

    ui.run(1)
    expect(ui.run(2)).to_have_text("spoilt")
    ui.press("Restore: loaded")
    ui.answer("Restore", saying="you can undo this")
    ui.expect_stale(1, 2)
    ui.screenshot("restored")
    ui.press("Undo", page)
    ui.expect_stale()
    other.press("Restore: loaded")
    other.answer("Restore")
    ui.expect_stale(1, 2)
    expect(ui.run(2)).to_have_text("41")
    ui.expect_stale(1)
    other.page.close()

    ui.press("Fork into a new notebook: loaded")
    expect(ui.panel.get_by_role("heading", level=2)).to_have_text("test-fork.ipynb")
    ui.expect_stale(1, 2)
    ui.run(3)
    expect(ui.run(2)).to_have_text("42")
    assert len({session["kernel"]["id"] for session in lab.api("GET", "sessions")}) == 2
    page.get_by_role("tab", name="test.ipynb").click()
    expect(ui.panel.get_by_role("heading", level=2)).to_have_text("test.ipynb")
    expect(ui.run(2)).to_have_text("41")

    ui.press("Rename: loaded")
    ui.answer("Rename", MARKUP)
    expect(ui.section("Sandbox checkpoints")).to_contain_text(MARKUP)
    ui.press(f"Delete: {MARKUP}")
    ui.answer("Delete", saying=MARKUP)
    expect(ui.checkpoints()).to_contain_text(["before-restore"])
    expect(ui.section("Sandbox checkpoints")).not_to_contain_text(MARKUP)

    fork = ui.notebook.path.replace("test", "test-fork")
    ui.press(f"Stop: {fork}")
    ui.answer("Stop", saying="variables will be lost")
    expect(ui.panel.get_by_role("button", name=f"Stop: {fork}")).to_have_count(0)
    assert [session["path"] for session in lab.api("GET", "sessions")] == [ui.notebook.path]


@pytest.mark.thorough
def test_artifacts_are_previewed_downloaded_and_saved(lab, page, errors):
    ui = SandboxUi.new(
        lab,
        page,
        f"open('out.csv', 'w').write('city,rain\\n{MARKUP},763\\n')\n"
        "import PIL.Image; PIL.Image.radial_gradient('L').save('glow.png')",
        f"open('{MARKUP}.py', 'w').write('print(1)');",
        "open('out.csv', 'w').write('second');",
    )
    ui.run(0)
    table = ui.card("out.csv")
    expect(table.get_by_role("cell")).to_have_text([MARKUP, "763"])
    expect(table).to_contain_text("43 bytes")
    expect(ui.card("glow.png").get_by_role("img")).to_have_js_property("naturalWidth", 256)
    first = f"city,rain\n{MARKUP},763\n"
    assert ui.download("Download: out.csv", table) == ("out.csv", first)

    (mine := ui.folder / "out.csv").write_text("mine")
    ui.press("Save beside notebook: out.csv", table)
    ui.answer("Cancel", saying="already exists")
    assert mine.read_text() == "mine"
    ui.press("Save beside notebook: out.csv", table)
    ui.answer("Overwrite")
    wait_until(lambda: mine.read_text() == first, "the saved file")

    ui.run(1)
    script = ui.card(f"{MARKUP}.py")
    expect(script).to_contain_text(f"{MARKUP}.py")
    ui.press(f"Save beside notebook: {MARKUP}.py", script)
    expect(ui.dialog).to_contain_text(MARKUP)
    ui.answer("Save anyway", saying="can run")
    expect(page.get_by_role("alert").filter(has_text=f"{MARKUP}.py")).to_be_visible()
    assert (ui.folder / f"{MARKUP}.py").read_text() == "print(1)"

    ui.open_panel()
    ui.run(2)
    listed = ui.section("Artifacts")
    listed.get_by_text("2 earlier versions").click()
    assert ui.download("Download: version 2 of out.csv", listed)[1] == first
    assert ui.download("Download: out.csv", listed)[1] == "second"
    expect(listed).to_contain_text(f"{MARKUP}.py")
    expect(page.locator("img[src=x]")).to_have_count(0)
    ui.screenshot("artifacts")
    ui.press("Put back: version 1 of out.csv", listed)
    ui.answer("Put back")
    wait_until(lambda: mine.read_text() == "mine", "the version that was replaced")


@pytest.mark.thorough
def test_a_restore_leaves_the_cell_that_made_the_checkpoint_unmarked(lab, page, errors):
    cells = ("x = 1", "%checkpoint one", "%checkpoint two\nx = 2", "%restore two")
    ui = SandboxUi.new(lab, page, *cells, "%restore one")
    for index in range(len(cells)):
        ui.run(index)
    ui.expect_stale(2)
    ui.run(4)
    ui.expect_stale(2, 3)


@pytest.mark.thorough
def test_a_sleeping_kernel_survives_a_reload_and_wakes_with_its_widgets_and_breakpoints(lab, page, errors):
    ui = SandboxUi.new(
        lab, page, "kept = 6", "import ipywidgets as w\nw.interact(lambda n=1: print(n * kept));"
    )
    ui.run(0)
    ui.open_panel()
    ui.panel.get_by_label("Idle timeout").select_option("other")
    ui.answer("Set", "1s")
    ui.expect_badge("no network, asleep")
    ui.panel.get_by_label("Idle timeout").select_option("never")
    expect(ui.panel.get_by_label("Idle timeout")).to_have_value("never")
    ui.notebook.save()
    ui.notebook.open()
    ui.open_panel()
    expect(ui.section("Sharing and limits")).to_contain_text("the notebook's folder")
    # With no idle timeout, a kernel that the page had woken would still be awake.
    ui.expect_badge("asleep")
    ui.screenshot("asleep")

    ui.badge.evaluate(
        """badge => new MutationObserver(() => (window.said += badge.textContent))
            .observe(badge, {subtree: true, characterData: true})"""
    )
    output = ui.run(1)
    expect(output.locator("pre")).to_have_text("6")
    ui.expect_badge("awake")
    assert "waking…" in page.evaluate("window.said")
    ui.press(f"Sleep: {ui.notebook.path}")
    ui.expect_badge("no network, asleep")
    output.get_by_role("slider").press("ArrowRight")
    expect(output.locator("pre")).to_have_text("12")

    ui.front.locator(".jp-DebuggerBugButton").click()
    ui.cells.first.locator(".cm-breakpoint-gutter .cm-gutterElement").last.click()
    expect(page.locator(".jp-DebuggerBreakpoint")).to_have_count(1)
    ui.notebook.command("cellwall:sleep")
    ui.expect_badge("no network, asleep")
    ui.cells.first.get_by_role("textbox").press("Control+Enter")
    expect(ui.cells.first.locator(".jp-DebuggerEditor-highlight")).to_be_visible()
    expect(page.locator(".jp-DebuggerVariables")).to_contain_text("kept")
    ui.notebook.command("debugger:continue")
    expect(ui.cells.first.locator(".jp-InputPrompt")).to_have_text("[3]:")


@pytest.mark.thorough
def test_a_restarted_server_offers_to_resume(page, errors, tmp_path):
    with running_lab(tmp_path) as lab:
        before = SandboxUi.new(
            lab, page, "import os; secret = os.urandom(4).hex(); print(secret)", "print(secret)"
        )
        expect(output := before.run(0)).to_have_text(re.compile("[0-9a-f]{8}"))
        secret = output.inner_text().strip()
        expect(page.get_by_role("region", name="Last session")).to_have_count(0)
        before.notebook.save()
        before.open_panel()
        before.checkpoint("one")
        page.evaluate("() => jupyterapp.shell.currentWidget.context.rename('renamed.ipynb')")
        path = before.notebook.path.replace("test", "renamed")
        register, store = NotebookRegister(Home.current()), Checkpoints(Home.current())
        wait_until(lambda: store.visible(register.key_at(str(lab.root / path))), "the move")
        expect(before.checkpoints()).to_contain_text("one")
        page.goto("about:blank")
    with running_lab(tmp_path) as lab:
        ui = SandboxUi(Notebook(lab, page, path))
        ui.notebook.open()
        offer = page.get_by_role("region", name="Last session")
        expect(offer).to_be_visible()
        ui.screenshot("resume")
        ui.press("Resume where you left off", offer)
        expect(offer).to_have_count(0)
        expect(ui.run(1)).to_have_text(secret)
        ui.expect_stale()
        page.goto("about:blank")
        lab.stop_kernels()


@pytest.mark.thorough
def test_an_ordinary_kernel_is_left_alone(lab, page):
    asked, errors = [], console_errors(page)
    page.on("request", lambda request: PREFIX in request.url and asked.append(request.url))
    ui = SandboxUi(lab.notebook(page, STOCK, ["print(6 * 7)"]))
    expect(ui.run(0)).to_have_text("42")
    expect(ui.badge).to_have_count(0)
    assert not page.evaluate("jupyterapp.commands.isVisible('cellwall:checkpoint')")
    assert asked == []
    page.get_by_role("tab", name="Sandbox").click()
    expect(ui.panel).to_contain_text("Open a notebook with the Sandboxed Python kernel")
    ui.screenshot("ordinary")
    # Checked now, since JupyterLab's debugger may log a request that the change of kernel cancels.
    assert errors == []
    page.evaluate(
        "name => jupyterapp.shell.currentWidget.sessionContext.changeKernel({name}).then(() => 0)", SANDBOX
    )
    ui.expect_badge("gVisor")


@pytest.mark.thorough
def test_refusals_progress_the_palette_and_settings(lab, page):
    ui = SandboxUi.new(lab, page, "x = 1", "x = 2", "import time; print('begun'); time.sleep(600)")
    ui.open_panel()
    ui.run(0)
    ui.press("Create sandbox checkpoint")
    ui.answer("Create", "a/b")
    ui.answer("Close", saying="cannot hold a slash")
    ui.cells.nth(2).get_by_role("textbox").press("Control+Enter")
    expect(ui.cells.nth(2).locator(".jp-Cell-outputArea")).to_have_text("begun")
    ui.press("Create sandbox checkpoint")
    ui.answer("Create", "one")
    expect(ui.panel.get_by_role("progressbar", name="after the running cells")).to_be_visible()
    expect(page.get_by_role("alert").filter(has_text="Saving a sandbox checkpoint")).to_be_visible()
    ui.notebook.command("notebook:interrupt-kernel")
    expect(ui.panel.get_by_role("progressbar")).to_have_count(0)
    ui.press("Create sandbox checkpoint")
    ui.answer("Create", "one")
    ui.answer("Cancel", saying="That state will be lost")

    ui.run(1)
    ui.notebook.command("apputils:activate-command-palette")
    page.keyboard.type("restore sandbox")
    page.get_by_role("dialog").or_(page.locator("#modal-command-palette")).get_by_text("Checkpoint…").click()
    ui.answer("Restore", saying="one")
    ui.expect_stale(1)
    change = """async value => {
        const settings = await jupyterapp.resolveRequiredService(
            jupyterapp.pluginRegistry._plugins.get('@jupyterlab/apputils-extension:settings').provides);
        await settings.set('cellwall-lab:plugin', 'markStaleCells', value);
    }"""
    page.evaluate(change, False)
    ui.expect_stale()
    page.evaluate(change, True)
    ui.expect_stale(1)


@pytest.mark.thorough
def test_jupyter_notebook_shows_the_same_and_distrusts_a_saved_card(lab, page, errors):
    files = [
        {"path": MARKUP, "sha256": "0" * 64},
        {"path": "a", "sha256": "../../api/me"},
        {"path": {}},
        None,
    ]
    data = {"application/vnd.cellwall.artifacts+json": {"artifacts": files, "notes": [MARKUP, {}]}}
    cells = [
        nbformat.v4.new_code_cell("open('out.csv', 'w').write('a,b\\n1,2\\n');"),
        nbformat.v4.new_code_cell("", outputs=[nbformat.v4.new_output("display_data", data)]),
    ]
    kernel = {"name": SANDBOX, "display_name": "Sandboxed Python", "language": "python"}
    nbformat.write(
        nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), lab.root / "seven.ipynb"
    )
    page.goto(f"{lab.url}notebooks/seven.ipynb?token={lab.token}")
    ui = SandboxUi(Notebook(lab, page, "seven.ipynb"))
    expect(ui.card(MARKUP)).to_contain_text("Expired")
    expect(ui.cells.nth(1).get_by_role("group")).to_have_count(1)
    expect(ui.card(MARKUP).get_by_role("button")).to_have_count(0)
    expect(page.locator("img[src=x]")).to_have_count(0)

    ui.expect_badge("sleeps in")
    ui.cells.first.get_by_role("textbox").press("Control+Enter")
    assert ui.download("Download: out.csv", ui.card("out.csv")) == ("out.csv", "a,b\n1,2\n")
    ui.open_panel()
    ui.checkpoint("one")
    ui.screenshot("notebook-7")
    with page.expect_popup() as opened:
        ui.press("Fork into a new notebook: one")
    fork = SandboxUi(Notebook(lab, opened.value, "seven-fork.ipynb"))
    fork.expect_badge("gVisor")
    assert len(lab.api("GET", "kernels")) == 2
