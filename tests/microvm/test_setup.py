import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from jupyter_client.kernelspec import KernelSpecManager

from cellwall import SandboxError
from cellwall.backends.microvm import assembly, kvm
from cellwall.backends.microvm.runtime import KERNEL, chosen_runtime
from cellwall.model.progress import silent
from cellwall.store.home import Home
from support.kernels import cellwall
from support.microvm import MICROVM_FLAGS, MICROVM_KERNEL

pytestmark = pytest.mark.microvm


def test_setup_installs_the_kernel_and_doctor_finds_it_sound(microvm):
    spec = KernelSpecManager().get_kernel_spec(MICROVM_KERNEL)
    assert spec.display_name == "Sandboxed Python (microVM)"
    assert spec.metadata["kernel_provisioner"]["config"] == microvm
    cellwall("gc")
    findings = json.loads(cellwall("doctor", "--json", *MICROVM_FLAGS).stdout)
    assert findings[0]["subject"] == "microvm" and "QEMU" in findings[0]["detail"]
    assert [each["verdict"] for each in findings if each["subject"] in ("sandbox", "checkpoints")] == [
        "ok"
    ] * 5


def test_the_probe_believes_only_a_kernel_that_speaks(microvm, tmp_path):
    runtime = chosen_runtime(Home.current())
    assert kvm.boot_failure(runtime, "tcg", patience=120) is None
    assert "no sign of life" in kvm.boot_failure(runtime, "tcg", patience=0.01)
    with pytest.raises(SandboxError, match="this machine has no"):
        kvm.check_device(tmp_path / "kvm")


def test_kvm_is_the_default_and_nothing_stands_in_for_it(microvm, kernels, environment):
    if kvm.boot_failure(chosen_runtime(Home.current()), "kvm") is None:
        kernel = kernels.start(backend="microvm", python=environment.python)
        assert "for testing" not in kernel.ok("%sandbox").shown
        return
    with pytest.raises(SandboxError, match=r"needs KVM, but .*/dev/kvm.*accel=tcg") as refusal:
        kernels.start(backend="microvm")
    assert refusal.value.code == "backend_unavailable"
    assert "needs KVM" in cellwall("setup", "--backend=microvm", check=False).stderr


def test_ones_own_programs_are_copied_and_bad_ones_named(microvm, tmp_path):
    debians = chosen_runtime(Home.current()).root
    archive = (debians / "initramfs").read_bytes()
    start = archive.index(b"\x7fELF")
    (tmp_path / "busybox").write_bytes(archive[start : archive.index(b"modules/00.ko")])
    own = {
        "qemu": shutil.which("qemu-system-x86_64"),
        "mke2fs": shutil.which("mke2fs", path=f"{os.environ['PATH']}:/usr/sbin"),
        # Only their libraries and versions are looked at here.
        "vsock-device": shutil.which("true"),
        "mkfs-erofs": shutil.which("true"),
        "busybox": str(tmp_path / "busybox"),
        "guest-kernel": str(debians / KERNEL),
    }
    home = Home(tmp_path / "state")
    runtime = assembly.install_runtime(home, silent, own, renew=False)
    assert subprocess.check_output([own["qemu"], "--version"], text=True).split()[3] in runtime.versions
    assert kvm.boot_failure(runtime, "tcg", patience=120) is None
    (tmp_path / "no-modules").mkdir()
    for change, cause in (
        ({"guest-kernel": __file__}, "not a bzImage"),
        ({"qemu": __file__}, "not a dynamically linked program"),
        ({"busybox": own["qemu"]}, "not statically linked"),
        ({"guest-modules": str(tmp_path / "no-modules")}, "virtio_pci is neither built in"),
    ):
        with pytest.raises(SandboxError, match=cause):
            assembly.install_runtime(home, silent, own | change, renew=False)
    assert chosen_runtime(home) == runtime and list(home.partial.iterdir()) == []
    assert "needs --backend microvm" in cellwall("setup", "--qemu", Path(own["qemu"]), check=False).stderr
