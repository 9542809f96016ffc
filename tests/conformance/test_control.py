import itertools

import pytest
import zmq
from jupyter_client.blocking import BlockingKernelClient


@pytest.mark.microvm
def test_an_interrupt_stops_the_cell_and_its_children(kernel):
    request = kernel.submit("""
import subprocess
child = subprocess.Popen(["sleep", "100"])
print("started", flush=True)
while True: pass
""")
    kernel.printed(request, "started")
    kernel.manager.interrupt_kernel()
    assert kernel.finish(request).content["ename"] == "KeyboardInterrupt"
    assert kernel.value("child.wait(30)") == -2


def test_a_subshell_runs_beside_a_busy_main_shell(kernel, needs_ipykernel_7):
    subshell = kernel.ask("create_subshell_request", channel="control")["subshell_id"]
    assert kernel.ask("list_subshell_request", channel="control")["subshell_id"] == [subshell]
    kernel.ok("import threading; gate = threading.Event()", subshell=subshell)
    request = kernel.submit("print('waiting', flush=True); gate.wait(60)")
    kernel.printed(request, "waiting")
    kernel.ok("gate.set()", subshell=subshell)
    assert kernel.finish(request).value is True
    assert kernel.ask("delete_subshell_request", {"subshell_id": subshell}, "control")["status"] == "ok"
    assert kernel.reply(kernel.submit("1", subshell=subshell))["content"]["status"] == "error"


def test_the_debugger_stops_at_a_breakpoint_and_shows_variables(start_own):
    kernel, numbers = start_own(), itertools.count(1)

    def debug(command, **arguments):
        content = {"type": "request", "seq": next(numbers), "command": command, "arguments": arguments}
        reply = kernel.reply(kernel.send("debug_request", content, channel="control"), "control")["content"]
        assert reply["success"], reply
        return reply.get("body")

    code = "def add(a, b):\n    total = a + b\n    return total\nadd(2, 3)"
    debug("initialize", clientID="test", adapterID="", pathFormat="path", linesStartAt1=True)
    debug("attach")
    source = {"path": debug("dumpCell", code=code)["sourcePath"]}
    assert debug("setBreakpoints", source=source, breakpoints=[{"line": 3}])["breakpoints"][0]["verified"]
    debug("configurationDone")
    request = kernel.submit(code)
    thread = kernel.published(lambda m: m["content"].get("event") == "stopped")["content"]["body"]["threadId"]
    frame = debug("stackTrace", threadId=thread)["stackFrames"][0]
    scope = debug("scopes", frameId=frame["id"])["scopes"][0]["variablesReference"]
    variables = {
        each["name"]: each["value"] for each in debug("variables", variablesReference=scope)["variables"]
    }
    assert (frame["line"], variables["total"]) == (3, "5")
    debug("continue", threadId=thread)
    assert kernel.finish(request).value == 5


def test_several_clients_share_state_and_output_but_not_replies(start_own, kernels):
    kernel = start_own()
    other = kernels.another_client(kernel)
    request = kernel.submit("shared = 1; print('hello')")
    assert kernel.finish(request).status == "ok"
    assert other.finish(request, replied=False).stdout == "hello\n"
    assert other.value("shared") == 1
    assert request not in other.replies


def test_restart_forgets_variables_and_shutdown_ends_the_process(start_own):
    kernel = start_own()
    kernel.ok("x = 1")
    kernel.restart()
    result = kernel.run("'x' in dir()")
    assert (result.value, result.content["execution_count"]) == (False, 1)
    process = kernel.manager.provisioner.process
    reply = kernel.reply(kernel.send("shutdown_request", {"restart": False}, channel="control"), "control")
    assert reply["content"] == {"status": "ok", "restart": False}
    assert process.wait(60) == 0


def test_the_heartbeat_answers_and_a_wrong_key_does_not(kernel):
    with zmq.Context.instance().socket(zmq.REQ) as heart:
        heart.connect(f"tcp://{kernel.manager.ip}:{kernel.manager.hb_port}")
        heart.send(b"beat")
        assert heart.poll(60_000) and heart.recv() == b"beat"
    stranger = kernel.client.session.clone()
    stranger.key = b"wrong"
    stranger.send(
        kernel.client.shell_channel.socket, "execute_request", {"code": "intruder = 1", "silent": False}
    )
    assert kernel.value("'intruder' in dir()") is False


def test_ipc_transport(start_own, folder, monkeypatch):
    monkeypatch.chdir(folder)
    assert start_own(manager={"transport": "ipc", "ip": "relative"}).value("6 * 7") == 42


def test_curve_lets_in_only_those_with_the_keys(start_own):
    kernel = start_own(manager={"transport_encryption": "required"})
    assert kernel.value("6 * 7") == 42
    plain = BlockingKernelClient()
    plain.load_connection_info(
        {k: v for k, v in kernel.manager.get_connection_info().items() if "curve" not in k}
    )
    plain.start_channels(hb=False, iopub=False, stdin=False, control=False)
    try:
        plain.shell_channel.socket.sndtimeo = 1000
        with pytest.raises((TimeoutError, zmq.Again)):
            plain.kernel_info(reply=True, timeout=1)
    finally:
        plain.stop_channels()
