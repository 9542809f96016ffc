"""Runs tests in a pytest of their own, the whole of which is inside a network with loopback only."""

import os
import re
import socket
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

TESTS = Path(__file__).parents[1]


def isolated(command):
    """The command in a network with loopback only. All that it starts ends with it."""
    user = [] if os.geteuid() == 0 else ["--map-root-user"]
    unshare = ["unshare", *user, "--net", "--pid", "--mount-proc", "--kill-child"]
    return [*unshare, "bash", "-c", 'ip link set lo up && "$@"; exit', "isolated", *map(str, command)]


def require_isolation():
    if [name for _, name in socket.if_nameindex() if name != "lo"]:
        raise RuntimeError("This may only run in a network namespace of its own; see `isolated`.")


def names_in(files, thorough_files=()):
    """The tests' names, as parameters."""
    return [
        pytest.param(
            name, marks=[pytest.mark.thorough] * ("mark.thorough" in marks or file in thorough_files)
        )
        for file in files
        for marks, name in re.findall(r"^((?:@.*\n)*)def (test_\w+)", file.read_text(), re.M)
    ]


def inner_cases(wrapper, arguments, variables, report, patience):
    command = [*wrapper, sys.executable, "-m", "pytest", "-p", "no:cacheprovider", *arguments]
    command += [f"--junitxml={report}", "--durations=15"]
    variables = os.environ | variables | {"CELLWALL_TEST_INNER": "1", "PYTHONPATH": str(TESTS)}
    done = subprocess.run(isolated(command), env=variables, capture_output=True, text=True, timeout=patience)
    print(done.stdout, done.stderr)
    assert done.returncode in (0, 1) and report.exists()
    return list(ElementTree.parse(report).iter("testcase"))


def assert_passed(cases, allowed=()):
    assert cases, "it did not run"
    for case in cases:
        for outcome in case:
            assert outcome.tag in allowed, f"{case.get('name')}\n{outcome.text}"


def named(cases, name):
    return [each for each in cases if each.get("name").partition("[")[0] == name]
