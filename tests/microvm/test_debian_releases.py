"""Debian's releases divide the guest's kernel into packages in different ways."""

import pytest

from cellwall.backends.debian import debian_archives
from cellwall.backends.microvm import assembly, parts
from cellwall.model.progress import silent
from cellwall.store.home import Home
from support.microvm import MICROVM

pytestmark = pytest.mark.microvm

# As `apt-cache depends` lists them.
BOOKWORM = {
    "linux-image-cloud-amd64": ["Depends: linux-image-6.1.0-40-cloud-amd64"],
    "linux-image-6.1.0-40-cloud-amd64": [
        "Depends: kmod",
        "Depends: linux-base",
        "Conflicts: linux-image-6.1.0-40-cloud-amd64-unsigned",
    ],
}
SID = {
    "linux-image-cloud-amd64": ["Depends: linux-base-cloud-amd64", "Depends: linux-image-7.2-cloud-amd64"],
    "linux-base-cloud-amd64": ["Depends: linux-base-7.2-cloud-amd64"],
    "linux-image-7.2-cloud-amd64": [
        "PreDepends: linux-base",
        "Depends: <linux-initramfs-tool>",
        "Depends: linux-base-7.2-cloud-amd64",
        "Depends: linux-binary-7.2-cloud-amd64",
        "Depends: linux-modules-7.2-cloud-amd64",
        "Suggests: linux-doc-7.2",
    ],
    "linux-base-7.2-cloud-amd64": [],
    "linux-binary-7.2-cloud-amd64": ["Depends: linux-base-7.2-cloud-amd64"],
    "linux-modules-7.2-cloud-amd64": ["Depends: kmod", "Depends: linux-base-7.2-cloud-amd64"],
}


@pytest.mark.parametrize("release", [BOOKWORM, SID], ids=["bookworm", "sid"])
def test_metapackages_are_followed_to_every_part_of_the_kernel_and_no_further(release):
    found = parts.kernel_packages(lambda package: "\n  ".join([package, *release[package]]) + "\n")
    assert sorted(found) == sorted(release)


@pytest.mark.thorough
def test_a_machine_made_of_sids_packages_runs_a_cell_and_wakes(kernels, environment, tmp_path, monkeypatch):
    (mirror, _), *_ = debian_archives()
    monkeypatch.setattr(parts, "debian_archives", lambda: [(mirror, "sid")])
    monkeypatch.setenv("CELLWALL_HOME", str(tmp_path / "state"))
    runtime = assembly.install_runtime(Home.current(), silent, {}, renew=False)
    kernel = kernels.start(**MICROVM, python=environment.python)
    kernel.ok("import os; release = os.uname().release")
    kernel.control("hibernate")
    assert f"Linux {kernel.value('release')}," in runtime.versions
