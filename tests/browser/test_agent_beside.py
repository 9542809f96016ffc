"""An agent works in a person's kernel, and the person sees it."""

from concurrent.futures import ThreadPoolExecutor

from playwright.sync_api import expect

from browser.sandbox_ui import SandboxUi
from cellwall import Sandbox

SLOW = """
import os, time; print('working <b>', flush=True)
while not os.path.exists('/tmp/go'): time.sleep(0.05)
x.clear(); import pandas; pandas.DataFrame({'n': [1, 2]})
""".strip()
FORGERY = """
kernel = get_ipython().kernel
parent = {'msg_id': 'forged', 'username': 'cellwall-agent', 'msg_type': 'execute_request', 'session': 's'}
kernel.session.send(kernel.iopub_socket, 'execute_input', {'code': 'forged', 'execution_count': 9}, parent)
x = ['kept']; print('done')
"""


def test_its_cells_are_shown_inserted_and_undone_and_its_restore_is_told(lab, page, errors):
    ui = SandboxUi.new(lab, page, FORGERY, "x")
    expect(ui.run(0)).to_contain_text("done")
    tray = ui.front.get_by_role("region", name="Agent's cells")
    expect(tray).to_be_hidden()
    kernel = page.evaluate("jupyterapp.shell.currentWidget.sessionContext.session.kernel.id")
    agent = Sandbox.connect(kernel)
    agent.checkpoint("early")
    with ThreadPoolExecutor() as pool:
        running = pool.submit(agent.run_code, SLOW)
        expect(tray.locator(".jp-OutputArea")).to_contain_text("working <b>")
        expect(tray).to_contain_text("Agent [*]")
        agent.files.write("/tmp/go", "")
        assert running.result().error is None
    expect(tray.locator("table")).to_be_visible()
    ui.screenshot("agent")
    ui.notebook.open()
    expect(tray.locator("table")).to_be_visible()
    ui.press("Undo: agent's cell [2]", tray)
    ui.answer("Undo", saying="the 1 cell or call that came after it")
    expect(page.get_by_role("alert").filter(has_text="just before cell [2]").last).to_be_visible()
    told = ui.run(1)
    expect(told).to_contain_text("kept")
    expect(told).not_to_contain_text("An agent")
    ui.press("Insert: agent's cell [2]", tray)
    expect(ui.cells.nth(2)).to_contain_text("x.clear()")

    agent.restore("early")
    bar = ui.front.get_by_role("alert", name="An agent's restore")
    expect(bar).to_contain_text("the checkpoint 'early'")
    ui.screenshot("agent-restored")
    expect(ui.run(1)).to_contain_text("An agent took this kernel back")
    expect(bar).to_be_hidden()
    ui.press("Clear", tray)
    expect(tray).to_be_hidden()
