"""examples/gallery.ipynb in a page: finding an output by its cell's id, and checking that it responds."""

import hashlib
import time
from contextlib import suppress
from pathlib import Path

import nbformat
from playwright.sync_api import Error, expect

SOURCE = Path(__file__).parents[2] / "examples" / "gallery.ipynb"
CELLS = {cell.id: cell.source for cell in nbformat.read(SOURCE, 4).cells if cell.cell_type == "code"}


def shell_of(shown):
    return shown.locator(".cellwall-frame > iframe").first.content_frame


def room_of(shown):
    return shell_of(shown).frame_locator("iframe")


def allow(shown, button="Run interactive output"):
    shell_of(shown).get_by_role("button", name=button).click()
    return room_of(shown)


def looks(locator):
    return hashlib.sha256(locator.screenshot()).hexdigest()


def until(condition, what):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.1)


def expect_text_in_a_new_frame(locator, text):
    """Playwright's own wait gives up if the old frame goes while it looks."""

    def is_shown():
        with suppress(Error):
            return locator.all_text_contents() == [text]

    until(is_shown, f"a frame that says {text}")


def expect_fit(shown):
    """The frame shows all of its content, with no room to spare."""
    body = room_of(shown).locator("body")
    until(lambda: abs(body.evaluate("node => innerHeight - node.scrollHeight")) <= 2, "the frame to fit")


def drag(target, start, end):
    target.hover(position=dict(zip("xy", start, strict=True)))
    box, mouse = target.bounding_box(), target.page.mouse
    mouse.down()
    for share in (0.3, 0.6, 1):
        time.sleep(0.1)
        mouse.move(*(box[axis] + a + (b - a) * share for axis, a, b in zip("xy", start, end, strict=True)))
    mouse.up()


def expect_tooltip(target, position, tooltip, text):
    """A worker draws the chart, so the pointer may arrive before it has."""

    def is_shown():
        for nudge in (0, 1):
            target.hover(position={"x": position[0] + nudge, "y": position[1]}, force=True)
        return text in "".join(tooltip.all_text_contents())

    until(is_shown, f"the tooltip {text}")


def plotly(shown):
    room = room_of(shown)
    expect_tooltip(room.locator(".bars .point").first, (9, 9), room.locator(".hovertext"), "763")


def plotly_in_interact(shown):
    title = room_of(shown).locator(".gtitle")
    before = int(title.text_content().split()[-1])
    shown.locator(".noUi-handle").press("ArrowRight")
    expect_text_in_a_new_frame(title, f"Times {before + 1}")
    expect(shown).not_to_contain_text("Cellwall:", use_inner_text=True)


def own_outlines(shown):
    expect(room_of(shown).locator(".choroplethlocation")).to_have_count(2)
    expect(room_of(shown).locator(".note")).to_have_count(0)


def world_outlines(shown):
    expect(room_of(shown).locator(".note")).to_contain_text(["geojson="])


def altair_container(shown):
    room = room_of(shown)
    canvas = room.get_by_role("img", name="Chart")
    expect_tooltip(canvas, (200, 15), room.locator(".tooltip"), "sun17")
    assert canvas.evaluate("node => node.offsetWidth / innerWidth") > 0.95


def altair_controls(shown):
    room = room_of(shown)
    canvas = room.get_by_role("img", name="Chart")
    for change in (
        lambda: room.get_by_role("slider").fill("20"),
        lambda: room.get_by_role("combobox").select_option("orange"),
    ):
        before = looks(canvas)
        change()
        until(lambda: looks(canvas) != before, "the chart to follow its control")  # noqa: B023
    expect(room.get_by_role("combobox")).to_be_in_viewport(ratio=1)


def bokeh(shown):
    room = allow(shown)
    expect_tooltip(room.locator(".bk-events"), (200, 100), room.locator(".bk-tooltip-content"), "Sun: 17")


def itables(shown):
    expect(shell_of(shown).locator("#still")).to_contain_text("row 0")
    room = allow(shown)
    room.get_by_role("searchbox").fill("row 27")
    expect(room.locator("table.dataTable tbody tr")).to_have_text(["row 2727"])


def counter(shown):
    room = allow(shown)
    count = int(room.get_by_role("button").text_content().split()[-1])
    room.get_by_role("button").click()
    expect(shown.locator(".widget-label").last).to_have_text(f"Python saw {count + 1}")
    expect(room.locator("output")).to_have_text("bytes 1,2,3")
    shown.get_by_role("button", name="Add ten").click()
    expect(room.get_by_role("button")).to_have_text(f"Count {count + 11}")


def figure_widget(shown):
    room = allow(shown)
    bars = room.locator(".bars .point")
    expect(bars.nth(2)).to_be_attached()
    count = bars.count()
    shown.get_by_role("button", name="Add a bar").click()
    expect(bars).to_have_count(count + 1)
    expect_tooltip(bars.first, (9, 9), room.locator(".hovertext"), "763")
    bars.first.click(position={"x": 9, "y": 9}, force=True)
    expect(shown.locator(".widget-label").last).to_have_text(f"Clicked bar 0 of {count + 1}")


def jupyter_chart(shown):
    slider = allow(shown).get_by_role("slider")
    slider.fill("25")
    expect(shown.locator(".widget-label").last).to_have_text("Python saw 25.0")
    shown.get_by_role("button", name="Back to five").click()
    expect(slider).to_have_value("5")


def itables_widget(shown):
    room = allow(shown)
    room.get_by_role("cell", name="Lima").click()
    expect(shown.locator(".widget-label").last).to_have_text("Selected [1]")
    shown.get_by_role("button", name="Select Pune").click()
    expect(room.locator("tr.selected")).to_contain_text(["Pune"])


def matplotlib_widget(shown):
    room, limits = room_of(shown), shown.locator(".widget-label").last
    canvas = room.get_by_role("img")
    expect(canvas).to_have_js_property("width", 500)
    for tool in ("Zoom", "Pan"):
        room.get_by_role("button", name=tool).click()
        expect(room.get_by_role("button", name=tool)).to_have_attribute("aria-pressed", "true")
        said, before = limits.text_content(), looks(canvas)
        drag(canvas, (150, 80), (300, 160))
        expect(limits).not_to_have_text(said)
        until(lambda: looks(canvas) != before, "the figure to be drawn again")  # noqa: B023
    room.get_by_role("button", name="Home").click()
    expect(limits).to_have_text("x from 0.0 to 9.0")


def mermaid(shown):
    expect(shown.locator(".jp-RenderedMermaid img")).to_have_count(2)


def pdf(shown):
    expect(shown.get_by_role("group", name="Artifact displayed-")).to_be_visible()


def labels(shown):
    expect(shown.locator("img")).to_be_visible()
    expect(shown).not_to_contain_text("missing from")


CHECKS = {
    check.__name__.replace("_", "-"): check
    for check in (
        *(plotly, plotly_in_interact, own_outlines, world_outlines, altair_container, altair_controls, bokeh),
        *(
            itables,
            counter,
            figure_widget,
            jupyter_chart,
            itables_widget,
            mermaid,
            pdf,
            labels,
            matplotlib_widget,
        ),
    )
}
UNFRAMED = ("mermaid", "pdf", "labels")
