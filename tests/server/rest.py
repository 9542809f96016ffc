"""A real Jupyter server on loopback. Each answer from Cellwall's routes is checked against openapi.yaml."""

import json
import os
import re
import secrets
import socket
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

import jsonschema
import nbformat
import requests
import yaml

from support.kernels import PATIENCE, SANDBOX, wait_until

BASE_URL = "/user/ada/"
SPECIFICATION = yaml.safe_load((resources.files("cellwall_server") / "openapi.yaml").read_text())
OPERATIONS = {
    (method.upper(), template): operation
    for template, item in SPECIFICATION["paths"].items()
    for method, operation in item.items()
    if method != "parameters"
}
# Refuses what a request's X-Deny header names, as `action resource` or `* resource`.
CONFIG = """
import socket
from jupyter_server.auth import Authorizer
from jupyter_server.services.kernels.connection.channels import ZMQChannelsWebsocketConnection

class Telling(ZMQChannelsWebsocketConnection):
    def handle_incoming_message(self, message):
        connection = self.websocket_handler.ws_connection.stream.socket
        is_prompt = bool(connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY))
        self.log.info("%s sends without delay: %s", self.kernel_id, is_prompt)
        super().handle_incoming_message(message)

class Deny(Authorizer):
    async def is_authorized(self, handler, user, action, resource):
        return handler.request.headers.get("X-Deny") not in (f"{action} {resource}", f"* {resource}")

c.ServerApp.authorizer_class = Deny
c.ServerApp.kernel_websocket_connection_class = Telling
c.FileContentsManager.delete_to_trash = False
"""


def _without_extras(node):
    """The published schemas allow new fields, but a field that is sent must be described."""
    if not isinstance(node, dict):
        return node
    closed = {"additionalProperties": False} if "properties" in node else {}
    return closed | {key: _without_extras(value) for key, value in node.items()}


_COMPONENTS = {"components": _without_extras(SPECIFICATION["components"])}


def _check(value, schema):
    jsonschema.Draft202012Validator(schema | _COMPONENTS).validate(value)


def _conform(method, path, response):
    for (known_method, template), operation in OPERATIONS.items():
        pattern = re.sub(r"\{\w+\}", "[^/]+", template.replace("/{path}", "(/.*)?"))
        if known_method == method and re.fullmatch(pattern, "/" + path):
            described = operation["responses"][str(response.status_code) if response.ok else "default"]
            if "$ref" in described:
                described = SPECIFICATION["components"]["responses"][described["$ref"].rpartition("/")[2]]
            if "content" not in described:
                assert not response.content
            elif "*/*" not in described["content"]:
                mime = response.headers["Content-Type"]
                if schema := described["content"][mime].get("schema"):
                    for line in response.text.splitlines():
                        _check(json.loads(line), schema)


def http():
    client = requests.Session()
    client.trust_env = False
    return client


@dataclass
class Server:
    url: str
    token: str
    folder: Path
    process: subprocess.Popen

    root = property(lambda self: self.folder / "root")
    log = property(lambda self: (self.folder / "server.log").read_text())
    authorization = property(lambda self: {"Authorization": f"token {self.token}"})

    def jupyter(self, method, path, headers=None, **options):
        with http() as client:
            headers = self.authorization | (headers or {})
            return client.request(method, self.url + path, headers=headers, timeout=PATIENCE, **options)

    def send(self, method, path, body=None, **options):
        response = self.jupyter(method, f"cellwall/v1/{path}", json=body, **options)
        if not options.get("stream"):
            _conform(method, path, response)
        return response

    def ok(self, method, path, body=None, **options):
        response = self.send(method, path, body, **options)
        assert response.ok, response.text
        return response.json() if response.content else None

    def refusal(self, method, path, body=None, **options):
        response = self.send(method, path, body, **options)
        assert not response.ok, response.text
        return response.status_code, response.json()["error"]["code"]

    def notebook(self, name="analysis.ipynb"):
        """A new notebook in a folder of its own."""
        path = f"{secrets.token_hex(4)}/{name}"
        (self.root / path).parent.mkdir()
        nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("x")]), self.root / path)
        return path

    def start(self, **order):
        return Sandbox(self, self.ok("POST", "sandboxes", order))

    def open(self, notebook, kernel=SANDBOX):
        """Start a notebook's kernel as JupyterLab does."""
        session = {
            "path": notebook,
            "name": Path(notebook).name,
            "type": "notebook",
            "kernel": {"name": kernel},
        }
        return self.jupyter("POST", "api/sessions", json=session).json()["kernel"]["id"]

    def kernel_ids(self):
        return [each["id"] for each in self.jupyter("GET", "api/kernels").json()]

    def policy(self, **values):
        (self.folder / "config" / "cellwall_config.json").write_text(json.dumps({"Policy": values}))


class Sandbox:
    def __init__(self, server, info):
        self.server, self.id, self.notebook = server, info["id"], info["notebook"]
        self.path = f"sandboxes/{self.id}"

    info = property(lambda self: self.server.ok("GET", self.path))
    folder = property(lambda self: (self.server.root / self.notebook).parent)

    def post(self, action, **body):
        return self.server.ok("POST", f"{self.path}/{action}", body)

    def run(self, code, **more):
        response = self.server.send("POST", f"{self.path}/execute", {"code": code, **more})
        assert response.ok, response.text
        return [json.loads(line) for line in response.text.splitlines()]

    def value(self, code):
        lines = self.run(code)
        assert lines[-1]["content"]["status"] == "ok", lines
        return next(each for each in lines if each["type"] == "execute_result")["content"]["data"][
            "text/plain"
        ]

    @contextmanager
    def running(self, code):
        """Gives the lines as they come, and hangs up afterwards."""
        with self.server.send("POST", f"{self.path}/execute", {"code": code}, stream=True) as response:
            yield map(json.loads, response.iter_lines(chunk_size=None))


@contextmanager
def running_server(folder, *options):
    for name in ("root", "config"):
        (folder / name).mkdir(exist_ok=True)
    (folder / "config" / "jupyter_server_config.py").write_text(CONFIG)
    token = secrets.token_hex(16)
    environment = os.environ | {
        "JUPYTER_TOKEN": token,
        "JUPYTER_CONFIG_DIR": str(folder / "config"),
        "JUPYTER_RUNTIME_DIR": str(folder / "runtime"),
    }
    command = [sys.executable, "-m", "jupyter_server", "--allow-root", "--ip=127.0.0.1", "--port=0"]
    command += [f"--ServerApp.root_dir={folder / 'root'}", f"--ServerApp.base_url={BASE_URL}", *options]
    with (folder / "server.log").open("wb") as log:
        process = subprocess.Popen(command, env=environment, cwd=folder, stdout=log, stderr=log)

    def address():
        assert process.poll() is None, (folder / "server.log").read_text()
        try:
            info = json.loads((folder / "runtime" / f"jpserver-{process.pid}.json").read_text())
            # The file is written before the server listens.
            socket.create_connection(("127.0.0.1", info["port"])).close()
            return info["url"]
        except (OSError, ValueError):
            return None

    try:
        yield Server(wait_until(address), token, folder, process)
    finally:
        process.terminate()
        try:
            process.wait(PATIENCE)
        finally:
            process.kill()
