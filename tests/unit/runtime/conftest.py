import platform
import threading

import pytest

from cellwall.backends.gvisor import runtime
from cellwall.store.home import Home
from support.stand_in_runsc import Mirror


@pytest.fixture(autouse=True)
def mirror(monkeypatch):
    with Mirror() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("CELLWALL_RUNSC_URL", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.setattr(platform, "machine", lambda: "x86_64")
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def on_path(tmp_path, monkeypatch):
    """Puts a runsc on a PATH that holds nothing else, not even apt."""
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setenv("PATH", str(folder))
    monkeypatch.setattr(runtime, "ELF_MAGIC", b"#!/bin/sh")

    def install(content):
        (folder / "runsc").write_bytes(content)
        (folder / "runsc").chmod(0o755)
        return folder / "runsc"

    return install


@pytest.fixture
def home(tmp_path):
    return Home(tmp_path / "home")
