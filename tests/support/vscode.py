"""Starts, interrupts, restarts and stops a kernel as VS Code's Jupyter extension does, which knows no provisioner."""

import json
import os
import socket
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import quote

import psutil
from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpecManager

from cellwall.store.home import Home
from cellwall.store.running import live_runs
from support.kernels import SANDBOX, Client

CHANNELS = ("shell", "iopub", "stdin", "control", "hb")


def _free_ports():
    with ExitStack() as stack:
        listeners = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in CHANNELS]
        return {f"{name}_port": each.getsockname()[1] for name, each in zip(CHANNELS, listeners, strict=True)}


class VSCodeKernel(Client):
    def __init__(self, notebook, runtime_folder, *, wrapper=(), environ=None):
        self.notebook, self._runtime, self._wrapper = Path(notebook), runtime_folder, wrapper
        self._environ = os.environ | (environ or {})
        self.process = None

    def start(self):
        self.launch()
        manager = KernelManager(connection_file=str(self._connection_file))
        manager.load_connection_file()
        super().__init__(manager)
        self.ask("kernel_info_request", channel="control")
        path = str(self.notebook).replace("\\", "\\\\")
        self.hidden(f'import sys\n__vsc_ipynb_file__ = "{path}"\n%config Completer.use_jedi = False')
        return self

    def launch(self, **options):
        self._connection_file = self._runtime / f"kernel-v3{os.urandom(20).hex()}.json"
        signing = {"key": os.urandom(16).hex(), "signature_scheme": "hmac-sha256"}
        self._connection_file.write_text(
            json.dumps({"ip": "127.0.0.1", "transport": "tcp", **signing, **_free_ports()})
        )
        spec = KernelSpecManager().get_kernel_spec(SANDBOX)
        argv = [
            each.format(resource_dir=spec.resource_dir, connection_file=self._connection_file)
            for each in spec.argv
        ]
        self.process = subprocess.Popen(
            [*self._wrapper, *argv], cwd=self.notebook.parent, env=self._environ, **options
        )

    def hidden(self, code):
        """The extension's own code: its output is asked for, and never shown."""
        content = {
            "code": code,
            "silent": False,
            "store_history": False,
            "stop_on_error": False,
            "allow_stdin": True,
        }
        return self.finish(self.send("execute_request", content))

    def submit(self, code, **metadata):
        content = {
            "code": code,
            "silent": False,
            "store_history": True,
            "stop_on_error": False,
            "allow_stdin": True,
        }
        cell = {"cellId": f"vscode-notebook-cell:{quote(str(self.notebook))}#W0sZmlsZQ%3D%3D"}
        return self.send("execute_request", content, metadata=cell | metadata)

    def interrupt(self):
        assert self.ask("interrupt_request", channel="control")["status"] == "ok"

    def stop(self):
        """No request is sent, and nothing is waited for."""
        if self.process is None:
            return
        with suppress(psutil.NoSuchProcess):
            for descendant in psutil.Process(self.process.pid).children(recursive=True):
                with suppress(psutil.NoSuchProcess):
                    descendant.terminate()
        self.process.terminate()
        self.process.wait()
        self._connection_file.unlink()
        self.process = None
        if hasattr(self, "client"):
            self.client.stop_channels()

    def restart(self):
        self.stop()
        self.start()

    def supervisor(self):
        """Its process id and its folder."""
        (found,) = [
            (each.pid, path)
            for path, each in live_runs(Home.current()).items()
            if each.notebook == str(self.notebook)
        ]
        return found
