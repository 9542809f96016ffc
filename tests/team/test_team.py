"""Runs the trials of a company's proxy, data and machines in a network of their own, and reports each."""

import shutil
import tempfile
from pathlib import Path

import pytest

from support.isolation import TESTS, assert_passed, inner_cases, named, names_in
from support.office import make_office

FILES = sorted(TESTS.glob("team/trials_*.py"))
PATIENCE = 1500

pytestmark = pytest.mark.timeout(PATIENCE + 300)


@pytest.fixture(scope="module")
def cases(thorough):
    # Not tmp_path, which is too long for a socket's address, and closed to other users.
    (scratch := Path(tempfile.mkdtemp(prefix="cw-"))).chmod(0o755)
    try:
        office = make_office(scratch / "office", *["configurable-http-proxy"] * thorough)
        if thorough:
            office.add_with_uv("jupyterhub", "jupyterlab")
        arguments = ["-p", "gate.plugin", "-p", "support.office", f"--basetemp={scratch}/tests"]
        arguments += [*FILES, *["--thorough"] * thorough]
        variables = {"CELLWALL_TEST_OFFICE": str(scratch / "office")}
        return inner_cases([], arguments, variables, scratch / "report.xml", PATIENCE)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@pytest.mark.parametrize("name", names_in(FILES))
def test_in_a_network_of_its_own(cases, name):
    assert_passed(named(cases, name))
