"""Outputs that leave the notebook, as an export or a picture, and those that name its files."""

import io
import re
import subprocess

import nbconvert
import nbformat
import pytest
import requests
from PIL import Image
from playwright.sync_api import expect

from browser.gallery import allow, room_of
from browser.lab import wait_until
from browser.sandbox_ui import SandboxUi
from support.environments import CHECKOUT, make_uv_environment
from support.kernels import SANDBOX

PLOTLY = "import plotly.graph_objects as go; go.Figure(go.Bar(y=[2, 1]))"
ALTAIR = "import altair as alt; alt.Chart(alt.Data(values=[{'y': 2}])).mark_bar().encode(y='y:Q')"
STYLER = "import pandas as pd; pd.DataFrame({'a': [1, 2]}).style.highlight_max()"
BOKEH = """
from bokeh.plotting import figure, output_notebook, show
output_notebook(); chart = figure(height=250, tools='save'); chart.line([1, 2], [2, 1]); show(chart)"""
PLAYER = """
import matplotlib.pyplot as plt, matplotlib.animation, IPython.display as d
figure = plt.figure(figsize=(4, 1)); plt.close()
d.HTML(matplotlib.animation.FuncAnimation(figure, lambda n: figure.suptitle(n), 3).to_jshtml())"""
FILES = """
from IPython.display import *; from PIL import Image as Drawn
Drawn.new('RGB', (30, 20)).save('a pic.png')
open('page.js', 'w').write("document.write('<p>ran</p>')")
open('page.html', 'w').write('<img src="a%20pic.png"><script src="page.js"></script>')
open('clip.webm', 'wb').write(b'\\x1a\\x45\\xdf\\xa3' + bytes(40))
display(Markdown('![](a%20pic.png)'), HTML('<img src="a pic.png" width=30>'), Video('clip.webm'))
"""
TASKS = '- [x] [done](https://example.com/a) https://example.com/b\n```python\nprint("a")\n```'
WIDTHS = "images => images.filter(each => each.checkVisibility()).map(each => each.naturalWidth)"


def test_an_export_shows_charts_offline_or_else_their_pictures(lab, page):
    ui = SandboxUi.new(lab, page, PLOTLY, ALTAIR, STYLER)
    expect(room_of(ui.run(0)).locator(".bars .point")).to_have_count(2)
    ui.run(1), ui.run(2)
    wait_until(
        lambda: "</iframe><img" in ui.notebook.save().cells[0].outputs[0].data["text/html"], "the still"
    )
    ui.notebook.open()
    expect(room_of(ui.notebook.output(0)).locator(".bars .point")).to_have_count(2)
    assert ui.notebook.output(0).locator("img").evaluate_all(WIDTHS) == []
    saved, viewer = ui.notebook.save(), page.context.new_page()
    assert saved.cells[0].outputs[0].data["text/html"].count("</iframe><img") == 1
    viewer.route("**/*", lambda route: route.abort())

    def exported(query):
        address = f"{lab.url}nbconvert/html/{ui.notebook.path}?{query}"
        return requests.get(address, headers={"Authorization": f"token {lab.token}"}).text

    viewer.set_content(exported("sanitize_html=false"))
    first, second = viewer.locator(".jp-OutputArea-output").all()[:2]
    expect(room_of(first).locator(".bars .point")).to_have_count(2)
    expect(room_of(second).locator("canvas[aria-label]")).to_be_visible()
    others = {
        name: nbconvert.get_exporter(name)().from_notebook_node(saved)[0]
        for name in ("html", "slides", "markdown")
    }
    # As GitHub shows it.
    others["no script"] = re.sub(r"(?s)<iframe.*?</iframe>| style=\"[^\"]*\"", "", others["markdown"])
    for name, markup in (others | {"sanitised": exported("sanitize_html=true")}).items():
        viewer.set_content(markup)
        widths = viewer.locator("img").evaluate_all(WIDTHS)
        assert len(widths) == 2 and widths[0] > 400 and widths[1] > 0, name
        assert not re.search("<(article|iframe)", viewer.locator("body").inner_text()), name


def test_a_person_saves_a_charts_picture(lab, page):
    ui = SandboxUi.new(lab, page, PLOTLY, ALTAIR, BOKEH)
    for index, button in enumerate(("[data-title^=Download]", ".save button", ".bk-tool-icon-save")):
        room = allow(ui.run(index)) if index == 2 else room_of(ui.run(index))
        room.locator("#chart").hover(position={"x": 20, "y": 20})
        room.locator(button).first.click()
        with page.expect_download() as download:
            ui.answer("Save", saying="Save This Picture?")
        picture = Image.open(download.value.path())
        assert picture.format == "PNG" and len(picture.getcolors(1 << 20)) > 2


def test_files_beside_the_notebook_a_player_and_markdown_with_links_are_shown(lab, page):
    texts = (f"Markdown({each!r})" for each in (TASKS, f"<b>With a tag, the host renders it.</b>\n\n{TASKS}"))
    ui = SandboxUi.new(lab, page, FILES, "IFrame('page.html', 300, 100)", PLAYER, *texts)
    shown = ui.run(0)
    expect(shown.locator("video")).to_have_attribute("src", re.compile("^data:video/webm"))
    assert shown.locator("img").evaluate_all(WIDTHS) == [30, 30]
    room = allow(ui.run(1))
    expect(room.locator("p")).to_have_text("ran")
    assert room.locator("img").evaluate_all(WIDTHS) == [30]
    buttons = allow(shown := ui.run(2)).locator(".anim-buttons button")
    expect(buttons).to_have_count(9)
    assert all(each.bounding_box()["height"] > 15 for each in buttons.all())
    expect(shown).not_to_contain_text("was not loaded")
    for shown in (ui.run(3), ui.run(4)):
        for part, count in (("input:checked", 1), ("a[href^=https]", 2), ("code span", 2)):
            expect(shown.locator(part).nth(count - 1)).to_be_visible()
    ui.screenshot("files")


def test_the_badge_is_whole_with_a_destination_open(lab, page):
    ui = SandboxUi.new(lab, page, "1")
    ui.run(0)
    ui.rest("POST", "grants", {"kind": "network", "subject": "a-rather-long-name.of-a-service.example.com"})
    ui.expect_badge("a-rather")
    for width in range(900, 1700, 100):
        page.set_viewport_size({"width": width, "height": 900})
        page.wait_for_timeout(200)
        pill, room = (page.locator(each).bounding_box() for each in (".cw-Badge-pill", ".cw-Badge"))
        assert pill["x"] > room["x"] - 1 and page.locator(".cw-Badge-pill").evaluate(
            "e => e.scrollWidth <= e.clientWidth"
        ), width


def test_charts_that_run_their_own_script_follow_the_dark_theme(lab, page):
    widgets = "import plotly.graph_objects as go; go.FigureWidget(go.Bar(y=[2, 1]), {'height': 250})"
    ui = SandboxUi.new(
        lab, page, BOKEH, widgets, f"{ALTAIR.replace('; ', '; alt.JupyterChart(')}.properties(height=120))"
    )
    page.evaluate("jupyterapp.commands.execute('apputils:change-theme', {theme: 'JupyterLab Dark'})")
    try:
        expect(page.locator("body")).to_have_attribute("data-jp-theme-light", "false")
        for index, drawn in enumerate((".bk-Figure", ".js-plotly-plot", ".vega-embed .marks")):
            chart = allow(ui.run(index)).locator(drawn).first

            def is_dark(chart=chart):
                colours = Image.open(io.BytesIO(chart.screenshot())).convert("L").histogram()
                return sum(colours[240:]) < sum(colours) / 50 and sum(map(bool, colours)) > 20

            wait_until(is_dark, f"{drawn} to be dark", 20)
        ui.screenshot("dark")
    finally:
        page.evaluate("jupyterapp.commands.execute('apputils:change-theme', {theme: 'JupyterLab Light'})")
        expect(page.locator("body")).to_have_attribute("data-jp-theme-light", "true")


@pytest.mark.thorough
@pytest.mark.timeout(600)
def test_voila_shows_charts(page, tmp_path):
    wanted = str(CHECKOUT), "voila", "plotly", "altair", "vl-convert-python"
    python = make_uv_environment(tmp_path / "env", *wanted).python
    cells = [nbformat.v4.new_code_cell(each) for each in (PLOTLY, ALTAIR)]
    kernelspec = {"name": SANDBOX, "display_name": SANDBOX, "language": "python"}
    (folder := tmp_path / "project").mkdir()
    nbformat.write(
        nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernelspec}), folder / "a.ipynb"
    )
    command = [python, "-m", "voila", "a.ipynb", "--no-browser", "--Voila.ip=127.0.0.1"]
    with (
        (log := tmp_path / "log").open("wb") as output,
        subprocess.Popen(command, cwd=folder, stderr=output) as voila,
    ):
        try:
            page.goto(wait_until(lambda: re.search(r"http://\S+", log.read_text()), "Voilà")[0])
            frames = page.locator(".jp-OutputArea-output:has(.cellwall-frame)")
            expect(room_of(frames.first).locator(".bars .point")).to_have_count(2)
            expect(room_of(frames.nth(1)).locator("canvas[aria-label]")).to_be_visible()
        finally:
            voila.terminate()
