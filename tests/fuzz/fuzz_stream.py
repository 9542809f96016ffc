"""Coverage-guided fuzzing of all that parses the guest's bytes before the output filter.

pip install atheris
python tests/fuzz/fuzz_stream.py -max_total_time=120
"""

import json
import sys
from contextlib import suppress

import atheris

with atheris.instrument_imports(include=["cellwall", "cellwall_guest"]):
    from cellwall.sandbox.guest_calls import GuestCalls
    from cellwall.sandbox.guest_json import parse_message, parse_object
    from cellwall.workspace.carried.report import parse_report
    from cellwall.workspace.rules.kinds import why_unusable
    from cellwall_guest.protocol import calls, kernel_channel
    from cellwall_guest.protocol.frames import Lane, Packet, Stream
    from cellwall_guest.protocol.framing import PeerError
    from cellwall_guest.protocol.shapes import checked
    from cellwall_guest.protocol.substreams import Data, Opened

LIMIT = 2000
HELLO = b"\x01\x00\x00\x0eCELLWALL\x00\x02\x00\x08\x00\x00"
TOKENS = [b"{", b"}", b"[", b"]", b",", b":", b'"', b"\\", b"1e999", b"NaN", b"0", b'"file"', b'"../x"']
TOKENS += [b'"msg_id":', b'"msg_type":', b'{"more":0,"entries":[[', b'"\\ud800"']
TOKENS += [b'"id":', b'"name":', b'"arguments":', b'{"status":']


def check_status(status):
    assert type(status) is int


def check_parts(parts):
    with suppress(ValueError):
        assert all(isinstance(value, str) for value in parse_message(parts).parent.values())
    for part in parts:
        try:
            value = parse_object(part)
        except ValueError:
            continue
        json.dumps(value, allow_nan=False)
        with suppress(PeerError):
            GuestCalls({calls.KernelExited: check_status}).answer({"name": "exited"} | value, parts[1:])
        with suppress(ValueError):
            for change in parse_report(checked(value, calls.ChangeReport))[0]:
                assert why_unusable(change.path) or ".." not in change.path.split("/")


def one_input(data):
    stream = Stream(dict.fromkeys(Lane, LIMIT), window=4 * LIMIT, is_host=True)
    stream.greet()
    stream.receive(HELLO)
    stream.substreams.open(kernel_channel.PURPOSE)
    with suppress(PeerError):
        for packet in kernel_channel.Reader(LIMIT).take(data):
            assert packet.lane in (Lane.SHELL, Lane.IOPUB) and sum(map(len, packet.parts)) <= LIMIT
            check_parts(packet.parts)
    with suppress(PeerError):
        for start in range(0, len(data), 37):
            for event in stream.receive(data[start : start + 37]):
                if isinstance(event, Packet):
                    assert sum(map(len, event.parts)) <= LIMIT
                    check_parts(event.parts)
                elif isinstance(event, Data):
                    stream.substreams.used(event.number, len(event.data))
                elif isinstance(event, Opened):
                    stream.substreams.close(event.number)
            stream.outgoing()
    # Bytes alone seldom make JSON, so they also choose among its tokens.
    check_parts([b"".join(TOKENS[byte % len(TOKENS)] for byte in part) for part in data.split(b"\xff")])


if __name__ == "__main__":
    atheris.Setup(sys.argv, one_input)
    atheris.Fuzz()
