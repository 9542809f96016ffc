import asyncio
import socket
from importlib.metadata import version

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cellwall.sandbox.kernel_channel import KernelChannel, SocketCarrier, in_flight
from cellwall_guest.kernel.direct import TESTED
from cellwall_guest.protocol.frames import Lane, Packet
from cellwall_guest.protocol.framing import PeerError
from cellwall_guest.protocol.kernel_channel import Reader, pack

packets = st.lists(st.builds(Packet, st.sampled_from([Lane.SHELL, Lane.IOPUB]), st.lists(st.binary())))


@given(packets, st.integers(1, 50))
def test_messages_arrive_whole_however_the_bytes_are_cut(sent, step):
    data, reader = b"".join(pack(each.lane, each.parts) for each in sent), Reader(1 << 20)
    assert [each for at in range(0, len(data), step) for each in reader.take(data[at : at + step])] == sent


@pytest.mark.parametrize("data", [pack(Lane.AGENT, [b"{}"]), pack(Lane.IOPUB, [bytes(101)])[:5]])
def test_the_kernel_cannot_speak_as_the_agent_or_announce_too_much(data):
    with pytest.raises(PeerError, match="bad header"):
        Reader(100).take(data)


def test_bytes_on_their_way_at_a_snapshot_are_neither_lost_nor_repeated(tmp_path):
    output, delivered = pack(Lane.IOPUB, [b"output"]), []

    def connect(ends, snapshot):
        channel = KernelChannel(100, delivered.append, in_flight(snapshot))
        channel.carrier = SocketCarrier(ends, channel.receive, channel.flush)
        channel.release()
        return channel

    async def save_and_restore(old, new):
        channel = connect(old, None)
        channel.send([b"request"])
        read = old[1].recv(3)
        old[1].send(output[:7])
        unsent = channel.hold()
        channel.send([b"after the snapshot"])
        channel.note_pause(unsent)
        channel.keep_with(tmp_path)
        restored = connect(new, tmp_path)
        new[1].send(output[7:])
        restored.carrier.catch_up()
        return read + new[1].recv(100)

    ends = [*socket.socketpair(), *socket.socketpair()]
    with ends[0], ends[1], ends[2], ends[3]:
        assert asyncio.run(save_and_restore(ends[:2], ends[2:])) == pack(Lane.SHELL, [b"request"])
    assert delivered == [Packet(Lane.IOPUB, [b"output"])]


def test_the_direct_path_is_for_the_ipykernel_that_these_tests_run_on():
    assert {version("ipykernel").rsplit(".", 1)[0]} == TESTED
