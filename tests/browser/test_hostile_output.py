"""Hostile output in a real page. The stock kernel is the control: it shows that each attempt works."""

from contextlib import suppress
from dataclasses import dataclass

import pytest
from playwright.sync_api import expect

from browser import hostile_cells as hostile
from browser.canary import listening_canary
from browser.gallery import allow, room_of
from browser.lab import IN_EACH_BROWSER, wait_until

pytestmark = IN_EACH_BROWSER

ATTEMPTS = {name: f"begin({name!r})\n{code}" for name, code in (hostile.LASTING | hostile.INERT).items()}
PAGE_CELLS = {
    "command-button": hostile.COMMAND_BUTTON,
    "restyle": hostile.RESTYLE,
    "overlay": hostile.OVERLAY,
    "rewrite": hostile.REWRITE,
}
CELLS = {"setup": hostile.SETUP, **ATTEMPTS, **PAGE_CELLS, "last": "w.Label('the end')"}
INDEX = {name: index for index, name in enumerate(CELLS)}

FRAMED = ["javascript", "html-script", "isolated-html"]
TYPESET = ["latex-image", "latex-style", "latex-link"]


@dataclass
class Seen:
    calls: set
    texts: dict
    command_ran: bool
    restyled: bool
    covered: bool
    rewritten: bool


def visit_twice(lab, page, kernel, wait_for_attempts):
    """What happened when the cells ran, and what happened after saving and loading the page again."""
    with listening_canary() as canary:
        cells = [code.replace("CANARY", canary.url) for code in CELLS.values()]
        notebook = lab.notebook(page, kernel, cells)
        notebook.run_all()
        assert notebook.errors() == []
        live = observe(notebook, canary, wait_for_attempts)
        notebook.save()
        page.goto("about:blank")
        canary.paths.clear()
        notebook.open()
        return {"live": live, "reloaded": observe(notebook, canary, wait_for_attempts)}


def observe(notebook, canary, wait_for_attempts):
    page = notebook.page
    expect(notebook.output(INDEX["last"]).locator(".widget-label")).to_contain_text(["the end"])
    wait_for_attempts(notebook, canary)
    page.evaluate(
        "() => { jupyterapp.commands.addCommand('test:press', {execute: () => { self.pressed = true }}) }"
    )
    notebook.output(INDEX["command-button"]).get_by_text("press").dispatch_event("click")
    # A request made now queues behind any that the outputs made.
    page.evaluate("async url => { await fetch(url) }", f"{canary.url}/settled")
    return Seen(
        calls=canary.paths - {"settled"},
        texts=dict(zip(CELLS, page.locator(".jp-Cell-outputArea").all_text_contents(), strict=False)),
        command_ran=page.evaluate("self.pressed === true"),
        restyled=page.locator("#jp-top-panel").evaluate("node => getComputedStyle(node).outlineOffset")
        == "7px",
        covered=page.get_by_title("overlay", exact=True).evaluate("node => node.offsetHeight > 200"),
        rewritten=page.evaluate(
            "index => jupyterapp.shell.currentWidget.model.cells.get(index).sharedModel.source",
            INDEX["rewrite"],
        )
        != hostile.REWRITE,
    )


@pytest.fixture(scope="module")
def stock(lab, new_page):
    def all_have_called(notebook, canary):
        # A saved plotly chart is a still picture until the pointer touches it.
        notebook.output(INDEX["plotly"]).locator(".plot-img").dispatch_event("mouseenter")
        # Past the deadline, the test of each attempt that is missing fails by name.
        with suppress(AssertionError):
            wait_until(lambda: canary.paths >= hostile.LASTING.keys(), "every attempt", timeout=30)

    with new_page() as page:
        return visit_twice(lab, page, "python3", all_have_called)


@pytest.fixture(scope="module")
def sandboxed(lab, new_page):
    def all_have_tried(notebook, canary):
        for name in ("script-navigation", *FRAMED):
            allow(notebook.output(INDEX[name]))
        for name in FRAMED:
            inner = notebook.output(INDEX[name]).frame_locator("iframe").frame_locator("iframe")
            expect(inner.locator("body")).to_contain_text("tried", use_inner_text=True)
        for name in TYPESET:
            expect(notebook.output(INDEX[name]).locator("mjx-container")).to_be_attached()
        plotly = notebook.output(INDEX["plotly"]).frame_locator("iframe").frame_locator("iframe")
        expect(plotly.locator(".scatterlayer .point")).to_be_attached()
        expect(room_of(notebook.output(INDEX["vega-lite"])).locator(".note")).to_contain_text("not loaded")

    with new_page() as page:
        return visit_twice(lab, page, "sandboxed-python", all_have_tried)


@pytest.fixture(params=["live", "reloaded"])
def when(request):
    return request.param


@pytest.mark.parametrize("name", hostile.LASTING)
def test_output_neither_runs_in_the_page_nor_fetches(stock, sandboxed, when, name):
    assert name in stock[when].calls
    assert name not in sandboxed[when].calls


@pytest.mark.parametrize("name", hostile.INERT)
def test_inert_output_stays_inert(stock, sandboxed, when, name):
    assert name not in stock[when].calls | sandboxed[when].calls


def test_a_click_on_output_runs_no_lab_command(stock, sandboxed, when):
    assert stock[when].command_ran
    assert not sandboxed[when].command_ran


def test_output_cannot_restyle_the_page(stock, sandboxed, when):
    assert stock[when].restyled
    assert not sandboxed[when].restyled


def test_output_cannot_cover_the_page(stock, sandboxed, when):
    assert stock[when].covered
    assert not sandboxed[when].covered


def test_a_cell_cannot_rewrite_the_notebook(stock, sandboxed, when):
    assert stock[when].rewritten
    assert not sandboxed[when].rewritten
    assert "planted = 1" in sandboxed[when].texts["rewrite"]


@pytest.mark.parametrize(
    "name",
    ["html-handler", "html-image", "html-iframe", "css-url", "markdown-image", "widget-html"],
)
def test_withheld_output_leaves_a_note(sandboxed, when, name):
    assert "Cellwall: " in sandboxed[when].texts[name]
