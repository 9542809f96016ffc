"""Each output of examples/gallery.ipynb draws and responds. CELLWALL_SCREENSHOTS keeps a picture of each."""

import os
from pathlib import Path

import pytest
from playwright.sync_api import expect

from browser import gallery
from browser.gallery import CELLS, CHECKS, room_of, shell_of
from browser.sandbox_ui import SandboxUi
from support.kernels import SANDBOX

pytestmark = pytest.mark.timeout(600)
THOROUGH = pytest.mark.thorough


def wear(notebook, theme):
    page = notebook.page
    page.evaluate(
        "theme => { jupyterapp.commands.execute('apputils:change-theme', {theme}) }", f"JupyterLab {theme}"
    )
    expect(page.locator("body")).to_have_attribute("data-jp-theme-name", f"JupyterLab {theme}")
    expect(page.locator("#jupyterlab-splash")).to_have_count(0)


def output(notebook, name):
    (shown := notebook.output(list(CELLS).index(name))).evaluate(
        "node => node.scrollIntoView({block: 'center'})"
    )
    return shown


def keep_picture(shown, name):
    if folder := os.environ.get("CELLWALL_SCREENSHOTS"):
        shown.screenshot(path=Path(folder, f"gallery-{name}.png"))


def run(lab, page, kernel):
    notebook = lab.notebook(page, kernel, list(CELLS.values()))
    notebook.run_all()
    assert notebook.errors() == []
    return notebook


@pytest.fixture(scope="module")
def notebook(lab, new_page):
    with new_page() as page:
        yield (opened := run(lab, page, SANDBOX))
        wear(opened, "Light")


@pytest.fixture(
    scope="module",
    params=[
        "Light-live",
        pytest.param("Dark-reloaded", marks=THOROUGH),
        pytest.param("Light-asleep", marks=THOROUGH),
    ],
)
def when(request, notebook):
    theme, moment = request.param.split("-")
    wear(notebook, theme)
    if moment != "live":
        notebook.save()
        notebook.open()
    if moment == "asleep":
        expect(output(notebook, "counter").locator("iframe")).to_be_visible()
        SandboxUi(notebook).rest("POST", "hibernate")
    return request.param


@pytest.mark.parametrize("name", CHECKS)
def test_it_draws_responds_and_fits(notebook, when, name):
    shown = output(notebook, name)
    try:
        CHECKS[name](shown)
        if name not in gallery.UNFRAMED:
            gallery.expect_fit(shown)
            ink = "rgb(255, 255, 255)" if when.startswith("Dark") else "rgba(0, 0, 0, 0.87)"
            expect(room_of(shown).locator("body")).to_have_css("color", ink)
            for frame in (shell_of(shown), room_of(shown)):
                expect(frame.locator("html")).to_have_css("color-scheme", when.partition("-")[0].lower())
    finally:
        keep_picture(shown, f"{name}-sandbox-{when}")


@THOROUGH
def test_what_is_drawn_follows_a_change_of_theme(notebook):
    plot = room_of(output(notebook, "plotly")).locator(".bglayer .bg")
    for theme, colour in (("Dark", "rgb(37, 42, 51)"), ("Light", "rgb(229, 236, 246)")):
        wear(notebook, theme)
        expect(plot).to_have_css("fill", colour)
        gallery.altair_container(output(notebook, "altair-container"))
        for name in CHECKS:
            keep_picture(output(notebook, name), f"{name}-sandbox-{theme}-switched")


@THOROUGH
def test_the_gallery_runs_on_the_stock_kernel_too(lab, page):
    """For the pictures to compare. What it would fetch from a CDN stays blank there."""
    notebook = run(lab, page, "python3")
    for theme, moment in (("Dark", "live"), ("Light", "live"), ("Dark", "reloaded"), ("Light", "reloaded")):
        wear(notebook, theme)
        if moment == "reloaded":
            notebook.save()
            notebook.open()
        if moment == "live":  # After a reload, the stock kernel's widgets do not always come back.
            expect(output(notebook, "counter").get_by_role("button", name="Count 0")).to_be_visible()
            expect(output(notebook, "figure-widget").locator(".bars .point")).to_have_count(3)
        for name in CHECKS:
            if (shown := output(notebook, name)).is_visible():
                keep_picture(shown, f"{name}-stock-{theme}-{moment}")
