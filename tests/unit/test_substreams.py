import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellwall_guest.protocol.frames import Bye, Lane, Packet, Stream
from cellwall_guest.protocol.framing import Kind, PeerError, frame
from cellwall_guest.protocol.substreams import MOST_OPEN, Closed, Data, Opened
from support.streams import carry, connected, greet

WINDOW = 1000
steps = st.lists(st.just("pause") | st.tuples(st.integers(0, 2), st.binary(max_size=30)), max_size=30)


@given(steps, st.integers(1, 2000))
def test_each_substreams_bytes_arrive_once_and_in_order_across_pauses(steps, piece):
    host, guest = connected(window=WINDOW)
    numbers = [guest.substreams.open(purpose) for purpose in "abc"]
    assert carry(guest, host) == [Opened(*each) for each in zip(numbers, "abc", strict=True)]
    sent, received = (dict.fromkeys(numbers, b"") for _ in range(2))

    def read(events):
        for event in events:
            received[event.number] += event.data
            host.substreams.used(event.number, len(event.data))

    for step in steps:
        if step == "pause":
            host.substreams.is_held = True
            guest.leave()
            *events, bye = carry(guest, host, piece)
            assert bye == Bye()
            read(events)
            greet(host, guest)
            continue
        number, data = numbers[step[0]], step[1] * 50
        sent[number] += data
        while data := data[guest.substreams.write(number, data) :]:
            read(carry(guest, host, piece))
            carry(host, guest)
    read(carry(guest, host, piece))
    assert received == sent


def test_a_stalled_reader_holds_up_only_its_own_substream():
    host, guest = connected(window=WINDOW)
    stalled, other = guest.substreams.open(""), guest.substreams.open("")
    assert guest.substreams.write(stalled, bytes(5 * WINDOW)) == WINDOW
    carry(guest, host)
    assert (guest.substreams.write(stalled, b"x"), guest.substreams.write(other, b"x")) == (0, 1)
    guest.send(Lane.AGENT, [b"y"])
    assert carry(guest, host) == [Packet(Lane.AGENT, [b"y"]), Data(other, b"x")]


def test_a_number_is_free_once_both_ends_have_closed_it():
    host, guest = connected()
    numbers = [guest.substreams.open("") for _ in range(MOST_OPEN)]
    guest.substreams.close(numbers[3])
    with pytest.raises(OverflowError):
        guest.substreams.open("")
    assert carry(guest, host)[-1] == Closed(numbers[3])
    assert guest.substreams.open("") == numbers[3]


def test_a_restored_guest_forgets_the_substreams_of_the_host_that_saved_it():
    host, guest = connected()
    number = host.substreams.open("")
    carry(host, guest)
    guest.leave()
    carry(guest, host)
    assert number in guest.substreams
    greet(Stream(dict.fromkeys(Lane, 100), is_host=True), guest)
    assert number not in guest.substreams


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (frame(Kind.OPEN, 0), "cannot be opened"),
        (frame(Kind.OPEN, 1), "cannot be opened"),
        (frame(Kind.OPEN, 2 * MOST_OPEN + 1), "cannot be opened"),
        (frame(Kind.OPEN, 3, bytes(301)), "cannot be opened"),
        (frame(Kind.DATA, 3, b"x"), "not open"),
        (frame(Kind.DATA, 1, bytes(WINDOW + 1)), "overrun"),
        (frame(Kind.GRANT, 1, b"\0\0\0\1"), "never sent"),
    ],
    ids=range(7),
)
def test_a_guest_that_breaks_a_bound_is_refused(data, cause):
    host, _ = connected(window=WINDOW)
    assert host.receive(frame(Kind.OPEN, 1)) == [Opened(1, "")]
    with pytest.raises(PeerError, match=cause):
        host.receive(data)
