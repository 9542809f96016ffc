"""Nothing reaches the network before a person's click. `scripts=frame` and the click itself are the controls."""

import pytest
from playwright.sync_api import expect

from browser import signals
from browser.gallery import allow, room_of, shell_of, until
from browser.lab import IN_EACH_BROWSER
from support.kernels import SANDBOX

pytestmark = [IN_EACH_BROWSER, pytest.mark.timeout(600)]


def run(lab, page, kernel, listeners, attempts):
    cells = [signals.SETUP, *(listeners.aim(name, code) for name, code in attempts.items())]
    notebook = lab.notebook(page, kernel, cells)
    notebook.run_all()
    assert notebook.errors() == []
    return notebook, {name: notebook.output(index) for index, name in enumerate(attempts, 1)}


def expect_scripts_to_wait(shown):
    for name in (*signals.SCRIPTS, *signals.CONNECTING):
        expect(shell_of(shown[name]).get_by_role("button", name="Run interactive output")).to_be_enabled()


def press_everything(shown):
    expect_scripts_to_wait(shown)
    for name in signals.PLOTLY:
        shown[name].scroll_into_view_if_needed()
        expect(room_of(shown[name]).locator(".main-svg").first).to_be_attached()
    expect(links := room_of(shown["plotly-link"]).locator("text a")).not_to_have_count(0)
    for link in links.all():
        link.click(force=True)
    for name in signals.VEGA:
        shown[name].scroll_into_view_if_needed()
        room_of(shown[name]).get_by_role("img", name="Chart").click()
    for name in signals.MERMAID:
        expect(shown[name]).to_contain_text(
            "Mermaid diagram was withheld" if "image" in name else "flowchart"
        )
    expect_scripts_to_wait(shown)


def test_nothing_signals_before_the_click(lab, everyday_page, thorough):
    attempts = signals.SCRIPTS | signals.CONNECTING | signals.PLOTLY | signals.VEGA | signals.MERMAID
    with signals.listening() as listeners:
        notebook, shown = run(lab, everyday_page, SANDBOX, listeners, attempts)
        press_everything(shown)
        if thorough:
            notebook.save()
            notebook.open()
            press_everything(shown)
        assert listeners.heard() == set()
        allow(shown["webrtc"])
        until(listeners.heard, "the script that was allowed")
        assert listeners.heard() == {"webrtc"}


def test_with_scripts_frame_the_same_cells_signal_at_once(lab, everyday_page, engine):
    attempts = signals.SCRIPTS | (signals.CONNECTING if engine == "chromium" else {})
    with signals.listening() as listeners:
        run(lab, everyday_page, lab.add_kernel("framed", "--scripts", "frame"), listeners, attempts)
        expect_all(listeners, attempts)


def expect_all(listeners, names):
    try:
        until(lambda: listeners.heard() == set(names), "every attempt")
    finally:
        assert listeners.heard() == set(names)


@pytest.mark.thorough
def test_the_same_specs_signal_where_their_library_has_a_document(lab, page):
    """On the stock kernel, JupyterLab draws them in its page."""
    names = ("plotly-urls", "plotly-maps", "vega-urls", *signals.MERMAID)
    attempts = {name: (signals.PLOTLY | signals.VEGA | signals.MERMAID)[name] for name in names}
    with signals.listening() as listeners:
        _, shown = run(lab, page, "python3", listeners, {"assignment": signals.VEGA_IN_A_PAGE} | attempts)
        expect_all(listeners, attempts)
        page.on("dialog", lambda leaving: leaving.accept())
        shown["assignment"].locator("canvas").evaluate("node => { setTimeout(() => node.click(), 100) }")
        page.wait_for_timeout(1000)
        expect_all(listeners, [*attempts, "assignment"])
