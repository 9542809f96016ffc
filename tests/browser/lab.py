"""A real JupyterLab on loopback, and notebooks in it driven through Chromium."""

import json
import os
import secrets
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import nbformat
import pytest

PATIENCE = 120
IN_EACH_BROWSER = pytest.mark.parametrize(
    "engine", ["chromium", pytest.param("firefox", marks=pytest.mark.thorough)], indirect=True
)

SETTINGS = {
    # Cells out of view must render too, or a test would pass because nothing was drawn.
    "@jupyterlab/notebook-extension:tracker": {"windowingMode": "none"},
    "@jupyterlab/apputils-extension:notification": {"fetchNews": "false", "checkForUpdates": False},
}


def wait_until(condition, what, timeout=PATIENCE):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.05)
    return result


@dataclass
class Lab:
    url: str
    token: str
    root: Path

    def api(self, method, path, body=None, prefix="api"):
        request = urllib.request.Request(
            f"{self.url}{prefix}/{path}",
            method=method,
            data=None if body is None else json.dumps(body).encode(),
            headers={"Authorization": f"token {self.token}"},
        )
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(request, timeout=PATIENCE) as response:
            return json.loads(response.read() or "null")

    def visit(self, page, path=""):
        """Load JupyterLab in a fresh workspace, with the file at `path` open, or else the launcher."""
        tree = f"/tree/{path}" if path else ""
        page.goto(f"{self.url}lab/workspaces/{secrets.token_hex(4)}{tree}?token={self.token}")
        page.evaluate("async () => { while (!window.jupyterapp) await new Promise(r => setTimeout(r, 50)) }")
        page.evaluate("async () => { await jupyterapp.restored }")

    def notebook(self, page, kernel, cells):
        """Open a new notebook with these code cells, in a folder of its own."""
        path = f"{secrets.token_hex(4)}/test.ipynb"
        (self.root / path).parent.mkdir()
        document = nbformat.v4.new_notebook(
            cells=[nbformat.v4.new_code_cell(code) for code in cells],
            metadata={"kernelspec": {"name": kernel, "display_name": kernel, "language": "python"}},
        )
        nbformat.write(document, self.root / path)
        notebook = Notebook(self, page, path)
        notebook.open()
        return notebook

    def add_kernel(self, name, *flags):
        environment = os.environ | {"JUPYTER_DATA_DIR": str(self.root.parent / "jupyter-data")}
        subprocess.run(["cellwall", "install", "--name", name, *flags], env=environment, check=True)
        return name

    def stop_kernels(self):
        for session in self.api("GET", "sessions"):
            self.api("DELETE", f"sessions/{session['id']}")


@dataclass
class Notebook:
    lab: Lab
    page: object
    path: str

    def open(self):
        """Load the page afresh and wait until the notebook has its kernel."""
        self.lab.visit(self.page, self.path)
        self.page.wait_for_function(
            """() => {
                const kernel = jupyterapp.shell.currentWidget?.sessionContext?.session?.kernel;
                return kernel?.connectionStatus === 'connected' && kernel.status === 'idle';
            }"""
        )

    def command(self, name):
        self.page.evaluate("async name => { await jupyterapp.commands.execute(name) }", name)

    def run_all(self):
        self.command("notebook:run-all-cells")

    def save(self):
        self.page.evaluate("() => jupyterapp.shell.currentWidget.context.save()")
        return nbformat.read(self.lab.root / self.path, as_version=4)

    def errors(self):
        return self.page.evaluate(
            """() => jupyterapp.shell.currentWidget.model.toJSON().cells
                .flatMap(cell => cell.outputs ?? [])
                .filter(output => output.output_type === 'error')
                .map(output => `${output.ename}: ${output.evalue}`)"""
        )

    def output(self, index):
        return self.page.locator(".jp-Notebook .jp-CodeCell").nth(index).locator(".jp-Cell-outputArea")


@contextmanager
def running_lab(folder):
    """Start JupyterLab with its settings, keys and notebooks under `folder`."""
    root, runtime, settings = folder / "notebooks", folder / "runtime", folder / "settings"
    root.mkdir(exist_ok=True)
    for plugin, values in SETTINGS.items():
        package, name = plugin.split(":")
        (settings / package).mkdir(parents=True, exist_ok=True)
        (settings / package / f"{name}.jupyterlab-settings").write_text(json.dumps(values))
    token = secrets.token_hex(16)
    environment = os.environ | {
        "JUPYTER_TOKEN": token,
        "JUPYTER_CONFIG_DIR": str(folder / "config"),
        "JUPYTER_DATA_DIR": str(folder / "jupyter-data"),
        "JUPYTER_RUNTIME_DIR": str(runtime),
        "JUPYTERLAB_SETTINGS_DIR": str(settings),
        "JUPYTERLAB_WORKSPACES_DIR": str(folder / "workspaces"),
        "IPYTHONDIR": str(folder / "ipython"),
    }
    command = [
        *(sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0"),
        f"--ServerApp.root_dir={root}",
        "--LabApp.expose_app_in_browser=True",
        # These three would otherwise call the internet.
        "--LabApp.extension_manager=readonly",
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    log = folder / "server.log"
    with log.open("wb") as output:
        server = subprocess.Popen(command, env=environment, cwd=root, stdout=output, stderr=output)

    def address():
        assert server.poll() is None, log.read_text()
        try:
            info = json.loads((runtime / f"jpserver-{server.pid}.json").read_text())
            # The file is written before the server listens.
            socket.create_connection(("127.0.0.1", info["port"])).close()
            return info["url"]
        except (OSError, ValueError):
            return None

    try:
        yield Lab(wait_until(address, "JupyterLab to start"), token, root)
    finally:
        server.terminate()
        try:
            server.wait(30)
        except subprocess.TimeoutExpired:
            server.kill()
            server.wait()
