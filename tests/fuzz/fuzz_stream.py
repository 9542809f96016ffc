"""Coverage-guided fuzzing of all that parses the guest's bytes before the output filter.

pip install atheris
python tests/fuzz/fuzz_stream.py -max_total_time=120
"""

import json
import sys
from contextlib import suppress

import atheris

with atheris.instrument_imports(include=["cellwall", "cellwall_guest"]):
    from cellwall.sandbox.guest_json import parse_message, parse_object
    from cellwall.workspace.changes import parse_report, why_unusable
    from cellwall_guest.protocol.frames import Lane, Packet, PeerError, Stream

LIMIT = 2000
HELLO = b"\x01\x00\x00\x0eCELLWALL\x00\x01\x00\x08\x00\x00"
TOKENS = [b"{", b"}", b"[", b"]", b",", b":", b'"', b"\\", b"1e999", b"NaN", b"0", b'"file"', b'"../x"']
TOKENS += [b'"msg_id":', b'"msg_type":', b'{"more":0,"entries":[[', b'"\\ud800"']


def check_parts(parts):
    with suppress(ValueError):
        assert all(isinstance(value, str) for value in parse_message(parts).parent.values())
    for part in parts:
        try:
            value = parse_object(part)
        except ValueError:
            continue
        json.dumps(value, allow_nan=False)
        with suppress(ValueError):
            for change in parse_report(value)[0]:
                assert why_unusable(change.path) or ".." not in change.path.split("/")


def one_input(data):
    stream = Stream(dict.fromkeys(Lane, LIMIT), window=4 * LIMIT)
    stream.greet()
    stream.receive(HELLO)
    with suppress(PeerError):
        for start in range(0, len(data), 37):
            for event in stream.receive(data[start : start + 37]):
                if isinstance(event, Packet):
                    assert sum(map(len, event.parts)) <= LIMIT
                    check_parts(event.parts)
            stream.outgoing()
    # Bytes alone seldom make JSON, so they also choose among its tokens.
    check_parts([b"".join(TOKENS[byte % len(TOKENS)] for byte in part) for part in data.split(b"\xff")])


if __name__ == "__main__":
    atheris.Setup(sys.argv, one_input)
    atheris.Fuzz()
