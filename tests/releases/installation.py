"""One user's machine: an environment with Cellwall in it, Jupyter's folders, a state folder and a project."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager

from jupyter_client import KernelManager

from releases.history import CHECKOUT, uv
from support.kernels import Client


class Installation:
    def __init__(self, folder, runsc):
        self.folder, self.project, self.python = folder, folder / "root", folder / "venv/bin/python"
        for name in ("root", "config", "programs", "scripts"):
            (folder / name).mkdir()
        shutil.copy(runsc, folder / "programs/runsc")
        self.environ = {
            "CELLWALL_HOME": str(folder / "state"),
            "JUPYTER_CONFIG_DIR": str(folder / "config"),
            "JUPYTER_DATA_DIR": str(folder / "data"),
            "PATH": f"{self.python.parent}:{folder / 'programs'}:{os.environ['PATH']}",
        }
        # The debugger and the completer are optional, and most of what there would be to compile and seal.
        (folder / "left-out.txt").write_text("debugpy; os_name == 'none'\njedi; os_name == 'none'\n")
        uv("venv", "--python", sys.executable, folder / "venv")

    def install(self, *source):
        """In place of the one that is there, as `pip install --upgrade` does."""
        options = ["--python", self.python, "--compile-bytecode", "--reinstall-package", "cellwall"]
        uv("pip", "install", *options, "--overrides", self.folder / "left-out.txt", *source, "ipywidgets")

    def run(self, *command, cwd=None, **environ):
        environ = os.environ | self.environ | environ
        done = subprocess.run(command, cwd=cwd or self.project, env=environ, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def listed(self, *arguments, cwd=None):
        return json.loads(self.run("cellwall", *arguments, "--json", cwd=cwd))

    def run_program(self, name, cwd=None):
        return json.loads(
            self.run(self.python, "-m", f"releases.{name}", cwd=cwd, PYTHONPATH=str(CHECKOUT / "tests"))
        )

    @contextmanager
    def kernel(self, notebook, *, by_argv=False, name="team"):
        """`self.environ` must be in force. A relative `notebook` is in `self.project`."""
        manager, notebook = KernelManager(kernel_name=name), self.project / notebook
        if by_argv:
            del manager.kernel_spec.metadata["kernel_provisioner"]
        session = {"JPY_SESSION_NAME": str(notebook)}
        manager.start_kernel(cwd=str(notebook.parent), env=os.environ | session)
        try:
            client = Client(manager)
            try:
                yield client
            finally:
                client.client.stop_channels()
        finally:
            manager.shutdown_kernel()
