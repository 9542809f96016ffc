"""Fixtures for trials in a network of their own: Debian's image in a registry, and its mirror."""

import os

import pytest

from support import registry

BASE = f"{registry.HOST}/debian:12"
WITH_PYTHON = f"""\
FROM {BASE}
RUN apt-get update && apt-get install -y --no-install-recommends patch python3 python3-pytest tmux
"""


@pytest.fixture(scope="session")
def served_base(whole_world, debian, tmp_path_factory):
    """Gives the registry's log."""
    with registry.registry(folder := tmp_path_factory.mktemp("registry"), whole_world.authority) as log:
        os.environ |= registry.log_in(folder / "docker")
        registry.push(f"oci:{debian}/base", "debian:12")
        yield log


@pytest.fixture
def mirror(served_base, plain, debian):
    plain.wheels = debian / "mirror"
    return plain
