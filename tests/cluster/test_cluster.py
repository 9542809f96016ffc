"""Runs the conformance suite and `trials.py` against a real Ray cluster, and reports each test.

They run in a pytest of their own, because the whole of it must be inside the network namespace.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import pytest

from cellwall.backends.gvisor.runtime import current_runtime
from cellwall.store.home import Home
from support.environments import make_environment
from support.ray_cluster import ADDRESS, isolated

TESTS = Path(__file__).parents[1]
FILES = [*sorted(TESTS.glob("conformance/test_*.py")), TESTS / "cluster/trials.py"]
PROGRAMS = TESTS / "conformance/test_programs.py"
NAMES = [
    pytest.param(name, marks=[pytest.mark.thorough] if "mark.thorough" in marks or file == PROGRAMS else [])
    for file in FILES
    for marks, name in re.findall(r"^((?:@.*\n)*)def (test_\w+)", file.read_text(), re.M)
]
PATIENCE = 1500
# Writing four copies of an image to a disk and removing them would take as long as the tests.
IN_MEMORY = 'mount -t tmpfs -o size=8g state "$0" && exec "$@"'

pytestmark = pytest.mark.timeout(PATIENCE + 60)


@pytest.fixture(scope="module")
def cases(thorough):
    # Not tmp_path, which is too long for a socket's address.
    scratch = Path(tempfile.mkdtemp(prefix="cw-"))
    (state := scratch / "state").mkdir()
    # What the conformance suite imports: a quarter of what the tests' own environment would make travel.
    environment = make_environment(scratch / "venv", "debugpy", "ipywidgets", "matplotlib", "pandas")
    command = ["sh", "-c", IN_MEMORY, state]
    command += [sys.executable, "-m", "pytest", "-p", "cluster.plugin", "-p", "no:cacheprovider"]
    command += [*FILES, "--thorough"] if thorough else [each for each in FILES if each != PROGRAMS]
    command += ["-k", "not TestStock and not TestMicrovm and not TestGvisorHibernating"]
    command += [f"--junitxml={scratch}/report.xml", f"--basetemp={state}/tests", "--durations=15"]
    profile = json.dumps({"backend": "ray", "cluster": ADDRESS, "python": environment.python})
    variables = {
        "CELLWALL_HOME": f"{state}/caller",
        "CELLWALL_TEST_CLUSTER": profile,
        "PYTHONPATH": str(TESTS),
    }
    variables["PATH"] = f"{current_runtime(Home.current()).path.parent}:{os.environ['PATH']}"
    try:
        done = subprocess.run(
            isolated(command), env=os.environ | variables, capture_output=True, text=True, timeout=PATIENCE
        )
        print(done.stdout, done.stderr)
        assert done.returncode in (0, 1) and (scratch / "report.xml").exists()
        return list(ElementTree.parse(scratch / "report.xml").iter("testcase"))
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def assert_passed(cases, allowed=()):
    assert cases, "it did not run"
    for case in cases:
        for outcome in case:
            assert outcome.tag in allowed, f"{case.get('name')}\n{outcome.text}"


@pytest.mark.parametrize("name", NAMES)
def test_on_a_cluster(cases, name):
    assert_passed([each for each in cases if each.get("name").partition("[")[0] == name])


def test_jupyter_kernel_test_on_a_cluster(cases):
    # It skips the kinds of history that the stock kernel lacks too.
    assert_passed([each for each in cases if "jupyter_kernel_test" in each.get("classname")], ["skipped"])
