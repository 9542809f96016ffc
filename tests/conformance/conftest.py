"""Every test here runs on each target. A new backend joins by adding itself to TARGETS."""

import json
import os

import pytest

from support.kernels import SANDBOX, STOCK, Kernels
from support.microvm import MICROVM

TARGETS = {
    "stock": (STOCK, {}),
    "gvisor": (SANDBOX, {"preload": None}),
    "gvisor-hibernating": (SANDBOX, {"preload": []}),
}
TARGETS |= dict.fromkeys(("microvm", "microvm-hibernating"), (SANDBOX, MICROVM))
# tests/cluster runs this suite again, with the profile of a Ray cluster.
if cluster := os.environ.get("CELLWALL_TEST_CLUSTER"):
    TARGETS = {"ray": (SANDBOX, json.loads(cluster))}


def sleep_before_every_cell(kernel):
    submit = kernel.submit

    def submit_after_sleep(code, **options):
        if kernel.control("info")["state"] == "idle":
            kernel.control("hibernate")
            assert kernel.state == "hibernated"
        return submit(code, **options)

    kernel.submit = submit_after_sleep


def start(kernels, target, **options):
    name, profile = TARGETS[target]
    kernel = kernels.start(name, **profile, **options)
    if target.endswith("hibernating"):
        sleep_before_every_cell(kernel)
    return kernel


@pytest.fixture(scope="module", params=TARGETS)
def target(request):
    if request.param.startswith("microvm"):
        request.getfixturevalue("microvm")
    return request.param


@pytest.fixture(scope="module")
def kernel(target, tmp_path_factory):
    """Shared by a module's tests."""
    with Kernels(tmp_path_factory.mktemp("project")) as kernels:
        yield start(kernels, target)


@pytest.fixture
def start_own(target, kernels):
    return lambda **options: start(kernels, target, **options)
