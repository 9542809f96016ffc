import random

from cellwall.model.messages import ClientMessage
from cellwall.session.records.transcripts import Transcripts
from cellwall_guest.protocol.frames import Lane


def begin(transcripts, request, cell_id=None, page="page"):
    header = {"msg_id": request, "session": page}
    transcripts.begin(ClientMessage(Lane.SHELL, [], header, {}, {"code": "work()"}, []), cell_id, 1)


def say(transcripts, request, text, name="stdout"):
    transcripts.hear("stream", {"name": name, "text": text}, request)


def texts(answer):
    return {
        cell["request"]: "".join(each["content"].get("text", "") for each in cell["outputs"])
        for cell in answer["cells"]
    }


def test_a_page_gets_each_character_once_whenever_it_asks():
    dice, transcripts = random.Random(0), Transcripts(lambda page: False)
    said, heard, cursor = {"a": "", "b": ""}, {"a": "", "b": ""}, None
    for request in said:
        begin(transcripts, request, request)
    for turn in range(2000):
        request, text = dice.choice("aaaab"), f"{turn}é" * dice.choice([0, 1, 1, 500])
        say(transcripts, request, text, dice.choice(["stdout"] * 5 + ["stderr"]))
        said[request] += text
        if dice.random() < 0.3:
            cursor = (answer := transcripts.after(cursor))["cursor"]
            heard = {each: text + texts(answer).get(each, "") for each, text in heard.items()}
            assert heard == said
    assert texts(transcripts.after("another-5")) == said


def test_a_pages_latest_run_of_a_cell_is_offered_whole_once_that_page_has_gone():
    pages = {"page"}
    transcripts = Transcripts(pages.__contains__)
    for request, cell_id in (("first", "cell"), ("second", "cell"), ("agent", None)):
        begin(transcripts, request, cell_id)
        say(transcripts, request, request)
    answer = transcripts.after(None)
    assert texts(answer) == {"agent": "agent"}
    pages.clear()
    answer = transcripts.after(answer["cursor"])
    assert texts(answer) == {"second": "second"}
    transcripts.end("second", 7)
    (ended,) = transcripts.after(answer["cursor"])["cells"]
    assert (ended["count"], ended["is_running"], ended["outputs"]) == (7, False, [])


def test_ended_cells_give_way_first_and_then_the_start_of_a_running_one():
    transcripts = Transcripts(lambda page: False, room=50_000)
    begin(transcripts, "ended")
    transcripts.end("ended", 1)
    begin(transcripts, "flood")
    for turn in range(1000):
        say(transcripts, "flood", f"{turn:100}")
    (flood,) = (answer := transcripts.after(None))["cells"]
    kept = texts(answer)["flood"]
    assert flood["is_cut"] and 30_000 < len(kept) < 50_000 and kept.endswith("999")


def test_what_was_cleared_updated_or_taken_by_a_widget_takes_no_room():
    transcripts = Transcripts(lambda page: False, room=10_000)
    begin(transcripts, "cell")
    for turn in range(100):
        transcripts.hear("clear_output", {"wait": True}, "cell")
        say(transcripts, "cell", f"turn {turn}")
    for turn in range(100):
        transcripts.hear("update_display_data", {"data": turn, "transient": {"display_id": "bar"}}, "cell")
    for captured, text in (("cell", "the widget's"), ("", "!")):
        transcripts.hear("comm_msg", {"comm_id": "out", "data": {"state": {"msg_id": captured}}}, "cell")
        say(transcripts, "cell", text)
    (cell,) = (answer := transcripts.after(None))["cells"]
    assert (texts(answer), cell["is_cut"]) == ({"cell": "turn 99!"}, False)
    assert [each["content"]["data"] for each in cell["outputs"] if "data" in each["content"]] == [99]
