"""A real `cellwall serve` on loopback."""

import json
import re
import secrets
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from cellwall import Sandbox
from support.kernels import PATIENCE, wait_until


@dataclass
class Served:
    url: str
    tokens: dict
    log: Path
    process: subprocess.Popen

    def of(self, tenant):
        """The keywords for the SDK."""
        return {"url": self.url, "token": self.tokens[tenant]}

    def kill_all(self):
        for tenant in self.tokens:
            for info in Sandbox.list(**self.of(tenant)):
                Sandbox.connect(info.sandbox_id, **self.of(tenant)).kill()


@contextmanager
def served(folder, suffix=None, **tenants):
    """Tenants' names get a suffix, random by default, so that two servers on one state folder share none."""
    tokens, suffix = {name: secrets.token_hex(16) for name in tenants}, suffix or secrets.token_hex(3)
    entries = {f"{name}-{suffix}": entry | {"token": tokens[name]} for name, entry in tenants.items()}
    (folder / "tenants.json").write_text(json.dumps(entries))
    command = [
        "cellwall",
        "serve",
        "--port=0",
        "--base-url=/sandboxes/",
        "--tenants",
        folder / "tenants.json",
    ]
    with (log := folder / "serve.log").open("wb") as output:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)

    def address():
        assert process.poll() is None, log.read_text()
        return re.search(r"serving at (\S+)", log.read_text())

    try:
        server = Served(wait_until(address)[1], tokens, log, process)
        try:
            yield server
        finally:
            server.kill_all()
    finally:
        process.terminate()
        try:
            process.wait(PATIENCE)
        finally:
            process.kill()
