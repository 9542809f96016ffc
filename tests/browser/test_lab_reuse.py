"""Restart and Run from First Change, in JupyterLab."""

import re

from playwright.sync_api import expect

from browser.sandbox_ui import SandboxUi

COMMAND = "Restart and Run from First Change"
MARK = "data-cellwall-reused"


def test_unchanged_cells_are_reused_and_marked_but_never_by_a_plain_restart(lab, page):
    ui = SandboxUi.new(
        lab,
        page,
        "import ipywidgets, os, time; time.sleep(1.2)\nprint('token', token := os.urandom(4).hex())",
        "slider = ipywidgets.IntSlider(3); slider",
        "text = open('sales.csv').read(); text",
        "print('last', os.urandom(4).hex(), token, slider.value)",
    )
    (ui.folder / "sales.csv").write_text("one")
    last, marked = ui.notebook.output(3), ui.front.locator(f"[{MARK}]")

    def restart(start):
        before = last.text_content()
        start()
        ui.answer("Confirm Kernel Restart")
        expect(last).not_to_have_text(before)
        expect(last).to_contain_text(re.compile("last .* 3"))
        return re.search(r"token (\w+)", ui.notebook.output(0).text_content())[1]

    page.evaluate(
        "jupyterapp.shell.currentWidget.model.cells.get(3).setMetadata('tags', ['cellwall-always-run'])"
    )
    token = restart(lambda: ui.press(COMMAND, ui.front))
    assert restart(lambda: ui.press(COMMAND, ui.front)) == token
    expect(marked).to_have_count(3)
    expect(last).to_contain_text("it is marked to run always")
    expect(marked.first).to_have_attribute(MARK, re.compile(r"Reused from the run at .*, which saved \d"))

    (ui.folder / "sales.csv").write_text("two")
    assert restart(lambda: ui.press(COMMAND, ui.front)) == token
    expect(ui.notebook.output(2)).to_contain_text(re.compile("sales.csv changed.*two", re.DOTALL))
    expect(marked).to_have_count(2)
    expect(last).to_contain_text(token)
    ui.expect_stale()
    for index in range(4):
        expect(ui.cells.nth(index).get_by_role("button", name="Rewind to before this cell")).to_be_enabled()
    ui.screenshot("reused")
    ui.notebook.output(1).locator(".noUi-handle").press("ArrowRight")
    expect(ui.notebook.output(1).locator(".widget-readout")).to_have_text("4")
    expect(ui.run(3)).to_contain_text(f"{token} 4")

    assert (
        restart(lambda: page.evaluate("void jupyterapp.commands.execute('notebook:restart-run-all')"))
        != token
    )
    expect(marked).to_have_count(0)
