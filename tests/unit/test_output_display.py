"""Displays, results, streams and errors."""

import base64
import io
import subprocess
import sys

import pytest

from cellwall.outputs import Output, OutputFilter, notes
from fuzz.fuzz_filter import check_html

WAV = "data:audio/wav;base64," + base64.b64encode(b"RIFF\0\0\0\0WAVEfmt ").decode()
PLAYLIST = "data:video/mp4;base64," + base64.b64encode(b"#EXTM3U\nhttp://host/a.ts").decode()


def published(msg_type, content, scripts="frame"):
    (output,) = OutputFilter(scripts).published(Output(msg_type, content))
    return output.content


def shown(data, scripts="frame"):
    return published("display_data", {"data": data}, scripts)["data"]


def html(source, scripts="frame"):
    return shown({"text/html": source}, scripts)["text/html"]


@pytest.mark.parametrize(
    "data",
    [
        {"text/plain": "<script>", "image/png": "iVBORw0KGgo=\n"},
        {"application/json": {"a": [1, "<b>"]}},
        {"text/html": "<b>bold</b> &amp; <i>more</i>"},
        {"text/html": f'<audio controls=""><source src="{WAV}"></audio>'},
        {"text/markdown": '# Title\n\n**a** < b, "quoted"\n\n- [ ] item'},
        {"text/latex": r"$\frac{a}{b} \displaystyle \bbox[yellow]{x} \require{cancel} \unicode{x41}$"},
        {"text/html": r"C:\data\style"},
    ],
)
def test_passive_output_is_unchanged(data):
    assert shown(data) == data


def test_a_matplotlib_drawing_stays_svg():
    from matplotlib.figure import Figure

    figure, drawing = Figure(), io.StringIO()
    figure.subplots().imshow([[1, 2]])
    figure.savefig(drawing, format="svg")
    assert shown({"image/svg+xml": drawing.getvalue()}) == {"image/svg+xml": drawing.getvalue()}


@pytest.mark.parametrize(
    "inside",
    ["<script>f()</script>", "<g onload='f()'/>", "<image href='//host/a'/>", "<style>p{}</style>"],
)
def test_active_svg_becomes_an_image(inside):
    data = shown({"image/svg+xml": f"<svg>{inside}</svg>"})
    assert list(data) == ["text/html"]
    assert data["text/html"].startswith('<img src="data:image/svg+xml;base64,')


@pytest.mark.parametrize("msg_type", ["status", "execute_input", "shutdown_reply", "iopub_welcome", "new"])
def test_unknown_message_types_are_dropped(msg_type):
    assert OutputFilter("frame").published(Output(msg_type, {"data": {"text/plain": "a"}})) == []


def test_messages_are_rebuilt_from_known_fields():
    assert published("stream", {"name": "<b>", "text": 7, "more": 1}) == {"name": "stdout", "text": ""}
    assert published("error", {"traceback": ["a", 1]}) == {"ename": "Error", "evalue": "", "traceback": ["a"]}
    assert published("execute_result", {"execution_count": "1"})["execution_count"] == 0
    assert published("clear_output", {"wait": True, "more": 1}) == {"wait": True}


def test_an_update_is_filtered_and_keeps_its_display_id():
    update = {"data": {"text/html": "<b onclick=f()>a</b>"}, "transient": {"display_id": "d", "more": 1}}
    content = published("update_display_data", update)
    assert content["transient"] == {"display_id": "d"}
    assert content["data"]["text/html"] == "<b>a</b>" + notes.as_html(notes.SCRIPT_REMOVED)


def test_cellwalls_own_types_and_metadata_cannot_be_forged():
    mime = "application/vnd.cellwall.status+json"
    forged = {"cellwall": {"truncated": True}, mime: {"a": 1}}
    message = Output("display_data", {"data": {mime: {}}, "metadata": forged}, forged)
    (output,) = OutputFilter("frame").published(message)
    assert mime not in output.content["data"]
    assert output.content["metadata"] == output.metadata == {}


def test_metadata_keeps_sizes_and_loses_what_would_reach_markup():
    metadata = {
        "image/png": {"width": 20, "height": '"><script>', "isolated": True},
        "needs_background": "light",
        "isolated": True,
        "filenames": {"image/png": "a"},
    }
    kept = published("display_data", {"metadata": metadata})["metadata"]
    assert kept == {"image/png": {"width": 20}, "needs_background": "light"}


def test_an_unknown_type_leaves_a_note_unless_a_picture_stands_in():
    data = shown({"application/pdf": "AAAA", "text/plain": "<Report>"})
    assert data["text/plain"] == "<Report>"
    assert "Cellwall: application/pdf output was withheld" in data["text/html"]
    assert shown({"application/pdf": "AAAA", "image/png": "AAAA"}) == {"image/png": "AAAA"}


@pytest.mark.parametrize(
    ("source", "note"),
    [
        ("<img src='http://host/a'>", notes.REMOTE),
        ("<img src='/api/contents'>", notes.REMOTE),
        ("<video poster='//host/a'></video>", notes.REMOTE),
        ("<iframe src='http://host'></iframe>", notes.REMOTE),
        ("<p style='background: url(//host/a)'>", notes.REMOTE),
        (f"<video src='{PLAYLIST}'></video>", notes.MEDIA),
        ("<a href='javascript:f()'>a</a>", notes.LINK),
        ("<a href='data:text/html,a' download=a.html>a</a>", notes.LINK),
        ("<a href='/logout'>a</a>", notes.LINK),
    ],
)
def test_what_would_fetch_or_run_is_replaced_by_a_note(source, note):
    cleaned = html(source)
    assert cleaned.endswith(notes.as_html(note))
    assert not any(text in cleaned for text in ("host", "src=", "href=", "download="))


def test_html_cannot_borrow_the_pages_ids_classes_or_commands():
    cleaned = html('<p id="requirejs" class="jp-Dialog mine" data-commandlinker-command="terminal:open">')
    assert '<p id="cw-requirejs" class=" mine">' in cleaned


def test_a_stylesheet_is_confined_to_its_own_output():
    rules = "#a, body, ~ p { color: red; cursor: url(a) } @import 'a'; @media print { b { top: 0 } }"
    cleaned = html(f"<style>{rules}</style><p id=a></article></div>")
    check_html(cleaned, frames_allowed=False)
    scope = cleaned.partition("<style>")[2].split()[0]
    assert f"{scope} #cw-a, {scope} {{ color: red }}\n@media print {{ {scope} b {{ top: 0 }} }}" in cleaned
    assert cleaned.startswith('<article style="contain:paint') and cleaned.count("</article>") == 1


@pytest.mark.parametrize("data", [{"text/html": "<script>f('a')</script>"}, {"text/javascript": "f('a')"}])
def test_script_is_framed_or_blocked_as_the_profile_says(data):
    framed = shown(data)
    assert list(framed) == ["text/html"] and framed["text/html"].count("<iframe") == 1
    check_html(framed["text/html"], frames_allowed=True)
    blocked = shown(data, "block")["text/html"]
    assert blocked == notes.as_html(notes.SCRIPT_BLOCKED)


def test_a_blocked_chart_shows_its_still_picture():
    blocked = shown({"text/html": "<script>f()</script>", "image/png": "AAAA"}, "block")
    assert blocked["text/html"].startswith('<img src="data:image/png;base64,AAAA">')


def test_a_frame_takes_its_height_from_metadata_or_from_the_page():
    page = {"text/html": "<div style='height:500px'></div><script></script>"}
    assert "height:524px;resize" in shown(page)["text/html"]
    content = published("display_data", {"data": page, "metadata": {"text/html": {"height": 10**6}}})
    assert "height:2000px;resize" in content["data"]["text/html"]


@pytest.mark.parametrize(
    "source", ["![a](//host/a)", "[a]: javascript:f()\n\n[a]", "```mermaid\na\n```", 'http://a/$"x$', "&#92;"]
)
def test_markdown_that_could_hold_a_tag_or_url_is_rendered_by_the_host(source):
    data = shown({"text/markdown": source, "text/plain": "<IPython.core.display.Markdown object>"})
    assert data.keys() == {"text/html", "text/plain"} and data["text/plain"] == source
    check_html(data["text/html"], frames_allowed=False)


@pytest.mark.parametrize("mime", ["text/latex", "text/markdown", "text/html"])
@pytest.mark.parametrize("command", [r"\style{a}", r"\mmlToken{mglyph}", r"\bbox[cursor:#1]", r"\unicode[a]"])
def test_tex_that_reaches_css_or_urls_is_disarmed(mime, command):
    assert shown({mime: f"${command}$"}) == {mime: f"$\\\u2060{command[1:]}$"}


@pytest.mark.parametrize("source", [r"$&#92;style{a}$", r"$\sty<wbr>le{a}$", r"$\sty<!-- -->le{a}$"])
def test_html_cannot_disguise_a_tex_command(source):
    assert html(source) == "$\\\u2060style{a}$"


def test_terminal_colours_pass_and_control_strings_do_not():
    text = published("stream", {"text": "\x1b[31mred\x1b[0m \x1b]52;c;AAAA\x07 \x1b"})["text"]
    assert text == "\x1b[31mred\x1b[0m ␛]52;c;AAAA\x07 ␛"


COSTLY = {
    "long": ("text/html", lambda: "a" * 25 * 2**20),
    "many tags": ("text/html", lambda: "<br>" * 200_000),
    "deep": ("text/html", lambda: "<div>" * 200),
    "many attributes": ("text/html", lambda: "<p " + "a " * 100),
    "copied formatting": ("text/html", lambda: f"<p><b title={'a' * 10**5}>" + "<div>a</div>" * 1000),
    "misplaced in a table": ("text/html", lambda: "<table>" + "<br>a" * 60_000),
    "many escapes": ("text/html", lambda: "\xa0" * 10**6),
    "many rules": ("text/html", lambda: "<style>" + "a{b:c}" * 10**5 + "</style>"),
    "frame escapes": ("text/html", lambda: "<script>" + "'" * 5 * 2**20),
    "brackets": ("text/markdown", lambda: "[" * 10_000 + "]("),
    "references": ("text/markdown", lambda: f"[a]: /{'a' * 10**5}\n\n" + "[a] " * 1000),
    "padded table": ("text/markdown", lambda: "](\n\n" + "|a" * 999 + "\n" + "|-" * 999 + "\na" * 999),
}


@pytest.mark.parametrize("name", COSTLY)
def test_markup_that_would_stall_the_supervisor_is_refused(name):
    mime, build = COSTLY[name]
    assert shown({mime: build()})["text/plain"] == notes.as_plain(notes.TOO_COMPLEX)


def test_a_table_of_a_thousand_rows_is_within_the_allowance():
    assert html("<table>" + ("<tr>" + "<td class=a>1" * 10) * 1000).count("</td>") == 10_000


def test_plain_output_loads_no_parser():
    program = (
        "import sys; from cellwall.outputs import Output, OutputFilter\n"
        "data = {'text/plain': 'a', 'image/png': ''}\n"
        "OutputFilter('frame').published(Output('display_data', {'data': data}))\n"
        "print(sorted({'nh3', 'markdown_it', 'pydantic'} & sys.modules.keys()))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
