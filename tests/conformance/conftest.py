"""Every test here runs on each target. A new backend joins by adding itself to TARGETS."""

import json
import os

import pytest

from support.environments import make_uv_environment
from support.kernels import SANDBOX, STOCK, Kernels
from support.microvm import MICROVM

OLDER = "gvisor-ipykernel-6"
THOROUGH = (OLDER, "gvisor-hibernating")
TARGETS = {
    "stock": (STOCK, {}),
    "gvisor": (SANDBOX, {"preload": None}),
    "gvisor-hibernating": (SANDBOX, {"preload": []}),
    OLDER: (SANDBOX, {"preload": None}),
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


@pytest.fixture(scope="session")
def ipykernel_6(tmp_path_factory):
    path = tmp_path_factory.mktemp("ipykernel-6")
    environment = make_uv_environment(path, "ipykernel==6.29.*", "ipywidgets", "pandas", "matplotlib")
    TARGETS[OLDER][1]["python"] = environment.python


@pytest.fixture(
    scope="module",
    params=[pytest.param(name, marks=[pytest.mark.thorough] * (name in THOROUGH)) for name in TARGETS],
)
def target(request):
    if request.param.startswith("microvm"):
        request.getfixturevalue("microvm")
    if request.param == OLDER:
        request.getfixturevalue("ipykernel_6")
    return request.param


@pytest.fixture(scope="module")
def kernel(target, tmp_path_factory):
    """Shared by a module's tests."""
    with Kernels(tmp_path_factory.mktemp("project")) as kernels:
        yield start(kernels, target)


@pytest.fixture
def needs_ipykernel_7(target):
    if target == OLDER:
        pytest.skip("ipykernel 6 cannot do this outside a sandbox either")


@pytest.fixture
def start_own(target, kernels):
    return lambda **options: start(kernels, target, **options)
