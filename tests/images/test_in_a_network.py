"""Runs the trials of registries, mirrors and frameworks in a network of their own, and reports each."""

import shutil
import tempfile
from pathlib import Path

import pytest

from support.environments import CHECKOUT, make_conda_environment
from support.isolation import TESTS, assert_passed, inner_cases, named, names_in

FILES = sorted(TESTS.glob("images/trials_*.py"))
PATIENCE = 1500

pytestmark = pytest.mark.timeout(PATIENCE + 300)


@pytest.fixture(scope="module")
def cases(thorough, debian):
    # Not tmp_path, which is too long for a socket's address.
    scratch = Path(tempfile.mkdtemp(prefix="cw-"))
    try:
        harbor = make_conda_environment(scratch / "harbor", "python=3.12")
        harbor.add_with_uv(f"{CHECKOUT}[harbor]")
        arguments = ["-p", "gate.plugin", "-p", "support.online_images", f"--basetemp={scratch}/tests"]
        arguments += [*FILES, *["--thorough"] * thorough]
        variables = {"CELLWALL_TEST_DEBIAN": str(debian), "CELLWALL_TEST_HARBOR": str(scratch / "harbor")}
        return inner_cases([], arguments, variables, scratch / "report.xml", PATIENCE)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@pytest.mark.parametrize("name", names_in(FILES))
def test_in_a_network_of_its_own(cases, name):
    assert_passed(named(cases, name))
