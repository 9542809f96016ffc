"""Sandboxes outlive their callers, so each test has a state folder of its own, which is emptied of them."""

from contextlib import contextmanager

import pytest

from cellwall import Sandbox, SandboxError


@pytest.fixture(autouse=True)
def nothing_left_running(own_home, folder, monkeypatch):
    monkeypatch.chdir(folder)
    yield
    for info in Sandbox.list():
        Sandbox.connect(info.sandbox_id).kill()


@pytest.fixture
def sandbox():
    with Sandbox.create(preload=[]) as created:
        yield created


@pytest.fixture
def refused():
    """`with refused(code, words):` expects that SandboxError."""

    @contextmanager
    def expect(code, words=None):
        with pytest.raises(SandboxError, match=words) as caught:
            yield
        assert caught.value.code == code

    return expect
