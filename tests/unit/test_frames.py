import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellwall_guest.protocol.frames import WINDOW, Bye, Hello, Lane, Packet, Stream
from cellwall_guest.protocol.framing import CHUNK, PeerError
from support.streams import carry, connected, greet

parts = st.lists(
    st.builds(lambda data, times: data * times, st.binary(max_size=20), st.sampled_from([1, 4000])),
    max_size=4,
)
packets = st.lists(st.builds(Packet, st.sampled_from(Lane), parts), max_size=8)


@given(packets, st.integers(50, 70_000), st.sampled_from([1000, WINDOW]))
def test_messages_arrive_whole_and_in_each_lanes_order(sent, step, window):
    host, guest = connected(window=window)
    for packet in sent:
        guest.send(packet.lane, packet.parts)
    assert sorted(carry(guest, host, step), key=lambda each: each.lane) == sorted(
        sent, key=lambda each: each.lane
    )


@given(packets, packets)
def test_nothing_is_lost_or_repeated_across_a_pause(before, after):
    host, guest = connected()
    for packet in before:
        guest.send(Lane.IOPUB, packet.parts)
    guest.leave()
    *received, bye = carry(guest, host)
    assert (bye, guest.outgoing(), host.outgoing()) == (Bye(), b"", b"")
    host = Stream(dict.fromkeys(Lane, 1 << 30), is_host=True)
    greet(host, guest)
    for packet in after:
        guest.send(Lane.IOPUB, packet.parts)
    assert [each.parts for each in received + carry(guest, host)] == [each.parts for each in before + after]


frames = st.builds(
    lambda kind, lane, body: struct.pack("!BBH", kind, lane, len(body)) + body,
    st.integers(1, 9),
    st.integers(0, 5),
    st.binary(max_size=12),
)


@given(st.lists(frames | st.binary(max_size=40), max_size=20))
def test_any_bytes_give_bounded_messages_or_a_peer_error(pieces):
    host, _ = connected(limit=30)
    try:
        events = [event for piece in pieces for event in host.receive(piece)]
    except PeerError:
        return
    assert all(sum(map(len, each.parts)) <= 30 for each in events if isinstance(each, Packet))


def test_an_interrupt_overtakes_a_large_transfer():
    host, guest = connected()
    host.send(Lane.FILES, [bytes(100 << 20)])
    assert guest.receive(host.outgoing()) == []
    host.send(Lane.AGENT, [b"interrupt"])
    assert guest.receive(host.outgoing()) == [Packet(Lane.AGENT, [b"interrupt"])]


def test_a_sender_stops_at_the_window_and_a_receiver_refuses_more():
    host, guest = connected()
    guest.send(Lane.IOPUB, [bytes(2 * WINDOW)])
    sent = b"".join(iter(guest.outgoing, b""))
    assert WINDOW <= len(sent) < WINDOW + CHUNK
    host.receive(sent)
    with pytest.raises(PeerError, match="overrun"):
        host.receive(struct.pack("!BBH", 2, Lane.IOPUB, 1) + b"x")


@pytest.mark.parametrize(("version", "listed"), [(1, b""), (2, b"ping put")])
def test_each_released_version_on_the_wire_is_fixed(version, listed):
    """Checkpoints hold guests that speak exactly this. The first accepts no longer a greeting."""
    host = Stream(dict.fromkeys(Lane, 100), is_host=True)
    host.greet()
    theirs = b"\x01\x00\x00%cCELLWALL\x00%c\x00\x08\x00\x00%s" % (14 + len(listed), version, listed)
    assert host.receive(theirs) == [Hello(version, frozenset(listed.decode().split()))]
    host.send(Lane.SHELL, [b"ab", b""])
    host.leave()
    assert host.outgoing() == (
        b"\x01\x00\x00\x0eCELLWALL\x00\x02\x00\x08\x00\x00"
        b"\x03\x03\x00\x0c\x00\x02\x00\x00\x00\x02\x00\x00\x00\x00ab\x05\x00\x00\x00"
    )
