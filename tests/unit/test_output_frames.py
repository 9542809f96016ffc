"""Charts, the question before script, sealed widgets and Mermaid, as the filter sees them."""

import json
import re
from html import unescape

import pytest

from cellwall.outputs import Output, OutputFilter, notes
from cellwall.store.chart_libraries import nearest_library
from cellwall.store.home import Home
from fuzz.fuzz_filter import check_html

PLOTLY = "application/vnd.plotly.v1+json"
FIGURE = {"data": [{"name": "</script><script>'&lt;<!--"}]}
ANYWIDGET = {"_model_module": "anywidget", "_model_name": "AnyModel"}


def new_filter(scripts="ask"):
    made = OutputFilter(scripts, {"plotly": ("plotly-1", "PACKED"), "vega": ("vega-1", "PACKED")}.get)
    made.meet_page("page")
    return made


def shown(data, session="page", made=None):
    (output,) = (made or new_filter()).published(Output("display_data", {"data": data}), session)
    return output.content["data"]


def order_of(data):
    check_html(data["text/html"], frames_allowed=True)
    return json.loads(re.search("id=order>(.*?)</script>", unescape(data["text/html"]))[1])


@pytest.mark.parametrize(
    "mime",
    [
        PLOTLY,
        "application/vnd.vegalite.v5+json",
        "application/vnd.vegalite.v6.json",
        "application/vnd.vega.v5+json",
    ],
)
def test_a_chart_is_drawn_from_its_data_and_carries_its_library_only_where_no_page_supplies_it(mime):
    bundle = {mime: FIGURE, "text/html": "<script>guest()</script>"}
    order = order_of(data := shown(bundle))
    assert (order["content"], order["asks"], list(data)) == (FIGURE, False, ["text/html"])
    assert "PACKED" not in data["text/html"] and "guest()" not in data["text/html"]
    assert "PACKED" in shown(bundle, "nbclient")["text/html"]


def test_a_chart_that_cannot_be_drawn_says_why():
    assert "needs plotly" in shown({PLOTLY: FIGURE}, made=OutputFilter("ask"))["text/plain"]
    blocked = shown({PLOTLY: FIGURE, "image/png": "AAAA"}, made=new_filter("block"))["text/html"]
    assert blocked == '<img src="data:image/png;base64,AAAA">' + notes.as_html(notes.SCRIPT_BLOCKED)


def test_script_waits_behind_its_picture_or_its_sanitised_text():
    page = {"text/html": "<b onclick=f()>a</b><script>f()</script>"}
    assert (order_of(shown(page))["asks"], order_of(shown(page))["still"]) == (True, "<b>a</b>")
    assert order_of(shown(page | {"image/png": "AAAA"}))["still"] == '<img src="data:image/png;base64,AAAA">'
    assert not order_of(shown(page, made=new_filter("frame")))["asks"]


@pytest.mark.parametrize(
    "data", [{PLOTLY: FIGURE}, {"text/html": "<b>a</b><script>f()</script>"}, {"text/javascript": "f()"}]
)
def test_a_frame_that_comes_back_through_an_output_widget_is_made_again_and_not_trusted(data):
    first = shown(data)
    assert shown(first) == first
    forged = first["text/html"].replace('"asks":true', '"asks":false')
    order = order_of(shown({"text/html": forged.replace('"still":"', '"still":"&lt;img src=//host&gt;')}))
    assert order["asks"] == (PLOTLY not in data) and "//host" not in order["still"]
    assert "<iframe" not in shown(first, made=new_filter("block"))["text/html"]


def opened(made, state, paths=()):
    content = {
        "comm_id": "a",
        "target_name": "jupyter.widget",
        "data": {"state": state, "buffer_paths": list(paths)},
    }
    (output,) = made.published(Output("comm_open", content, {}, [b"%d" % n for n in range(len(paths))]))
    return output.content["data"], list(output.buffers)


def test_a_sealed_widgets_fields_and_buffers_cannot_act_on_the_page():
    fields = {
        "_view_name": "HTMLView",
        "_shell": "forged",
        "style": "<b>",
        "a b": 1,
        "rows": [None, {}],
        "layout": "<b>",
    }
    paths = [
        ["rows", 0],
        ["rows", 1, "__proto__"],
        ["rows", 1, "constructor", "prototype", "a"],
        ["rows", "length"],
        [0],
        ["blob"],
    ]
    data, buffers = opened(new_filter(), ANYWIDGET | fields, paths)
    state = data["state"]
    assert (state["_view_name"], state["_model_module"]) == ("SealedView", "cellwall-lab")
    assert '"asks":true' in state["_shell"]
    assert {key for key in state if key[0] != "_"} == {
        "sealed:_shell",
        "sealed:style",
        "sealed:rows",
        "sealed:layout",
    }
    assert (data["buffer_paths"], buffers) == ([["sealed:rows", 0], ["sealed:blob"]], [b"0", b"5"])


@pytest.mark.parametrize(
    ("made", "module", "advice"),
    [
        (OutputFilter("ask"), "anywidget", "Lab extension"),
        (new_filter("block"), "anywidget", "scripts=block"),
        (new_filter(), "bqplot", "FigureWidget"),
        (new_filter(), "ipydatagrid", "ITable"),
        (new_filter(), "unheard-of", "built on anywidget"),
    ],
)
def test_a_widget_that_cannot_work_says_what_to_use(made, module, advice):
    state = opened(made, ANYWIDGET | {"_model_module": module})[0]["state"]
    assert state["_model_name"] == "HTMLModel" and advice in state["value"]


@pytest.mark.parametrize(
    "source",
    [
        'graph TD\r\n A["a < b<br>c"] <--> B{Yes?}\r\n B -->|no| C(x)\r\n classDef hot fill:#f9f,stroke-width:4px;\r\n',
        "%% A comment\nsequenceDiagram\n Ada->>Bo: Hello, 世界",
        "classDiagram\n Animal <|-- Duck\n <<interface>> Animal",
    ],
)
def test_a_plain_diagram_passes(source):
    assert shown({"text/vnd.mermaid": source}) == {"text/vnd.mermaid": source}
    fenced = {"text/markdown": f"# Title\n\n```mermaid\n{source}\n```\n"}
    assert shown(fenced) == fenced


@pytest.mark.parametrize(
    "source",
    [
        *(
            f"graph TD\n{line}"
            for line in ("a[<img src=x>]", "a@{img: x}", "click a x", "a;click a x", "a[#60;]", "a[![b](x)]")
        ),
        *(
            f"graph TD\n{line}"
            for line in (
                "style a fill:url(x)",
                "classDef a b}body{color:red",
                "a\r%%{init: {}}%%",
                "a[$$x$$]",
            )
        ),
        "---\nconfig: {}\n---\ngraph TD",
        "classDiagram\nclass A~img src=x~",
        'sequenceDiagram\rproperties a: {"icon": "x"}',
        'sequenceDiagram properties a: {"icon": "x"}',
        'sequenceDiagram\nloop\nend properties a: {"icon": "x"}',
        "C4Context",
    ],
)
def test_any_other_diagram_is_withheld(source):
    assert shown({"text/vnd.mermaid": source})["text/plain"] == notes.as_plain(notes.DIAGRAM)
    assert "text/markdown" not in shown({"text/markdown": f"```mermaid\n{source}\n```"})


def test_a_notebook_from_elsewhere_gets_the_nearest_library_and_no_other_file(tmp_path):
    home = Home(tmp_path)
    for name in ("plotly-1", "plotly-2"):
        (home.libraries / f"{name}.js.gz").touch()
    assert nearest_library(home, "plotly-1").name == "plotly-1.js.gz"
    assert nearest_library(home, "plotly-../../x").parent == home.libraries
    assert nearest_library(home, "vega-1") is nearest_library(home, "*-1") is None
