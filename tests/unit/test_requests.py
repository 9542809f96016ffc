import itertools

from cellwall.model.messages import ClientMessage
from cellwall.session.core.requests import Request, Stage
from cellwall_guest.protocol.frames import Lane


def test_a_request_only_goes_forward_whatever_its_guest_says():
    for said in itertools.product(Stage, repeat=4):
        request = Request(ClientMessage(Lane.SHELL, [], {"msg_type": "execute_request"}, {}, {}, []))
        assert not request.advance(Stage.IDLE)
        request.note_sent(in_subshell=False)
        for stage in said:
            before = request.stage
            assert request.advance(stage) == (stage.value > before.value)
            assert request.stage.value == max(stage.value, before.value)
