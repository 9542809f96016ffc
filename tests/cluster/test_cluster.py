"""Runs the conformance suite and `trials.py` against a real Ray cluster, and reports each test.

They run in a pytest of their own, because the whole of it must be inside the network namespace.
"""

import json
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from cellwall.backends.gvisor.runtime import current_runtime
from cellwall.store.home import Home
from support.environments import make_environment
from support.isolation import TESTS, assert_passed, inner_cases, named, names_in
from support.ray_cluster import ADDRESS

FILES = [*sorted(TESTS.glob("conformance/test_*.py")), TESTS / "cluster/trials.py"]
USUAL = [TESTS / "conformance/test_jupyter_kernel_test.py", TESTS / "cluster/trials.py"]
NAMES = names_in(FILES, set(FILES) - set(USUAL))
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
    arguments = ["-p", "cluster.plugin", f"--basetemp={state}/tests"]
    arguments += [*FILES, "--thorough"] if thorough else USUAL
    arguments += ["-k", "not TestStock and not TestMicrovm and not TestGvisorHibernating"]
    profile = json.dumps({"backend": "ray", "cluster": ADDRESS, "python": environment.python})
    variables = {
        "CELLWALL_HOME": f"{state}/caller",
        "CELLWALL_TEST_CLUSTER": profile,
    }
    variables["PATH"] = f"{current_runtime(Home.current()).path.parent}:{os.environ['PATH']}"
    try:
        return inner_cases(
            ["sh", "-c", IN_MEMORY, state], arguments, variables, scratch / "report.xml", PATIENCE
        )
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@pytest.mark.parametrize("name", NAMES)
def test_on_a_cluster(cases, name):
    assert_passed(named(cases, name))


def test_jupyter_kernel_test_on_a_cluster(cases):
    # It skips the kinds of history that the stock kernel lacks too.
    assert_passed([each for each in cases if "jupyter_kernel_test" in each.get("classname")], ["skipped"])
