import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellwall.sandbox.guest_calls import MOST_A_SECOND, MOST_AT_ONCE, GuestCalls
from cellwall.sandbox.versions import adapter_for
from cellwall_guest.protocol import calls
from cellwall_guest.protocol.frames import VERSION, Hello
from cellwall_guest.protocol.framing import PeerError

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["exited", "other"]),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["status", "id", "arguments"]), inner),
    max_leaves=6,
)


@given(st.sampled_from(calls.Call.__subclasses__()).flatmap(st.builds))
def test_every_call_arrives_as_it_was_sent(call):
    message, *data = calls.pack_call("1", call)
    assert calls.unpack_call(type(call), json.loads(message), data) == call


@given(values, values, values)
def test_a_service_gets_typed_arguments_or_nothing(number, name, arguments):
    def service(status):
        assert type(status) is int

    with suppress(PeerError):
        GuestCalls({calls.KernelExited: service}).answer(
            {"id": number, "name": name, "arguments": arguments}, []
        )


def test_a_guests_call_is_answered_and_an_unknown_one_is_unsupported():
    statuses = []
    host = GuestCalls({calls.KernelExited: lambda status: statuses.append(status)})
    known = host.answer({"id": "1", "name": "exited", "arguments": {"status": 3, "newer": 1}}, [])
    assert (json.loads(known[0]), statuses) == ({"id": "1", "result": None}, [3])
    assert json.loads(host.answer({"id": "2", "name": "fly"}, [])[0]) == {"id": "2", "unsupported": True}


def test_a_guest_may_call_in_bursts_and_steadily_but_no_faster():
    now = 0
    host = GuestCalls({}, lambda: now)
    for _ in range(MOST_AT_ONCE):
        host.count()
    for _ in range(5):
        now += 1
        for _ in range(MOST_A_SECOND):
            host.count()
    with pytest.raises(PeerError, match="calls a second"):
        host.count()


def test_a_first_version_guest_is_offered_only_the_calls_that_it_knows():
    offered = adapter_for(Hello(1)).capabilities
    assert calls.Ping.name in offered
    assert not offered & {each.name for each in (*calls.FILE_CALLS, calls.AbandonFileCalls)}
    with pytest.raises(PeerError, match="stream version"):
        adapter_for(Hello(VERSION + 1))
