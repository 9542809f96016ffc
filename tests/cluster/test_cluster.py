"""Runs the conformance suite and `trials.py` against a real Ray cluster, and reports each test.

They run in a pytest of their own, because the whole of it must be inside the network namespace.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import pytest

from cellwall.store.home import Home
from cellwall.store.images import current_image, environment_record
from support.ray_cluster import ADDRESS, isolated

TESTS = Path(__file__).parents[1]
FILES = [*sorted(TESTS.glob("conformance/test_*.py")), TESTS / "cluster/trials.py"]
NAMES = [name for file in FILES for name in re.findall(r"^def (test_\w+)", file.read_text(), re.M)]
PATIENCE = 1500

pytestmark = pytest.mark.timeout(PATIENCE + 60)


@pytest.fixture(scope="module")
def cases():
    shared = Home.current()
    scratch = Path(tempfile.mkdtemp(prefix="cluster-", dir=shared.path.parent))
    home = Home(scratch / "caller")
    # Links of its own, since clean-up there must not touch the other tests' store.
    subprocess.run(
        ["cp", "-al", current_image(shared, sys.executable, []).root.parent, home.images], check=True
    )
    subprocess.run(["cp", "-al", shared.runtimes, home.path], check=True)
    shutil.copy(environment_record(shared, sys.executable, []), home.environments)
    command = [sys.executable, "-m", "pytest", "-p", "cluster.plugin", "-p", "no:cacheprovider", *FILES]
    command += ["-k", "not TestStock and not TestGvisorHibernating"]
    command += [f"--junitxml={scratch}/report.xml", f"--basetemp={scratch}/tests", "--durations=15"]
    variables = {"CELLWALL_HOME": str(home.path), "CELLWALL_TEST_CLUSTER": ADDRESS, "PYTHONPATH": str(TESTS)}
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
