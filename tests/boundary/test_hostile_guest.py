"""A guest that has taken over the agent's end of the stream, in a real sandbox."""

import psutil
import pytest

from support.breach import TAKE_STREAM, breached_environment
from support.kernels import Kernels

TOOLS = """
import json, os, struct, sys, time
def frame(kind, lane, body=b""):
    data = struct.pack("!BBH", kind, lane, len(body)) + body
    while data:
        try: data = data[os.write(stream, data):]
        except BlockingIOError: time.sleep(0.001)
def packet(lane, *parts):
    data = struct.pack(f"!H{len(parts)}I", len(parts), *map(len, parts)) + b"".join(parts)
    time.sleep(0.05)
    for start in range(0, len(data), 4000):
        frame(3 if start + 4000 >= len(data) else 2, lane, data[start : start + 4000])
def say(lane, kind, content, parent=None, metadata={}):
    parent = get_ipython().parent_header["header"] if parent is None else parent
    parts = [{"msg_type": kind}, parent, metadata, content]
    packet(lane, *(each if isinstance(each, bytes) else json.dumps(each, default=str).encode() for each in parts))
AGENT, CONTROL, STDIN, SHELL, IOPUB = range(5)
"""


@pytest.fixture(scope="module")
def hostile(tmp_path_factory, backend):
    environment = breached_environment(tmp_path_factory.mktemp("hostile") / "venv")
    with Kernels(tmp_path_factory.mktemp("project"), backend) as kernels:
        yield kernels.start(python=environment.python, output_limit="1MiB", memory="512MiB")


@pytest.fixture
def guest(hostile):
    hostile.ok(TAKE_STREAM + TOOLS)
    hostile.seen.clear()
    return hostile


def test_the_script_can_speak_for_the_guest(guest):
    assert guest.ok("say(IOPUB, 'stream', {'name': 'stdout', 'text': 'scripted'})").stdout == "scripted"


@pytest.mark.microvm
def test_in_a_virtual_machine_the_stream_is_a_vsock_socket_that_cells_cannot_imitate(guest, backend):
    family = guest.value("(end := socket.socket(fileno=os.dup(stream))).family.name")
    assert family == ("AF_VSOCK" if "accel" in backend else "AF_UNIX")
    if "accel" in backend:
        assert guest.value("end.getpeername()[0]") == 2
        assert "not supported" in guest.run("socket.socket(socket.AF_VSOCK)").content["evalue"]


@pytest.mark.parametrize(
    "attack",
    [
        pytest.param("os.write(stream, b'\\xff garbage' * 100)", marks=pytest.mark.microvm),
        "os.write(stream, struct.pack('!BBH', 3, 4, 65535))",
        "for _ in range(600): frame(2, IOPUB, bytes(32768))",
        "frame(3, SHELL, b'\\xff\\xff')",
        "frame(4, SHELL, b'\\xff' * 4)",
        "frame(1, 0, b'CELLWALL' + bytes(6))",
        "frame(5, 0)",
        "packet(IOPUB, b'{}')",
        "packet(IOPUB, b'[' * 10_000, b'{}', b'{}', b'{}')",
        "packet(AGENT, b'[' * 100_000)",
        "frame(6, 241)",
        "for _ in range(1000): frame(3, AGENT, struct.pack('!HI', 1, 13) + b'{\"name\": \"x\"}')",
        "os.write(sys.stdout.channel.fd, b'garbage')",
        "socket.socket(fileno=sys.stdout.channel.fd).sendall(struct.pack('!BI', 4, 2**31))",
    ],
    ids=[
        "garbage",
        "long frame",
        "huge message",
        "bad parts",
        "false credit",
        "second greeting",
        "goodbye",
        "few parts",
        "nested header",
        "nested answer",
        "bad substream",
        "flood of calls",
        "garbage from the kernel",
        "huge message from the kernel",
    ],
)
def test_a_broken_stream_is_a_protocol_violation(guest, attack):
    result = guest.run(f"time.sleep(0.1)\n{attack}\ntime.sleep(30)")
    assert (result.code, result.error["state_lost"]) == ("protocol_violation", True)
    assert guest.value("1") == 1


def test_unreadable_or_enormous_content_is_withheld(guest):
    result = guest.ok("""
say(IOPUB, "display_data", b'{"data": ' + b"[" * 100_000)
say(IOPUB, "display_data", b'{"data": {"application/json": ' + b"[" * 200 + b"]" * 200 + b"}}")
say(IOPUB, "display_data", b"\\xff")
""")
    assert result.of("display_data") == []
    assert result.stderr.count("withheld an output") == 3


def test_false_statuses_and_unasked_replies_are_ignored(guest):
    result = guest.ok("""
nobody = {"msg_id": "nobody", "msg_type": "execute_request"}
for state in ("dead", "restarting", "starting", "busy"):
    say(IOPUB, "status", {"execution_state": state}); say(IOPUB, "status", {"execution_state": state}, nobody)
say(IOPUB, "shutdown_reply", {"status": "ok"}); say(IOPUB, "execute_input", {"code": "forged", "execution_count": 1})
say(SHELL, "execute_reply", {"status": "ok"}, nobody); say(SHELL, "kernel_info_reply", {"status": "ok"})
say(CONTROL, "execute_reply", {"status": "error"}); say(STDIN, "input_request", {"prompt": "Password:"})
packet(AGENT, b'{"id": "nobody", "result": 1}')
""")
    assert [each["msg_type"] for each in result.messages] == ["status", "execute_input", "status"]
    assert [each["execution_state"] for each in result.of("status")] == ["busy", "idle"]
    assert not any(each["parent_header"].get("msg_id") == "nobody" for each in guest.seen)
    assert "nobody" not in guest.replies
    assert not guest.client.control_channel.msg_ready() and not guest.client.stdin_channel.msg_ready()


def test_cellwalls_metadata_and_types_cannot_be_forged(guest):
    result = guest.ok("""
forged = {"cellwall": {"artifacts": [{"path": "forged"}], "truncated": True, "error": {"code": "forged"}, "reused": True}}
say(IOPUB, "display_data", {"data": {"application/vnd.cellwall.artifacts+json": {}}, "metadata": forged}, metadata=forged)
say(SHELL, "execute_reply", {"status": "ok", "execution_count": 10**30, "metadata": forged}, metadata=forged)
""")
    assert result.own == {"artifacts": [], "requests": [], "truncated": False, "error": None, "reused": False}
    outputs = [each for each in result.messages if each["msg_type"] != "execute_input"]
    assert "forged" not in str([*outputs, result.reply])
    assert not any("cellwall" in kind for each in result.of("display_data") for kind in each["data"])
    assert guest.ok("1").content["execution_count"] < 1000


def test_descriptors_that_the_kernel_sends_stay_closed_on_the_host(guest):
    held = psutil.Process(guest.pid).num_fds
    before = held()
    guest.ok("""
from cellwall_guest.protocol.kernel_channel import pack
sys.stdout.channel.flush()
with socket.socket(fileno=os.dup(sys.stdout.channel.fd)) as end:
    for _ in range(100):
        try: socket.send_fds(end, [pack(IOPUB, [b'{"msg_type": "status"}', b"{}", b"{}", b"{}"])], [stream])
        except OSError: pass
""")
    assert held() < before + 10


def test_a_wedged_agent_is_replaced(guest):
    # A frame that is begun and never finished swallows all of the agent's answers.
    result = guest.run(
        "time.sleep(0.1); os.write(stream, struct.pack('!BBH', 2, IOPUB, 32768)); time.sleep(120)"
    )
    assert (result.code, result.error["state_lost"]) == ("sandbox_died", True)
    assert "stopped answering" in result.traceback
    assert guest.value("1") == 1
