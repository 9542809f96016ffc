"""An ordinary user often has no cgroups, or no FUSE. The tests that need them then skip, except in CI."""

import os

import pytest

from cellwall.limits import Allowance, confine


def pytest_runtest_setup(item):
    if item.get_closest_marker("cgroups"):
        item.fixturenames.insert(0, "own_cgroups")
    if item.get_closest_marker("fuse") and not os.access("/dev/fuse", os.W_OK) and _may_skip():
        pytest.skip("This user cannot open /dev/fuse.")


def _may_skip():
    """Root always has both, so for root a lack must not hide the tests."""
    return os.getuid() and os.environ.get("CI", "").lower() not in ("true", "1")


@pytest.fixture(scope="session")
def own_cgroups(tmp_path_factory):
    allowance = Allowance(memory=1 << 28, cpus=1, host_tasks=64)
    confinement = confine("probe", allowance, tmp_path_factory.mktemp("probe") / "ledger")
    confinement.release()
    if confinement.weaker and _may_skip():
        pytest.skip(f"This user cannot make cgroups: {' '.join(confinement.weaker)}")
