import pytest

from cellwall import Sandbox
from support.images import Layout, busybox, entry, folder_entry, layer


@pytest.fixture(scope="session")
def alpine(tmp_path_factory):
    """A small image on musl, with a user of its own."""
    people = layer(
        entry("etc/passwd", "root:x:0:0::/root:/bin/sh\napp:x:1000:1000::/home/app:/bin/sh\n"),
        entry("etc/group", "root:x:0:\napp:x:1000:\nstaff:x:50:app\n"),
        folder_entry("home/app", uid=1000, gid=1000, mode=0o700),
        folder_entry("root", mode=0o700),
    )
    return Layout(tmp_path_factory.mktemp("images") / "alpine", busybox(), people)


@pytest.fixture
def create(folder, monkeypatch):
    monkeypatch.chdir(folder)
    started = []
    yield lambda *checkpoint, **profile: started.append(Sandbox.create(*checkpoint, **profile)) or started[-1]
    for each in started:
        each.kill()
