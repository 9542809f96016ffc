"""A real Ray cluster on this machine, for the tests and the benchmark.

Ray finds its own address by aiming at a public one, so it runs only under `isolated`.
"""

import os
import secrets
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from cellwall.store.home import Home
from support.isolation import require_isolation

ADDRESS = "127.0.0.10:6379"
_PATIENCE = 120
# A node sees nothing of the caller's files, and may be given another processor. Linux lets runsc mount
# a new /proc only while an uncovered one is in the namespace.
_NODE = """
set -e
while [ "$1" != -- ]; do mount -t tmpfs hidden "$1"; shift; done
shift
if [ -e cpuinfo ]; then mkdir proc; mount -t proc proc proc; mount --bind cpuinfo /proc/cpuinfo; fi
exec "$@"
"""


@dataclass
class Node:
    name: str
    folder: Path
    process: subprocess.Popen

    @property
    def cache(self):
        return Home(self.folder / "state" / "node")

    def processes(self):
        with suppress(psutil.NoSuchProcess):
            first = psutil.Process(self.process.pid)
            return [first, *first.children(recursive=True)]
        return []

    def named(self, beginning):
        found = []
        for process in self.processes():
            with suppress(psutil.Error):
                if " ".join(process.cmdline()).startswith(beginning):
                    found.append(process)
        return found

    def kill(self):
        for process in self.processes():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()


class Cluster:
    """A head that runs no sandbox, and asks for a token. `hidden` are the caller's folders."""

    def __init__(self, folder, hidden):
        require_isolation()
        self.nodes = {}
        self._folder, self._hidden = folder, hidden
        os.environ.update(
            RAY_USAGE_STATS_ENABLED="0", RAY_AUTH_MODE="token", RAY_AUTH_TOKEN=secrets.token_hex(32)
        )
        # As docs/cluster.md advises; and a killed node is noticed sooner.
        os.environ.update(RAY_worker_niceness="0", RAY_health_check_period_ms="1000")
        head = ["--head", "--port=6379", "--include-dashboard=false", f"--temp-dir={folder}/ray"]
        self._await(self._start("head", [*head, "--num-cpus=0"]))

    def add(self, *names, cpus=4, memory=12 << 30, without_feature=None):
        options = [f"--address={ADDRESS}", f"--num-cpus={cpus}", f"--memory={memory}"]
        # In turn: nodes of one machine that start together choose the same names for their sockets.
        for name in names:
            self._await(self._start(name, options, without_feature))

    def _start(self, name, options, without_feature=None):
        (folder := self._folder / name).mkdir()
        if without_feature:
            real = Path("/proc/cpuinfo").read_text()
            (folder / "cpuinfo").write_text(real.replace(f" {without_feature} ", " "))
        number = len(self.nodes)
        command = ["ray", "start", "--block", *options, f"--node-name={name}"]
        command += [f"--node-ip-address=127.0.0.{10 + number}", "--object-store-memory=200000000"]
        command += [
            f"--min-worker-port={11000 + 1000 * number}",
            f"--max-worker-port={11999 + 1000 * number}",
        ]
        with open(folder / "log", "w") as log:
            process = subprocess.Popen(
                ["unshare", "--mount", "sh", "-c", _NODE, "node", *self._hidden, "--", *command],
                cwd=folder,
                env=os.environ | {"CELLWALL_HOME": str(folder / "state"), "PYTHONUNBUFFERED": "1"},
                stdout=log,
                stderr=log,
            )
        self.nodes[name] = Node(name, folder, process)
        return self.nodes[name]

    def _await(self, node):
        deadline = time.monotonic() + _PATIENCE
        while "Ray runtime started" not in (said := (node.folder / "log").read_text()):
            if node.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"The node {node.name} did not start:\n{said}")
            time.sleep(0.1)

    def close(self):
        from cellwall.store.running import reap

        for node in reversed(self.nodes.values()):
            node.kill()
            for folder in node.cache.running.iterdir() if node.cache.path.exists() else ():
                reap(node.cache, folder)
