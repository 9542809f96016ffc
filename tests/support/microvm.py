"""Runs the suites in a microVM too: the tests marked `microvm` always, and with --microvm all the others.

It is emulated in software, unless CELLWALL_TEST_ACCEL is kvm. The boundary suite also runs as root in an image.
"""

import os
from pathlib import Path

import pytest

from cellwall.store.disk import locked
from support.kernels import cellwall

MICROVM = {"backend": "microvm", "accel": os.environ.get("CELLWALL_TEST_ACCEL", "tcg"), "preload": "none"}
MICROVM_FLAGS = [f"--{key}={value}" for key, value in MICROVM.items()]
MICROVM_KERNEL = "sandboxed-python-microvm"

# The conformance suite has its own list of targets.
_ON_BOTH_BACKENDS = (
    *(
        "boundary/test_isolation",
        "boundary/test_exhaustion",
        "boundary/test_hostile_guest",
        "files/",
        "projects/",
        "gate/trials",
        "reuse/test_reusing",
        "reuse/test_staleness",
    ),
    *("lifecycle/test_checkpoints", "lifecycle/test_endings", "lifecycle/test_hibernation"),
    "lifecycle/test_templates",
)
_TESTS = Path(__file__).parents[1]


def pytest_addoption(parser):
    parser.addoption("--microvm", action="store_true", help="Run all of the suites in a microVM too.")


def pytest_generate_tests(metafunc):
    path = str(metafunc.definition.path.relative_to(_TESTS))
    if "backend" in metafunc.fixturenames and path.startswith(_ON_BOTH_BACKENDS):
        usual = ["gvisor", "microvm", *["root"] * path.startswith("boundary/")]
        chosen = metafunc.definition.get_closest_marker("backends")
        metafunc.parametrize("backend", chosen.args if chosen else usual, indirect=True, scope="module")


def pytest_collection_modifyitems(config, items):
    def is_wanted(item):
        if "microvm" not in item.nodeid.lower():
            return True
        item.add_marker(pytest.mark.timeout(1800))
        # A microVM needs no FUSE on the host, so it is never given links.
        if item.get_closest_marker("gvisor_only") or (
            "serving" in item.fixturenames and "linked" in item.name
        ):
            return False
        is_representative = item.get_closest_marker("microvm") and "hibernating" not in item.nodeid
        return config.option.microvm or is_representative

    wanted = list(filter(is_wanted, items))
    config.hook.pytest_deselected(items=[each for each in items if each not in wanted])
    items[:] = wanted


@pytest.fixture(autouse=True)
def _patience_with_emulation(request, monkeypatch):
    if "microvm" in request.node.nodeid.lower():
        monkeypatch.setattr("support.kernels.PATIENCE", 400)


@pytest.fixture(scope="session")
def microvm():
    """The profile, once the backend is set up. All workers of a run share Jupyter's data folder."""
    done = Path(os.environ["JUPYTER_DATA_DIR"]).with_name("microvm-is-set-up")
    with locked(done.with_suffix(".lock")):
        if not done.exists():
            cellwall("setup", *MICROVM_FLAGS)
            done.touch()
    return MICROVM


@pytest.fixture(scope="module")
def backend(request):
    """What `kernels` adds to every sandbox's profile."""
    if getattr(request, "param", "") == "root":
        return {"image": f"oci:{request.getfixturevalue('debian')}/base", "user": "root"}
    return request.getfixturevalue("microvm") if getattr(request, "param", "") == "microvm" else {}
