"""Replies on the shell, control and stdin channels."""

import pytest
from jupyter_kernel_test.msgspec_v5 import get_msg_content_validator

from cellwall.outputs import OutputFilter

BUNDLE = {"data": {"text/html": "<b onclick=f()>a</b>"}, "metadata": {"isolated": True}}


def reply(msg_type, content):
    return OutputFilter("frame").reply(msg_type, content)


@pytest.mark.parametrize(
    ("msg_type", "content"),
    [
        ("execute_reply", {"payload": [{"source": "page", **BUNDLE}]}),
        ("execute_reply", {"user_expressions": {"a": {"status": "ok", **BUNDLE}}}),
        ("inspect_reply", {"found": True, **BUNDLE}),
        ("debug_reply", {"command": "richInspectVariables", "body": BUNDLE}),
        ("debug_reply", {"command": "variables", "body": BUNDLE}),
    ],
)
def test_every_bundle_in_a_reply_is_filtered(msg_type, content):
    text = str(reply(msg_type, content))
    assert "<b>a</b>" in text and "onclick" not in text and "isolated" not in text


def test_set_next_input_is_shown_and_not_applied():
    payloads = [{"source": "set_next_input", "text": "a = 1", "replace": True}, {"source": "edit_magic"}]
    (payload,) = reply("execute_reply", {"payload": payloads})["payload"]
    assert payload["source"] == "page" and payload["data"]["text/plain"].endswith("\na = 1")


@pytest.mark.parametrize(
    "kind", ["inspect", "complete", "is_complete", "history", "comm_info", "kernel_info", "shutdown"]
)
def test_an_empty_reply_is_made_well_formed(kind):
    get_msg_content_validator(f"{kind}_reply", 3).validate(reply(f"{kind}_reply", {}))


def test_an_error_reply_keeps_its_error():
    error = {"status": "error", "ename": "E", "evalue": "v", "traceback": ["t"], "execution_count": 3}
    assert reply("execute_reply", {**error, "cellwall": {}}) == {
        **error,
        "payload": [],
        "user_expressions": {},
    }


def test_kernel_info_cannot_choose_an_exporter_or_a_help_page():
    usual = {"text": "Python Reference", "url": "https://docs.python.org/3.11"}
    info = reply(
        "kernel_info_reply",
        {
            "language_info": {
                "version": "3.11.7",
                "nbconvert_exporter": "os.system",
                "file_extension": "/../a",
            },
            "help_links": [usual, {"text": "a", "url": "javascript:f()"}, {"url": "https://host/a"}],
        },
    )
    assert info["help_links"] == [usual]
    language = info["language_info"]
    assert [language[key] for key in ("version", "nbconvert_exporter", "file_extension")] == [
        "3.11.7",
        "python",
        ".py",
    ]


def test_comm_info_lists_only_comms_that_were_let_through():
    guard = OutputFilter("frame")
    guard.from_client("comm_open", {"comm_id": "a", "target_name": "echo"})
    listed = {"a": {"target_name": "jupyter.widget"}, "b": {"target_name": "jupyter.widget"}}
    assert guard.reply("comm_info_reply", {"comms": listed})["comms"] == {"a": {"target_name": "echo"}}


@pytest.mark.parametrize(
    ("msg_type", "content"),
    [
        ("input_request", {"prompt": "Name: ", "password": True}),
        ("is_complete_reply", {"status": "incomplete", "indent": "    "}),
        ("history_reply", {"status": "ok", "history": [[1, 1, "a"], [1, 2, ["b", None]]]}),
        ("create_subshell_reply", {"status": "ok", "subshell_id": "0b6e-41"}),
        ("list_subshell_reply", {"status": "ok", "subshell_id": ["0b6e-41"]}),
        (
            "complete_reply",
            {"status": "ok", "matches": ["a"], "cursor_start": 0, "cursor_end": 1, "metadata": {}},
        ),
        ("interrupt_reply", {"status": "ok"}),
    ],
)
def test_honest_replies_are_unchanged(msg_type, content):
    assert reply(msg_type, content) == content


def test_an_unknown_reply_keeps_only_its_status():
    assert reply("new_reply", {"status": "ok", **BUNDLE}) == {"status": "ok"}
