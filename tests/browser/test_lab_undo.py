"""Undo in JupyterLab, with the steps that a server's kernels take by default."""

import re

import pytest
from playwright.sync_api import expect

from browser.sandbox_ui import SandboxUi
from support.kernels import wait_until


def run_and_wait_for_step(ui, index):
    output = ui.run(index)
    count = ui.cells.nth(index).locator(".jp-InputPrompt").inner_text().rstrip(":")
    expect(ui.panel.locator(".cw-Step[data-place=now]")).to_contain_text(count)
    return output


def told(ui, text):
    return ui.page.get_by_role("alert").filter(has_text=text).last


def test_a_cell_is_undone_redone_and_brought_back_from_a_crash(lab, page):
    ui = SandboxUi.new(
        lab,
        page,
        "x = ['<b>kept</b>']",
        "x.clear(); open('out.csv', 'w').write('a');",
        "x",
        "import ctypes; ctypes.string_at(0)",
    )
    ui.open_panel()
    run_and_wait_for_step(ui, 0)
    run_and_wait_for_step(ui, 1)
    expect(ui.panel.locator(".cw-Step").nth(1)).to_contain_text("[1] x = ['<b>kept</b>']")
    ui.press("Undo last cell", ui.front)
    expect(told(ui, "since exported or changed")).to_contain_text("out.csv")
    ui.expect_stale(1)
    ui.screenshot("undone")
    told(ui, "just before cell [2]").get_by_role("button", name="Redo").click()
    expect(told(ui, "just after cell [2]")).to_be_visible()
    ui.expect_stale()
    ui.press("Rewind to before this cell", ui.cells.nth(1))
    ui.expect_stale(1)
    expect(run_and_wait_for_step(ui, 2)).to_contain_text("kept")

    expect(ui.run(3)).to_contain_text("%undo")
    bar = ui.front.get_by_role("region", name="Lost variables")
    expect(bar).to_contain_text("just before “import ctypes; ctypes.string_at(0)”")
    ui.screenshot("lost-and-offered")
    ui.press("Bring them back", bar)
    expect(bar).to_be_hidden()
    ui.expect_stale(1, 3)

    ui.press("Keep as a checkpoint: the step after “x = ['<b>kept</b>']”")
    ui.answer("Keep", "first")
    expect(ui.panel.get_by_role("button", name="Restore: first", exact=True)).to_be_visible()


def test_a_first_run_all_can_be_rewound_and_its_loss_stays_on_offer(lab, page):
    cells = ("import os; x = ['<b>kept</b>']", "print(os.urandom(4).hex())", "x.clear()", "x")
    ui = SandboxUi.new(lab, page, *cells, "import ctypes; ctypes.string_at(0)", "y = 1")
    rewinds = ui.cells.get_by_role("button", name="Rewind to before this cell")
    ui.start()
    bar = ui.front.get_by_role("region", name="Lost variables")
    expect(bar).to_contain_text("just before “import ctypes")
    ui.expect_badge("stopped")
    for index in range(5):
        expect(rewinds.nth(index)).to_be_enabled()
    ui.run(5)
    ui.run(5)
    ui.notebook.command("docmanager:save")
    ui.notebook.open()
    ui.press("Bring them back", bar)
    expect(ui.dialog).to_contain_text("takes back the last 3 cells")
    ui.screenshot("runs-again")
    ui.answer("Undo", saying="run again, from “")
    expect(told(ui, "the output came out differently for cell [2]")).to_be_visible()
    expect(bar).to_be_hidden()
    ui.expect_stale(4, 5)
    expect(rewinds.nth(5)).to_have_attribute("title", re.compile("not in the kernel's state"))
    ui.cells.nth(5).locator(".jp-InputPrompt").click(button="right")
    expect(page.get_by_role("menuitem", name="Rewind to Before This Cell (it is not in")).to_be_visible()
    ui.screenshot("no-rewind")
    page.keyboard.press("Escape")

    other = ui.in_another_tab()
    other.run(5)
    other.page.close()
    ui.expect_stale(4)
    rewinds.nth(2).click()
    ui.answer("Undo", saying="just before “x.clear()”")
    ui.expect_stale(2, 3, 4, 5)
    expect(ui.run(3)).to_contain_text("kept")


@pytest.mark.thorough
def test_undo_straight_after_a_restore_does_not_empty_the_kernel_unasked(lab, page):
    ui = SandboxUi.new(lab, page, "x = 'kept'", "x")
    ui.run(0)
    ui.rest("POST", "checkpoints", {"name": "mine"})
    undo = ui.front.get_by_role("button", name="Undo last cell")
    for keeps_way_back in (False, True):
        page.evaluate("jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
        ui.rest("POST", "restore", {"checkpoint": "mine", "undo": keeps_way_back})
        if keeps_way_back:
            undo.click()
            ui.answer("Cancel", saying="takes back the restore of 'mine', and all variables")
        else:
            wait_until(lambda: ui.rest("GET", "steps"))
            assert [each["undo"] for each in ui.rest("GET", "steps")] == [0]
            expect(undo).to_be_disabled()
        expect(ui.run(1)).to_contain_text("kept")
