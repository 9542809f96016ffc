"""Undo in JupyterLab, with the steps that a server's kernels take by default."""

from playwright.sync_api import expect

from browser.sandbox_ui import SandboxUi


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
    expect(bar).to_contain_text("just before cell [4]")
    ui.screenshot("lost-and-offered")
    ui.press("Bring them back", bar)
    expect(bar).to_be_hidden()
    ui.expect_stale(1, 3)

    ui.press("Keep as a checkpoint: the step after cell [1]")
    ui.answer("Keep", "first")
    expect(ui.panel.get_by_role("button", name="Restore: first", exact=True)).to_be_visible()

    page.evaluate(
        """async () => {
            const kernel = jupyterapp.shell.currentWidget.sessionContext.session.kernel;
            await Promise.all([1, 2].map(() => kernel.requestExecute({code: 'x.clear()'}).done));
        }"""
    )
    ui.press("Undo last cell", ui.front)
    ui.answer("Undo 2 cells", saying="just before cell [5]")
    expect(told(ui, "just before cell [5]")).to_be_visible()
    expect(ui.run(2)).to_contain_text("kept")
