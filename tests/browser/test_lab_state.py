"""What the page says of the kernel's state is true, holds still, and is in a user's words."""

import pytest
from playwright.sync_api import expect

from browser.sandbox_ui import SandboxUi

WATCH_MARKS = """() => {
    window.marked = [];
    const notebook = jupyterapp.shell.currentWidget.content;
    new MutationObserver(changes => changes.forEach(({target, oldValue}) => {
        if (oldValue === null) window.marked.push(notebook.widgets.findIndex(cell => cell.node === target));
    })).observe(notebook.node, {subtree: true, attributeOldValue: true, attributeFilter: ['data-cellwall-stale']});
}"""


def restart(ui):
    ui.page.evaluate("() => jupyterapp.shell.currentWidget.sessionContext.restartKernel()")


def restore(ui, name):
    ui.press(f"Restore: {name}")
    ui.answer("Restore")
    expect(
        ui.page.get_by_role("alert").filter(has_text=f'Restored sandbox checkpoint "{name}"').last
    ).to_be_visible()


@pytest.mark.thorough
def test_a_run_after_a_restart_is_marked_though_its_prompt_number_is_the_checkpoints(lab, page):
    ui = SandboxUi.new(lab, page, "x = 1", "import os; y = os.urandom(4).hex(); y")
    ui.open_panel()
    ui.run(0)
    ui.run(1)
    ui.checkpoint("one")
    restart(ui)
    ui.page.evaluate(
        "() => jupyterapp.shell.currentWidget.sessionContext.session.kernel.requestExecute({code: '0'}).done.then(() => 0)"
    )
    ui.run(1)
    expect(ui.cells.nth(1).locator(".jp-InputPrompt")).to_have_text("[2]:")
    restart(ui)
    restore(ui, "one")
    ui.screenshot("restarted-and-restored")
    ui.expect_stale(1)

    ui.notebook.save()
    ui.notebook.open()
    ui.expect_stale(1)
    ui.notebook.command("cellwall:fork")
    expect(page.get_by_role("tab", name="test-fork.ipynb")).to_be_visible()
    page.wait_for_function("jupyterapp.shell.currentWidget.context.path.endsWith('fork.ipynb')")
    ui.expect_stale(1)
    ui.run(1)
    ui.expect_stale()


@pytest.mark.thorough
def test_an_answer_from_before_a_run_does_not_mark_it(lab, page):
    ui = SandboxUi.new(lab, page, "x = 1", "x = 2", "x = 3")
    ui.open_panel()
    ui.run(0)
    ui.checkpoint("one")
    ui.run(1)
    restore(ui, "one")
    ui.expect_stale(1)
    page.evaluate(WATCH_MARKS)

    # The server answers a poll, and the answer is held up until two cells have run.
    held = []
    page.route("**/cellwall/v1/sandboxes?*", lambda route: held.append((route, route.fetch())))

    def next_poll():
        while not held:
            page.wait_for_timeout(50)  # Playwright calls the route's handler only while it waits.
        return held.pop()

    route, answer = next_poll()
    ui.run(1)
    ui.run(2)
    route.fulfill(response=answer)
    route, answer = next_poll()
    route.fulfill(response=answer)
    next_poll()
    assert page.evaluate("window.marked") == []
    page.unroute_all(behavior="ignoreErrors")


@pytest.mark.thorough
def test_a_name_in_quotes_asks_before_it_replaces(lab, page):
    ui = SandboxUi.new(lab, page, "x = 1")
    ui.open_panel()
    ui.run(0)
    ui.checkpoint("my best")
    for typed in ('"my best"', " ' my best ' "):
        ui.press("Create sandbox checkpoint")
        ui.answer("Create", typed)
        expect(ui.dialog).to_contain_text('"my best" was saved at')
        ui.screenshot("replace")
        ui.answer("Cancel")


@pytest.mark.thorough
def test_a_fork_of_the_present_state_leaves_no_checkpoint(lab, page):
    ui = SandboxUi.new(lab, page, "x = 41", "print(x)")
    ui.open_panel()
    ui.run(0)
    ui.notebook.command("cellwall:fork")
    expect(ui.panel.get_by_role("heading", level=2)).to_have_text("test-fork.ipynb")
    expect(ui.run(1)).to_have_text("41")
    page.get_by_role("tab", name="test.ipynb").click()
    expect(ui.panel.get_by_role("heading", level=2)).to_have_text("test.ipynb")
    ui.screenshot("forked")
    expect(ui.checkpoints()).to_have_count(0)


@pytest.mark.thorough
def test_a_refused_idle_timeout_is_explained_in_the_panels_words(lab, page):
    (policy := lab.root.parent / "config/cellwall_config.json").parent.mkdir(exist_ok=True)
    policy.write_text('{"Policy": {"ceilings": {"idle_timeout": "1h"}}}')
    try:
        ui = SandboxUi.new(lab, page, "x = 1")
    finally:
        policy.unlink()
    ui.open_panel()
    for typed, said in (
        ("soon", "'soon' is not a time"),
        ("2h", "ceiling of 1 h"),
        ("never", "ceiling of 1 h"),
    ):
        ui.panel.get_by_label("Idle timeout").select_option("other")
        ui.answer("Set", typed)
        expect(ui.dialog).to_contain_text(said)
        ui.screenshot(f"idle-{typed}")
        assert "_" not in ui.dialog.inner_text()
        ui.answer("Close")
