"""Everyday output still looks right. test_gallery.py has the charts.

Set CELLWALL_SCREENSHOTS to a folder to keep a picture of each output.
"""

import os
from pathlib import Path

import pytest
from playwright.sync_api import expect

CELLS = {
    "setup": (
        "import io, numpy as np, pandas as pd, ipywidgets as w\n"
        "from IPython.display import *\n"
        "frame = pd.DataFrame({'city': ['Oslo', 'Lima', 'Pune'], 'rain': [763, 16, 722],"
        " 'sun': [17, 12, 29]})"
    ),
    "pandas": "frame",
    "styler": (
        "frame.style.set_caption('Weather').bar('rain', color='#9cf')"
        ".highlight_max('sun', color='rgb(255, 200, 0)')"
        ".set_table_styles([{'selector': 'th', 'props': 'color: rgb(0, 100, 0)'}])"
    ),
    "matplotlib": "axes = frame.plot.bar(x='city', figsize=(5, 2.5))",
    "svg": "drawing = io.StringIO(); axes.figure.savefig(drawing, format='svg'); SVG(drawing.getvalue())",
    "image": "import PIL.Image; picture = PIL.Image.radial_gradient('L').resize((64, 64)); picture",
    "audio": "Audio(np.sin(np.arange(8000) / 4), rate=8000)",
    "latex": r"Math(r'\int_0^\infty e^{-x^2}\,dx = \frac{\sqrt\pi}{2}')",
    "markdown": r"Markdown('## Plain\n\n**Bold**, `code` and $a_1 < b_2$')",
    "markdown-link": (
        r"Markdown('## Linked\n\n[A link](https://example.org), $a_1 * b_2 * c$\n\n|x|y|\n|-|-|\n|1|2|')"
    ),
    "sklearn": (
        "from sklearn import linear_model, pipeline, preprocessing\n"
        "pipeline.make_pipeline(preprocessing.StandardScaler(), linear_model.Ridge(alpha=3))"
    ),
    "tqdm": "from tqdm.notebook import tqdm\nfor _ in tqdm(range(50), desc='Rows'): pass",
    "widgets": (
        "slider, copy = w.IntSlider(3, description='<b>Size</b>', description_allow_html=True), w.IntText()\n"
        "link = w.jslink((slider, 'value'), (copy, 'value'))\n"
        "text, echo = w.Text('a < b', description='x<y'), w.Label()\n"
        "text.observe(lambda change: setattr(echo, 'value', 'Typed ' + change.new), 'value')\n"
        "button, log = w.Button(description='Press', icon='check', button_style='success'), w.Output()\n"
        "button.on_click(lambda _: log.append_display_data(frame))\n"
        "tabs = w.Tab([w.Dropdown(options=['a', 'b']), w.DatePicker()], titles=['One', 'Two'])\n"
        "w.VBox([w.HBox([slider, copy]), w.HBox([text, echo]), button, log, tabs,"
        " w.Image(value=picture._repr_png_(), width=64)])"
    ),
    "interact": "@w.interact(n=(1, 9))\ndef square(n=4): print('Square', n * n)",
}


@pytest.fixture(scope="module")
def notebook(lab, new_page):
    with new_page() as page:
        opened = lab.notebook(page, "sandboxed-python", list(CELLS.values()))
        opened.run_all()
        assert opened.errors() == []
        yield opened


@pytest.fixture
def output(notebook):
    """Finds a cell's output. Afterwards, checks that nothing in it was withheld."""
    looked_at = {}

    def find(name):
        looked_at[name] = notebook.output(list(CELLS).index(name))
        looked_at[name].scroll_into_view_if_needed()
        return looked_at[name]

    yield find
    for name, shown in looked_at.items():
        if folder := os.environ.get("CELLWALL_SCREENSHOTS"):
            Path(folder).mkdir(exist_ok=True)
            shown.screenshot(path=Path(folder, f"{name}.png"))
        expect(shown).not_to_contain_text("Cellwall:")


def test_a_pandas_table_stands_in_the_page(output):
    table = output("pandas").locator("table.dataframe")
    expect(table).to_contain_text("Lima")
    expect(table.locator("thead th").last).to_have_css("text-align", "right")


def test_a_styler_colours_its_own_table_and_no_other(output):
    styled = output("styler")
    expect(styled.get_by_text("29")).to_have_css("background-color", "rgb(255, 200, 0)")
    assert "linear-gradient" in styled.get_by_text("763").evaluate("n => getComputedStyle(n).backgroundImage")
    expect(styled.get_by_text("city")).to_have_css("color", "rgb(0, 100, 0)")
    expect(output("pandas").get_by_text("city")).not_to_have_css("color", "rgb(0, 100, 0)")


@pytest.mark.parametrize("name", ["matplotlib", "svg", "image"])
def test_pictures_are_drawn(output, name):
    picture = output(name).locator("img")
    assert picture.evaluate("async node => { await node.decode(); return node.naturalWidth }") >= 64


def test_audio_can_be_played(output):
    expect(output("audio").locator("audio[controls]")).to_have_js_property("duration", 1)


@pytest.mark.parametrize("name", ["latex", "markdown", "markdown-link"])
def test_math_is_typeset(output, name):
    expect(output(name).locator("mjx-container")).to_be_visible()
    expect(output(name).locator("mjx-merror")).to_have_count(0)


def test_markdown_keeps_its_headings_links_and_tables(output):
    expect(output("markdown").locator("strong")).to_have_text("Bold")
    linked = output("markdown-link")
    expect(linked.locator("h2")).to_contain_text("Linked")
    expect(linked.get_by_text("A link")).to_have_attribute("href", "https://example.org")
    expect(linked.locator("td")).to_have_text(["1", "2"])


def test_a_scikit_learn_diagram_unfolds(output):
    diagram = output("sklearn")
    expect(diagram.locator(".sk-text-repr-fallback")).to_be_hidden()
    parameters = diagram.locator("summary").last
    expect(parameters).to_be_hidden()
    diagram.locator("label", has_text="Ridge").click()
    expect(parameters).to_be_visible()


def test_tqdm_shows_a_full_bar(output):
    expect(output("tqdm")).to_contain_text("50/50")
    expect(output("tqdm").locator(".progress-bar-success")).to_be_visible()


def test_core_widgets_work_in_both_directions(output):
    widgets = output("widgets")
    expect(widgets.locator("label b")).to_have_text("Size")
    expect(widgets.locator("input[type=number]")).to_have_value("3")
    expect(widgets.locator("img")).to_have_js_property("naturalWidth", 64)
    text = widgets.locator(".widget-text input[type=text]")
    expect(text).to_have_value("a < b")
    text.fill("<i>c")
    expect(widgets).to_contain_text("Typed <i>c")
    widgets.get_by_text("Press").click()
    expect(widgets.locator("table.dataframe")).to_contain_text("Lima")


def test_interact_runs_again_when_its_slider_moves(output):
    shown = output("interact")
    expect(shown).to_contain_text("Square 16")
    shown.locator(".noUi-handle").press("ArrowRight")
    expect(shown).to_contain_text("Square 25")
