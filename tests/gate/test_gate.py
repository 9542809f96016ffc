"""Runs the trials of the gate and of packages in a network of their own, and reports each."""

import shutil
import tempfile
from pathlib import Path

import pytest

from support.isolation import TESTS, assert_passed, inner_cases, named, names_in

FILES = sorted(TESTS.glob("gate/trials_*.py"))
PATIENCE = 3000

pytestmark = pytest.mark.timeout(PATIENCE + 60)


@pytest.fixture(scope="module")
def cases(request, thorough):
    # Not tmp_path, which is too long for a socket's address.
    scratch, whole_in_microvm = Path(tempfile.mkdtemp(prefix="cw-")), request.config.option.microvm
    arguments = ["-p", "gate.plugin", f"--basetemp={scratch}/tests", *FILES]
    arguments += ["--thorough"] * thorough + ["--microvm"] * whole_in_microvm
    if thorough or whole_in_microvm:
        request.getfixturevalue("microvm")  # Its set-up downloads.
    else:
        arguments += ["-k", "not [microvm]"]
    try:
        return inner_cases([], arguments, {}, scratch / "report.xml", PATIENCE)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@pytest.mark.parametrize("name", names_in(FILES))
def test_in_a_network_of_its_own(cases, name):
    assert_passed(named(cases, name))
