"""An ordinary user often has no cgroups. The tests that need them then skip, except in CI."""

import os

import pytest

from cellwall.limits import Allowance, confine


def pytest_runtest_setup(item):
    if item.get_closest_marker("cgroups"):
        item.fixturenames.insert(0, "own_cgroups")


@pytest.fixture(scope="session")
def own_cgroups(tmp_path_factory):
    allowance = Allowance(memory=1 << 28, cpus=1, host_tasks=64)
    confinement = confine("probe", allowance, tmp_path_factory.mktemp("probe") / "ledger")
    confinement.release()
    # Root always has them, so for root a failure here must not hide the tests.
    if confinement.weaker and os.getuid() and os.environ.get("CI", "").lower() not in ("true", "1"):
        pytest.skip(f"This user cannot make cgroups: {' '.join(confinement.weaker)}")
