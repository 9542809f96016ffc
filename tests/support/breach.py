"""An environment that stands for a flaw which hands cells the agent's end of the stream."""

from support.environments import make_environment

# The agent also ignores credit, or the credit for a cell's own frames would end it.
_IN_AGENT = """
import sys
if sys.argv[1:2] in (["gvisor"], ["image"], ["microvm.boot"]):
    import socket, threading
    sys.path.append("/opt/cellwall")
    from cellwall_guest.agent import main as agent
    from cellwall_guest.protocol import frames
    take, run = frames.Stream._take, agent.Agent.run
    frames.Stream._take = lambda self, kind, *rest: None if kind == 4 else take(self, kind, *rest)

    def hand_out(listener, platform):
        while True:
            with listener.accept()[0] as cell:
                socket.send_fds(cell, [b"."], [platform.stream_out])

    def run_with_a_flaw(self):
        if threading.active_count() == 1:
            listener = socket.create_server("\\0breach", family=socket.AF_UNIX)
            threading.Thread(target=hand_out, args=[listener, self._platform]).start()
        run(self)

    agent.Agent.run = run_with_a_flaw
"""
TAKE_STREAM = """
import socket
with socket.socket(socket.AF_UNIX) as agent:
    agent.connect("\\0breach")
    stream = socket.recv_fds(agent, 1, 1)[1][0]
"""


def breached_environment(path):
    environment = make_environment(path)
    environment.install("breach", _IN_AGENT)
    (environment.packages / "breach.pth").write_text("import breach")
    return environment
