"""What the extension adds to sealed frames, and what still works without it."""

import json

import nbformat
import pytest
from playwright.sync_api import expect

from browser import gallery
from browser.gallery import CELLS, allow, room_of, shell_of
from browser.sandbox_ui import SandboxUi
from cellwall import Sandbox

BARS = "import plotly.graph_objects as go\nfor n in range(COUNT): go.Figure(go.Bar(y=[n, 1]), {'height': 200}).show()"
PAGE = "from IPython.display import HTML\nHTML('<p>still</p><script>document.querySelector(`p`).append(` ran`)</script>')"
MEDDLER = """
import anywidget, ipywidgets as w, traitlets
class Meddler(anywidget.AnyWidget):
    _esm = '''export default { render({ model, el }) {
      for (const target of [top, parent, ...Array.from({length: top.length}, (_, n) => top[n])]) {
        const {port1, port2} = new MessageChannel();
        target.postMessage({cellwallFrame: 1}, '*', [port2]);
        target.postMessage({type: 'leave', runs: true}, '*');
        port1.postMessage({type: 'allowed', always: true});
      }
      el.style.height = '90000px';
      model.set({_view_name: 'HTMLView', _shell: 'forged', unknown: 1, blob: new Uint8Array([7])});
      model.save_changes();
      el.append('tried');
    } }'''
    blob = traitlets.Any(b'a').tag(sync=True)
meddler, seen = Meddler(), w.Label()
meddler.observe(lambda change: seen.set_trait('value', f'{bytes(change.new)} {meddler._view_name}'), 'blob')
w.VBox([meddler, seen])
"""


def drawn_charts(shown):
    for frame in shown.locator(".cellwall-frame > iframe").all():
        frame.scroll_into_view_if_needed()
        expect(frame.content_frame.frame_locator("iframe").locator(".bars .point")).to_have_count(2)
        yield frame


@pytest.mark.thorough
@pytest.mark.timeout(600)
def test_twenty_charts_keep_a_notebook_small_also_after_a_restart_and_draw_after_a_reload(lab, page):
    ui = SandboxUi.new(lab, page, BARS.replace("COUNT", "20"))
    page.evaluate("() => { jupyterapp.commands.execute('notebook:restart-run-all') }")
    ui.answer("Confirm Kernel Restart")
    expect(ui.cells.first.locator(".cellwall-frame")).to_have_count(20, timeout=120_000)
    ui.expect_badge("sleeps in")
    assert len(json.dumps(ui.notebook.save(), indent=1)) < 1_000_000
    ui.notebook.open()
    expect(ui.cells.first.locator(".cellwall-frame")).to_have_count(20)
    assert len(list(drawn_charts(ui.notebook.output(0)))) == 20


@pytest.mark.thorough
def test_what_ran_elsewhere_works_in_a_page_without_the_extension(page, tmp_path):
    with Sandbox.create(preload=[]) as sandbox:
        for code in (BARS.replace("COUNT", "1"), PAGE):
            sandbox.run_code(code)
        sandbox.to_notebook(tmp_path / "saved.ipynb")
    cells = nbformat.read(tmp_path / "saved.ipynb", 4).cells
    page.set_content("".join(f"<section>{cell.outputs[0].data['text/html']}</section>" for cell in cells))
    chart, script = page.locator("section").all()
    assert len(list(drawn_charts(chart))) == 1
    expect(shell_of(script).locator("p")).to_have_text("still")
    expect(shell_of(script).get_by_role("button")).to_have_text(["Run interactive output"])
    expect(allow(script).locator("p")).to_have_text("still ran")


@pytest.mark.thorough
def test_leave_is_remembered_for_one_kernel_and_offered_text_is_put_in_by_a_click(lab, page, errors):
    ui = SandboxUi.new(lab, page, PAGE, PAGE, "%load offered.py")
    first = ui.run(0)
    expect(shell_of(first).locator("#still")).to_have_text("still")
    expect(allow(first, "Always for this kernel").locator("p")).to_have_text("still ran")
    expect(room_of(ui.run(1)).locator("p")).to_have_text("still ran")
    ui.notebook.command("cellwall:ask-before-scripts")
    expect(shell_of(ui.run(1)).get_by_role("button", name="Run interactive output")).to_be_enabled()

    (ui.folder / "offered.py").write_text("x = '<b>\u202e'")
    offer = ui.run(2)
    ui.screenshot("ask")
    ui.press("Put in this cell", offer)
    assert ui.notebook.save().cells[2].source.strip() == "# %load offered.py\nx = '<b>\ufffd'"


@pytest.mark.thorough
@pytest.mark.timeout(600)
def test_widgets_follow_a_restore_and_catch_up_on_what_they_missed(lab, page):
    shown = map(CELLS.get, ("setup", "counter", "figure-widget", "matplotlib-widget"))
    later = ("trace.update(y=[763, 2, 3, 4]);", "%checkpoint a", "%restore a")
    ui = SandboxUi.new(lab, page, "import matplotlib.pyplot as plt", *shown, *later)
    _, _, counter, figure, canvas, *_ = [ui.run(index) for index in range(7)]
    gallery.counter(counter)
    gallery.figure_widget(figure)
    expect(room_of(figure).locator(".bars .point")).to_have_count(5)
    ui.run(7)
    figure.scroll_into_view_if_needed()
    expect(room_of(figure).locator(".bars .point")).to_have_count(4)
    room_of(counter).get_by_role("button", name="Count 0").click()
    expect(counter).to_contain_text("Python saw 1")
    gallery.matplotlib_widget(canvas)


def test_an_allowed_widget_reaches_its_own_fields_and_no_other_frame(lab, page):
    ui = SandboxUi.new(lab, page, PAGE, MEDDLER)
    other, meddler = ui.run(0), ui.run(1)
    expect(allow(meddler).locator("body")).to_contain_text("tried")
    expect(meddler).to_contain_text(r"b'\x07' AnyView")
    assert meddler.bounding_box()["height"] < 2200
    expect(shell_of(other).get_by_role("button", name="Run interactive output")).to_be_enabled()
    assert not page.evaluate("localStorage['cellwall:runs-scripts']")


@pytest.mark.thorough
def test_the_debugger_is_said_to_have_stopped_with_a_lost_interpreter_and_can_be_started_again(lab, page):
    ui = SandboxUi.new(lab, page, "import os; os.kill(os.getpid(), 9)", "x = 1\nx")
    switch = ui.front.locator(".jp-DebuggerBugButton")
    gutter = ui.cells.nth(1).locator(".cm-gutter.cm-breakpoint-gutter")
    switch.click()
    expect(gutter).to_be_visible()
    expect(ui.run(0)).to_contain_text("The debugger has stopped too")
    for is_on in (False, True):
        switch.click()
        expect(gutter).to_be_visible(visible=is_on)
    gutter.locator(".cm-gutterElement:visible").first.click()
    expect(page.locator(".jp-DebuggerBreakpoint")).to_have_count(1)
    page.evaluate(
        "() => { jupyterapp.shell.currentWidget.content.activeCellIndex = 1; jupyterapp.commands.execute('notebook:run-cell') }"
    )
    expect(page.locator(".jp-DebuggerEditor-highlight").first).to_contain_text("x = 1")
