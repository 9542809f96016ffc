"""Comms and widgets."""

import json

import ipywidgets
import pytest
from ipywidgets.widgets.widget import _registry

from cellwall.outputs import Output, OutputFilter, comms
from cellwall.outputs.widget_models import MEDIA_MODELS, MODELS, identity

ACTIVE = "<img src=//host/a onerror=f()>"
PNG = b"\x89PNG\r\n\x1a\n"
VIEW = "application/vnd.jupyter.widget-view+json"


@pytest.fixture
def guard():
    return OutputFilter("frame")


def open_widget(guard, comm_id, model, buffer=None, **state):
    data = {"state": {**identity(f"{model}Model"), **state}, "buffer_paths": [["value"]]}
    content = {"comm_id": comm_id, "target_name": "jupyter.widget", "data": data}
    return guard.published(Output("comm_open", content, {}, [] if buffer is None else [buffer]))


def update(guard, comm_id, method="update", **state):
    return guard.published(
        Output("comm_msg", {"comm_id": comm_id, "data": {"method": method, "state": state}})
    )


def state_of(outputs):
    return outputs[0].content["data"]["state"]


def test_a_plain_comm_carries_data_and_buffers_both_ways(guard):
    opening = {"comm_id": "a", "target_name": "echo", "data": {"html": ACTIVE}}
    sent = Output("comm_open", {**opening, "target_module": "code"}, {"k": 1, "cellwall": {}}, [b"\0"])
    assert guard.published(sent) == [Output("comm_open", opening, {"k": 1}, [b"\0"])]
    guard.from_client("comm_open", {"comm_id": "b", "target_name": "echo"})
    answer = Output("comm_msg", {"comm_id": "b", "data": {"n": 1}}, {}, [b"\xff"])
    assert guard.published(answer) == [answer]
    assert guard.comms == {"a": "echo", "b": "echo"}
    guard.from_client("comm_close", {"comm_id": "b"})
    guard.published(Output("comm_close", {"comm_id": "a"}))
    assert guard.comms == {} and guard.published(answer) == []


@pytest.mark.parametrize("target", ["jupyter.widget.control", "hv-extension-comm", "bokeh", "cellwall"])
def test_the_guest_cannot_open_a_target_that_acts_in_the_page(guard, target):
    (note,) = guard.published(Output("comm_open", {"comm_id": "a", "target_name": target}))
    assert note.msg_type == "display_data" and target in note.content["data"]["text/plain"]
    assert guard.comms == {}


def test_the_guest_cannot_answer_a_target_that_acts_in_the_page(guard):
    guard.from_client("comm_open", {"comm_id": "a", "target_name": "hv-extension-comm"})
    assert guard.published(Output("comm_msg", {"comm_id": "a", "data": {"html": ACTIVE}})) == []


def test_the_table_of_models_matches_ipywidgets():
    core = {key[2]: key for key, _ in _registry.items() if key[0].startswith("@jupyter-widgets/")}
    del core["DOMWidgetModel"]
    assert {name: (key[0], key[3], key[5]) for name, key in core.items()} == MODELS


def test_the_default_state_of_every_core_widget_passes_unchanged(guard):
    needs = {"SelectionSlider": {"options": "ab"}, "SelectionRangeSlider": {"options": "ab"}}
    checked = 0
    for key, widget_class in _registry.items():
        if key[2] not in MODELS or key[2] in MEDIA_MODELS or key[2].endswith("LinkModel"):
            continue
        widget = widget_class(**needs.get(widget_class.__name__, {}))
        state = json.loads(json.dumps(widget.get_state()))
        assert state_of(open_widget(guard, widget.model_id, key[2].removesuffix("Model"), **state)) == state
        checked += 1
    ipywidgets.Widget.close_all()
    assert checked == len(MODELS) - 5


@pytest.mark.parametrize("model", ["HTML", "HTMLMath"])
@pytest.mark.parametrize("method", ["update", "echo_update"])
def test_html_values_are_sanitised_on_every_route(guard, model, method):
    for outputs in open_widget(guard, "a", model, value=ACTIVE), update(guard, "a", method, value=ACTIVE):
        assert state_of(outputs)["value"].startswith("<img><div")


def test_text_values_are_left_alone_and_cannot_choose_an_html_view(guard):
    state = state_of(open_widget(guard, "a", "Text", value=ACTIVE, _view_name="HTMLView"))
    assert (state["value"], state["_view_name"]) == (ACTIVE, "TextView")
    changed = state_of(update(guard, "a", _model_name="HTMLModel", _view_module="anywidget"))
    assert changed == identity("TextModel")
    assert state_of(update(guard, "a", _view_name="HTMLView")) == {}


@pytest.mark.parametrize(
    ("description", "expected"),
    [("a < b & c", "a < b & c"), ("<b>a</b><img src=a>", "<b>a</b>"), ("<img src=a>", "<\u2060img src=a>")],
)
def test_a_description_is_safe_as_text_and_as_html(guard, description, expected):
    assert state_of(open_widget(guard, "a", "Checkbox", description=description))["description"] == expected


@pytest.mark.parametrize(
    ("model", "key", "value"),
    [
        ("LabelStyle", "background", "url(//host/a)"),
        ("Layout", "border_top", r"\75rl(a)"),
        ("Button", "icon", ACTIVE),
        ("IntSlider", "readout_format", "<img src=a>"),
        ("IntSlider", "value", ACTIVE),
        ("Box", "layout", f"IPY_MODEL_{ACTIVE}"),
        ("Box", "_dom_classes", "jp-Dialog"),
        ("Image", "format", "url"),
        ("Box", "_esm", "f()"),
    ],
)
def test_a_field_that_breaks_its_rule_is_left_out(guard, model, key, value):
    assert key not in state_of(open_widget(guard, "a", model, **{key: value}))


def test_an_output_widgets_outputs_are_filtered(guard):
    outputs = [{"output_type": "display_data", "data": {"text/html": ACTIVE}}, {"output_type": "other"}]
    (kept,) = state_of(open_widget(guard, "a", "Output", outputs=outputs))["outputs"]
    assert "host" not in kept["data"]["text/html"]


def test_one_allowance_covers_all_the_markup_in_a_message(guard):
    outputs = [{"output_type": "display_data", "data": {"text/html": "<br>" * 50_000}}] * 4
    kept = state_of(open_widget(guard, "a", "Output", outputs=outputs))["outputs"]
    assert kept[0]["data"]["text/html"] == "<br>" * 50_000
    assert "too large" in kept[-1]["data"]["text/plain"]


def test_media_widgets_carry_only_embedded_data(guard):
    (image,) = open_widget(guard, "a", "Image", PNG, format="url")
    assert (state_of([image])["format"], image.buffers) == ("png", [PNG])
    for comm_id, value in ("b", b"http://host/a"), ("c", b"<svg onload='f()'/>"):
        (image,) = open_widget(guard, comm_id, "Image", value, format="svg+xml")
        assert state_of([image])["format"] == "url" and image.buffers[0].startswith(b"data:image/svg+xml;")
    video, note = open_widget(guard, "d", "Video", b"#EXTM3U\nhttp://host/a")
    assert video.buffers == [b""] and note.msg_type == "display_data"


def test_a_buffer_cannot_stand_in_for_a_checked_field(guard):
    (opened,) = open_widget(guard, "a", "HTML", ACTIVE.encode())
    assert opened.buffers == [] and opened.content["data"]["buffer_paths"] == []


@pytest.mark.parametrize(
    ("source", "target", "allowed"),
    [
        (("IntSlider", "value"), ("IntText", "value"), True),
        (("Text", "value"), ("Textarea", "value"), True),
        (("IntSlider", "value"), ("Label", "value"), True),
        (("Text", "value"), ("HTML", "value"), False),
        (("Text", "value"), ("Label", "value"), False),
        (("Text", "value"), ("Text", "_view_name"), False),
        (("Text", "value"), ("Image", "format"), False),
    ],
)
def test_a_browser_side_link_cannot_carry_text_past_its_check(guard, source, target, allowed):
    open_widget(guard, "a", source[0])
    open_widget(guard, "b", target[0])
    ends = {"source": ["IPY_MODEL_a", source[1]], "target": ["IPY_MODEL_b", target[1]]}
    assert ("target" in state_of(open_widget(guard, "c", "DirectionalLink", **ends))) == allowed


def test_a_third_party_widget_becomes_a_note(guard):
    state = state_of(open_widget(guard, "a", "HTML", _model_module="anywidget", _esm="f()"))
    assert state.keys() == {*identity("HTMLModel"), "value"} and "from anywidget" in state["value"]
    assert update(guard, "a", value=ACTIVE) == []
    (shown,) = guard.published(Output("display_data", {"data": {VIEW: {"model_id": "a"}}}))
    assert "from anywidget" in shown.content["data"]["text/plain"]


def test_the_states_sent_to_a_reloaded_page_are_filtered(guard):
    open_widget(guard, "a", "HTML")
    open_widget(guard, "b", "Image")
    guard.from_client("comm_open", {"comm_id": "c", "target_name": "jupyter.widget.control"})
    claimed = {"model_name": "TextModel", "state": {**identity("TextModel"), "value": ACTIVE}}
    data = {
        "method": "update_states",
        "states": {"a": claimed, "b": {}, "never-opened": claimed},
        "buffer_paths": [["a", "state", "value"], ["b", "state", "value"]],
    }
    (answer,) = guard.published(Output("comm_msg", {"comm_id": "c", "data": data}, {}, [b"<b>", PNG]))
    states = answer.content["data"]["states"]
    assert list(states) == ["a", "b"] and states["a"]["model_name"] == "HTMLModel"
    assert "host" not in states["a"]["state"]["value"]
    assert (answer.content["data"]["buffer_paths"], answer.buffers) == ([["b", "state", "value"]], [PNG])


def test_widgets_keep_working_after_a_restore(guard):
    open_widget(guard, "a", "HTML")
    restored = OutputFilter("frame")
    restored.load(json.loads(json.dumps(guard.save())))
    assert restored.comms == {"a": "jupyter.widget"}
    assert state_of(update(restored, "a", value="<b onclick=f()>"))["value"].startswith("<b></b>")
    restored.load({})
    assert restored.comms == {} and update(restored, "a", value="a") == []


def test_a_widget_id_never_comes_back_as_another_model(guard):
    earlier = OutputFilter("frame")
    open_widget(earlier, "a", "Text")
    open_widget(guard, "a", "HTML")
    guard.published(Output("comm_close", {"comm_id": "a"}))
    assert open_widget(guard, "a", "Text") == []
    assert guard.published(Output("comm_open", {"comm_id": "a", "target_name": "echo"})) == []
    guard.load(earlier.save())
    assert update(guard, "a", value=ACTIVE) == []


def test_the_table_of_comms_is_bounded(guard, monkeypatch):
    monkeypatch.setattr(comms, "MAX_COMMS", 2)
    outputs = [open_widget(guard, comm_id, "Text")[0] for comm_id in "abc"]
    assert [output.msg_type for output in outputs] == ["comm_open", "comm_open", "display_data"]
    assert list(guard.comms) == ["a", "b"]
