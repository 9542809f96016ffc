"""For the pytest inside the namespace: its names, servers and index."""

import pytest

from cellwall import Sandbox
from support.small_world import PUBLIC, Site, World
from support.wheels import repack


@pytest.fixture(scope="session")
def whole_world(tmp_path_factory):
    return World(tmp_path_factory.mktemp("world"))


@pytest.fixture(autouse=True)
def world(whole_world, own_home):
    """Process ids are this namespace's, so the state folder must be its own too."""
    whole_world.names.clear()
    whole_world.looked_up.clear()
    return whole_world


@pytest.fixture
def plain(world):
    with Site(PUBLIC, 80) as site:
        yield site


@pytest.fixture
def secure(world):
    with Site(PUBLIC, 443, world.authority) as site:
        yield site


@pytest.fixture
def index(secure, tmp_path, monkeypatch):
    secure.wheels, secure.login = tmp_path / "wheels", b"me:index-password"
    secure.wheels.mkdir()
    (tmp_path / "pip.conf").write_text("[global]\nindex-url = https://me:index-password@index.test/simple\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    return secure


@pytest.fixture(scope="session")
def real_wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("real")
    for name in ("ipykernel", "setuptools"):
        repack(folder, name)
    return folder


@pytest.fixture
def stocked(index, real_wheels):
    """The index, with ipykernel and setuptools."""
    for each in real_wheels.iterdir():
        (index.wheels / each.name).symlink_to(each)
    return index


@pytest.fixture
def create(backend, folder, monkeypatch):
    monkeypatch.chdir(folder)
    return lambda **profile: Sandbox.create(**{"preload": [], "cell_timeout": None} | backend | profile)
