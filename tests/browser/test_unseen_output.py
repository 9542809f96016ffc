"""A notebook that is opened again shows what its cells printed while it was closed."""

from playwright.sync_api import expect

from browser.sandbox_ui import SandboxUi
from cellwall import Sandbox

LONG = """
import os, time
def wait_for(name):
    while not os.path.exists(f'/tmp/{name}'): time.sleep(0.05)
shown = display('waiting', display_id=True); print('one', flush=True)
wait_for('closed'); print('two <b>', flush=True)
wait_for('opened'); print('three', flush=True)
wait_for('seen')
""".strip()


def test_a_run_all_is_shown_whole_and_goes_on_in_a_new_tab(lab, page, errors):
    first = SandboxUi.new(lab, page, LONG, "shown.update('done'); 6 * 7")
    kernel = page.evaluate("jupyterapp.shell.currentWidget.sessionContext.session.kernel.id")
    files = Sandbox.connect(kernel).files
    first.start()
    expect(first.notebook.output(0)).to_contain_text("one")
    page.goto("about:blank")
    files.write("/tmp/closed", "")
    lab.visit(page, first.notebook.path)
    long, last = (first.notebook.output(index) for index in range(2))
    prompts = first.cells.locator(".jp-InputPrompt")
    expect(long).to_have_text("'waiting'one\ntwo <b>\n")
    expect(prompts).to_have_text(["[*]:", "[ ]:"])
    files.write("/tmp/opened", "")
    expect(long).to_have_text("'waiting'one\ntwo <b>\nthree\n")
    files.write("/tmp/seen", "")
    expect(last).to_contain_text("42")
    expect(long).to_have_text("'done'one\ntwo <b>\nthree\n")
    expect(prompts).to_have_text(["[1]:", "[2]:"])
    first.screenshot("unseen")

    # What the user has cleared and saved stays away. The agent's cell shows that the page has caught up.
    first.notebook.command("notebook:clear-all-cell-outputs")
    first.notebook.save()
    Sandbox.connect(kernel).run_code("print('by an agent')")
    first.notebook.open()
    expect(first.front.get_by_role("region", name="Agent's cells")).to_contain_text("by an agent")
    expect(prompts).to_have_text(["[ ]:", "[ ]:"])
