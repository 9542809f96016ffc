"""Coverage-guided fuzzing of the output filter, and the rules that its results must keep.

    pip install atheris
    python tests/fuzz/fuzz_filter.py -max_total_time=120

The seeded property tests apply the same rules, and need no atheris.
"""

import json
import re
import sys
from html.parser import HTMLParser

# Pieces that are known to confuse parsers of HTML, CSS, Markdown or TeX.
# fmt: off
FRAGMENTS = [
    *(f"<{tag}>" for tag in (
        "a", "article", "b", "button", "div", "form", "iframe", "li", "math", "mglyph", "noscript", "object",
        "p", "plaintext", "script", "select", "style", "svg", "table", "td", "template", "textarea", "title",
        "wbr", "xmp",
    )),
    *(f"</{tag}>" for tag in ("a", "article", "b", "div", "li", "p", "script", "style", "svg", "table")),
    "<img ", "<a ", "<p ", "<video ", "<input type=checkbox ", "<!--", "-->", "<![CDATA[", "<", ">", "/>",
    " src=", " href=", " style=", " class=", " id=", " srcset=", " onerror=", " data-commandlinker-command=",
    "<img src=//host/a onerror=f()>", '<p style="position:fixed;inset:0">', "<style>p{color:red}</style>",
    "http://host/a", "//host", "javascript:f()", "java\tscript:", "data:text/html,", "data:image/png;base64,",
    "url(", "\\75rl(", "image-set(", "@import ", "@media print{", "background:", "color:red", "~ *", "body",
    "/*", "*/", "{", "}", ";", ",", "(", ")", '"', "'", "=", " ", "\n", "\n\n", "\0", "\\", "\ud800", "é",
    "&lt;", "&quot;", "&#92;", "&", "![a](", "[a](", "[a]: ", "[a]", "```", "mermaid", "`", "@@0@@", "$",
    "\\style", "\\sty", "le", "jp-Dialog", "a",
]
# fmt: on
MARKUP_TYPES = ["text/html", "text/markdown", "image/svg+xml", "text/latex", "application/javascript"]
PUBLISHED_TYPES = [
    *("stream", "error", "display_data", "update_display_data", "execute_result", "clear_output"),
    *("comm_open", "comm_msg", "comm_close", "debug_event"),
]
REPLY_TYPES = [
    *("execute_reply", "inspect_reply", "complete_reply", "is_complete_reply", "kernel_info_reply"),
    *("history_reply", "comm_info_reply", "usage_reply", "debug_reply", "shutdown_reply", "input_request"),
    *("create_subshell_reply", "list_subshell_reply"),
]
PASSIVE_TYPES = {
    *("text/plain", "text/csv", "text/html", "text/markdown", "text/latex", "application/json"),
    *("image/png", "image/jpeg", "image/gif", "image/webp", "image/bmp", "image/svg+xml"),
    "application/vnd.jupyter.widget-view+json",
}
# fmt: off
KEYS = [
    "data", "metadata", "transient", "display_id", "name", "text", "ename", "traceback", "status", "payload",
    "source", "user_expressions", "body", "matches", "history", "comms", "help_links", "url", "language_info",
    "comm_id", "target_name", "method", "state", "states", "buffer_paths", "content", "_model_name", "value",
    "description", "outputs", "output_type", "children", "layout", "target", "icon", "titles", "model_id",
    "cellwall", "isolated", "application/vnd.cellwall.status+json", *sorted(PASSIVE_TYPES),
]
WORDS = [
    "ok", "error", "page", "set_next_input", "update", "echo_update", "custom", "update_states", "stream",
    "display_data", "jupyter.widget", "echo", "control", "HTML", "Output", "Label", "IPY_MODEL_HTML", "value",
]
# fmt: on
WIDGETS = ["HTML", "Output", "Label", "Image", "Link", "Layout"]

_ACTIVE_TAGS = {"script", "object", "embed", "link", "meta", "base", "form", "svg", "math", "button", "frame"}
_ACTIVE_CSS = re.compile(r"(?<![\w-])(?:url|image-set)\(|@import|\\|<", re.IGNORECASE)


class _Inspector(HTMLParser):
    """Written apart from the filter's allow-lists, on another parser, as a second opinion."""

    def __init__(self, frames_allowed):
        super().__init__()
        self.frames_allowed = frames_allowed

    def handle_starttag(self, tag, attributes):
        assert tag not in _ACTIVE_TAGS
        attributes = {name: value or "" for name, value in attributes}
        if tag == "iframe":
            assert self.frames_allowed and attributes["sandbox"] == "allow-scripts"
            assert attributes["srcdoc"].startswith(
                '<!doctype html><meta http-equiv="Content-Security-Policy"'
            )
            # The shell's three stores of data, and its own script.
            assert (
                attributes["srcdoc"].lower().count("<script") == attributes["srcdoc"].count("</script") == 4
            )
        for name, value in attributes.items():
            assert not name.startswith(("on", "data-")) and name not in (
                "srcset",
                "name",
                "background",
                "ping",
            )
            if name in ("src", "poster"):
                assert value.lower().startswith(("data:image/", "data:audio/", "data:video/"))
            if name == "href":
                assert re.match(r"(?i)https?://|mailto:|#", value) or ":" not in value
            if name == "style":
                assert not _ACTIVE_CSS.search(value)

    def handle_data(self, data):
        if self.cdata_elem == "style":
            assert not _ACTIVE_CSS.search(data)
            for selectors in re.findall(r"(?:^|[{}])\s*([^{}@\s][^{}]*)\{", data):
                assert all(
                    re.match(r"\s*\.cellwall-\w+\s*(?:$|\s[^\s+~])", one) for one in selectors.split(",")
                )


def check_html(html, frames_allowed):
    _Inspector(frames_allowed).feed(html)


def check_bundle(holder, scripts):
    data = holder["data"]
    assert data.keys() <= PASSIVE_TYPES
    assert not {"cellwall", "isolated"} & holder.get("metadata", {}).keys()
    check_html(data.get("text/html", ""), frames_allowed=scripts != "block")
    assert not re.search(r"<[A-Za-z]|\]\(", data.get("text/markdown", ""))
    assert not re.search(r"(?i)<script|onerror\s*=", data.get("image/svg+xml", ""))
    assert not re.search(r"\$.*\\style(?![A-Za-z])", data.get("text/latex", ""))


def check_published(output, scripts):
    json.dumps(output.content)
    assert output.msg_type in PUBLISHED_TYPES
    assert "cellwall" not in output.metadata
    if output.msg_type in ("display_data", "update_display_data", "execute_result"):
        check_bundle(output.content, scripts)
    if output.msg_type == "comm_msg" and output.content["comm_id"] in WIDGETS:
        state = output.content["data"].get("state", {})
        if output.content["comm_id"] == "HTML":
            check_html(state.get("value", ""), frames_allowed=False)
        if output.content["comm_id"] == "Output":
            for shown in state.get("outputs", []):
                if "data" in shown:
                    check_bundle(shown, scripts)


def check_reply(msg_type, reply, scripts):
    json.dumps(reply)
    assert "status" in reply or msg_type in ("debug_reply", "input_request")
    assert all(payload["source"] in ("page", "ask_exit") for payload in reply.get("payload", []))
    for holder in [
        reply,
        reply.get("body", {}),
        *reply.get("payload", []),
        *reply.get("user_expressions", {}).values(),
    ]:
        if "data" in holder:
            check_bundle(holder, scripts)


def filter_with_widgets(scripts):
    """A filter that has a control comm and one widget of each name in WIDGETS, with that name as its id."""
    from cellwall.outputs import Output, OutputFilter
    from cellwall.outputs.widget_models import identity

    output_filter = OutputFilter(scripts)
    output_filter.from_client("comm_open", {"comm_id": "control", "target_name": "jupyter.widget.control"})
    for name in WIDGETS:
        opening = {
            "comm_id": name,
            "target_name": "jupyter.widget",
            "data": {"state": identity(f"{name}Model")},
        }
        output_filter.published(Output("comm_open", opening))
    return output_filter


def try_markup(text, scripts):
    from cellwall.outputs import Output

    output_filter = filter_with_widgets(scripts)
    update = {"method": "update", "state": {"value": text, "description": text}}
    messages = [Output("display_data", {"data": {mime: text}}) for mime in MARKUP_TYPES]
    for message in [*messages, Output("comm_msg", {"comm_id": "HTML", "data": update})]:
        (published,) = output_filter.published(message)
        check_published(published, scripts)
    check_html(published.content["data"]["state"]["description"], frames_allowed=False)


def try_content(content, scripts):
    """Offers the same JSON as every type of message, and as the state of every widget."""
    from cellwall.outputs import Output

    output_filter = filter_with_widgets(scripts)
    update = {"method": "update", "state": content, "buffer_paths": [["value"]]}
    contents = [("comm_msg", {"comm_id": name, "data": update}) for name in WIDGETS]
    contents += [("comm_msg", {"comm_id": "control", "data": {"method": "update_states", **content}})]
    contents += [(msg_type, content) for msg_type in PUBLISHED_TYPES]
    for msg_type, offered in contents:
        for published in output_filter.published(Output(msg_type, offered, content, [b"http://host/a"])):
            check_published(published, scripts)
    for msg_type in REPLY_TYPES:
        check_reply(msg_type, output_filter.reply(msg_type, content), scripts)
    output_filter.load(json.loads(json.dumps(output_filter.save())))


def _text(source):
    return "".join(
        source.PickValueInList(FRAGMENTS) if source.ConsumeIntInRange(0, 7) else source.ConsumeUnicode(4)
        for _ in range(source.ConsumeIntInRange(0, 30))
    )


def _object(source, depth):
    return {source.PickValueInList(KEYS): _json(source, depth) for _ in range(source.ConsumeIntInRange(0, 4))}


def _json(source, depth):
    match source.ConsumeIntInRange(0, 5 if depth else 2):
        case 0:
            return source.PickValueInList([None, True, -1, 2**70, 0.5])
        case 1:
            return source.PickValueInList(WORDS)
        case 2:
            return _text(source)
        case 3:
            return [_json(source, depth - 1) for _ in range(source.ConsumeIntInRange(0, 3))]
    return _object(source, depth - 1)


def main():
    import atheris

    with atheris.instrument_imports(include=["cellwall"]):
        import cellwall.outputs  # noqa: F401

    def try_input(data):
        source = atheris.FuzzedDataProvider(data)
        scripts = source.PickValueInList(["ask", "frame", "block"])
        if source.ConsumeBool():
            try_markup(_text(source), scripts)
        else:
            try_content(_object(source, depth=4), scripts)

    atheris.Setup([sys.argv[0], "-timeout=5", *sys.argv[1:]], try_input)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
