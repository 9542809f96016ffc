from cellwall.model.messages import ANNOUNCEMENT, FAREWELL, GREETING, ClientMessage
from cellwall.session.core.pages import Pages
from cellwall_guest.protocol.frames import Lane


def message(session, msg_type, **content):
    return ClientMessage(Lane.SHELL, [b"client"], {"session": session, "msg_type": msg_type}, {}, content, [])


def test_cells_that_a_server_sends_get_their_ids_and_their_page_from_its_announcements():
    pages = Pages()

    def say(target, **more):
        pages.hear(message("page", "comm_info_request", target_name=target, **more))

    say(GREETING)
    for cell_id, code in (("a", "x += 1"), ("b", "y"), ("c", "x += 1")):
        say(ANNOUNCEMENT, cell_id=cell_id, code=code)
    sent = [pages.identified(message("server", "execute_request", code="x += 1")) for _ in range(3)]
    assert [each.metadata.get("cellId") for each in sent] == ["a", "c", None]
    assert [pages.is_watching(each) for each in sent] == [True, True, False]
    assert not pages.has_sent(sent[0])
    say(FAREWELL)
    assert not pages.is_watching(sent[0])
