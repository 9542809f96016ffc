"""Sandboxes outlive their callers, so each test has a state folder of its own, which is emptied of them.

A test that uses `where`, as `sandbox` does, runs on this machine and again through each kind of server.
"""

import os
from contextlib import ExitStack, contextmanager
from unittest import mock

import pytest

from cellwall import Sandbox, SandboxError
from cellwall.store.home import Home
from server.rest import running_server
from support.served import served


@pytest.fixture(scope="session", autouse=True)
def common_home():
    return Home.current()


@pytest.fixture(autouse=True)
def nothing_left_running(own_home, folder, monkeypatch):
    monkeypatch.chdir(folder)
    yield
    for info in Sandbox.list(url=""):
        Sandbox.connect(info.sandbox_id, url="").kill()


@pytest.fixture(scope="session")
def one_tenant(tmp_path_factory, common_home):
    with _started_in(common_home, served(tmp_path_factory.mktemp("served"), ada={})) as server:
        yield server


@pytest.fixture(scope="session")
def jupyter(tmp_path_factory, common_home):
    home = common_home.of_tenant(f"jupyter-{os.getpid()}")
    with _started_in(home, running_server(tmp_path_factory.mktemp("jupyter"))) as server:
        yield server


@contextmanager
def _started_in(home, starting):
    """The test that first asks for a server has a state folder that ends with it."""
    with ExitStack() as stack:
        with mock.patch.dict(os.environ, CELLWALL_HOME=str(home.path)):
            server = stack.enter_context(starting)
        yield server


def pytest_generate_tests(metafunc):
    if "where" in metafunc.fixturenames:
        is_usual = metafunc.definition.get_closest_marker("remote")
        later = pytest.mark.thorough
        places = [
            pytest.param("one_tenant", marks=() if is_usual else later),
            pytest.param("jupyter", marks=later),
        ]
        if metafunc.definition.get_closest_marker("local"):
            places = []
        metafunc.parametrize(
            "place",
            [None, *places],
            indirect=True,
            scope="function",
            ids=["local", "served", "jupyter"][: 1 + len(places)],
        )


@pytest.fixture
def place(request):
    return request.param and request.getfixturevalue(request.param)


@pytest.fixture
def where(place, monkeypatch):
    if place is None:
        yield None
        return
    monkeypatch.setenv("CELLWALL_URL", place.url)
    monkeypatch.setenv("CELLWALL_TOKEN", getattr(place, "token", None) or place.tokens["ada"])
    yield place
    for info in Sandbox.list():
        Sandbox.connect(info.sandbox_id).kill()
    assert "Uncaught exception" not in (place.log if isinstance(place.log, str) else place.log.read_text())


@pytest.fixture
def sandbox(where):
    with Sandbox.create(preload=[]) as created:
        yield created


@pytest.fixture
def refused():
    """`with refused(code, words):` expects that SandboxError."""

    @contextmanager
    def expect(code, words=None):
        with pytest.raises(SandboxError, match=words) as caught:
            yield caught
        assert caught.value.code == code

    return expect
