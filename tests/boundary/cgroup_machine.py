"""A small Debian machine in QEMU, with cgroup v2, systemd, logind and swap, whatever the host has.

It is emulated in software and has no network. Its kernel has NVMe and ext4 built in, so it needs no initrd.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path

import cellwall.limits
import cellwall.model.hierarchy
import cellwall.store.cgroups
from cellwall.backends.debian import debian_archives, private_apt

PACKAGES = ["systemd", "dbus-user-session", "python3", "dash", "coreutils", "util-linux", "mount"]
USERS = {"root": 0, "messagebus": 100, "ada": 1000, "grace": 1001, "edsger": 1002, "nobody": 65534}
PAM = "auth required pam_permit.so\naccount required pam_permit.so\nsession required pam_systemd.so\n"
FILES = {
    "etc/passwd": "".join(f"{name}:x:{uid}:{uid}::/:/bin/sh\n" for name, uid in USERS.items()),
    "etc/group": "".join(f"{name}:x:{uid}:\n" for name, uid in USERS.items()),
    "etc/os-release": "ID=debian\n",
    "etc/machine-id": "1" * 32 + "\n",
    "etc/pam.d/login": PAM,
    "etc/pam.d/systemd-user": PAM,
    "etc/pam.d/other": PAM,
    # What users got by default before systemd 252.
    "etc/systemd/system/user@1001.service.d/old.conf": "[Service]\nDelegate=\nDelegate=memory pids\n",
    "etc/systemd/system/trials.service": """[Unit]
Wants=dbus.service systemd-logind.service
After=dbus.service systemd-logind.service
SuccessAction=poweroff-immediate
FailureAction=poweroff-immediate
[Service]
Type=oneshot
ExecStart=/bin/sh /opt/trials.sh
StandardOutput=file:/dev/ttyS1
StandardError=journal+console
""",
    "opt/cellwall/__init__.py": "",
}
# Boot-time services that cost seconds under emulation and have no bearing on cgroups.
UNNEEDED = ["systemd/system/sysinit.target.wants", "systemd/system-generators", "systemd/user-generators"]


def call(*command, **options):
    result = subprocess.run(command, capture_output=True, errors="replace", **options)
    assert result.returncode == 0, f"{command}\n{result.stdout}\n{result.stderr}"
    return result.stdout


def unpack_debian(folder, root):
    """Fill `root` from Debian's packages, and give the path of a kernel."""
    apt = [*private_apt(*debian_archives()[0], folder), "-y"]
    call(*apt, "update")
    call(*apt, "install", "--download-only", "--no-install-recommends", *PACKAGES)
    for name in ("bin", "sbin", "lib", "lib64"):
        (root / "usr" / name).mkdir(parents=True)
        (root / name).symlink_to(f"usr/{name}")
    for package in folder.glob("cache/archives/*.deb"):
        call(
            "sh",
            "-c",
            'dpkg-deb --fsys-tarfile "$0" | tar -xp --keep-directory-symlink -C "$1"',
            package,
            root,
        )

    depends = call("apt-cache", *apt[1:-1], "depends", "linux-image-cloud-amd64").split()
    call(*apt, "download", depends[depends.index("Depends:") + 1], cwd=folder)
    call("sh", "-c", "dpkg-deb --fsys-tarfile linux-image-*.deb | tar -x ./boot", cwd=folder)
    return next(folder.glob("boot/vmlinuz-*"))


def run_in_machine(folder, runsc, script):
    """Boot, run a shell script as root, and give its lines of the form `name {json}` as a dict."""
    root = folder / "root"
    kernel = unpack_debian(folder / "apt", root)
    for name, text in {**FILES, "opt/trials.sh": script}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).unlink(missing_ok=True)
        (root / name).write_text(text)
    for name in UNNEEDED:
        shutil.rmtree(root / "usr/lib" / name, ignore_errors=True)
    for name in ("proc", "sys", "dev", "run", "tmp", "scratch", "opt/boundary"):
        (root / name).mkdir(exist_ok=True)
    shutil.copy(runsc, root / "usr/bin/runsc")
    if (sidecars := runsc.with_name("gvisor-bin")).is_dir():
        shutil.copytree(sidecars, root / "usr/bin/gvisor-bin")
    shutil.copytree(Path(cellwall.limits.__file__).parent, root / "opt/cellwall/limits")
    (root / "opt/cellwall/store").mkdir()
    (root / "opt/cellwall/model").mkdir()
    shutil.copy(cellwall.model.hierarchy.__file__, root / "opt/cellwall/model")
    shutil.copy(cellwall.store.cgroups.__file__, root / "opt/cellwall/store")
    for name in ("cgroup_trials.py", "cgroup_sandbox.py"):
        shutil.copy(Path(__file__).with_name(name), root / "opt/boundary")
    # A set-user-id `mount` would run as whoever made these files, who may not be root.
    call("chmod", "-R", "a+rX,ug-s", root)
    (root / "scratch").chmod(0o1777)
    mke2fs = shutil.which("mke2fs", path=f"{os.environ['PATH']}:/usr/sbin")
    call(mke2fs, "-q", "-t", "ext4", "-O", "^has_journal", "-d", root, folder / "root.img", "1G")
    shutil.rmtree(root)
    with (folder / "swap.img").open("wb") as swap:
        swap.truncate(256 << 20)

    command = ["qemu-system-x86_64", "-accel", "tcg", "-cpu", "Westmere,+xsave,+xsaveopt", "-m", "1024"]
    command += ["-nodefaults", "-no-user-config", "-no-reboot", "-nic", "none", "-display", "none"]
    command += ["-serial", "file:console.log", "-serial", "file:results.log", "-kernel", kernel, "-append"]
    command += [
        "root=/dev/nvme0n1 rw rootwait console=ttyS0 quiet panic=-1 mitigations=off "
        "init=/lib/systemd/systemd systemd.unit=trials.service"
    ]
    command += ["-device", "nvme,serial=disk"]
    for disk in ("root", "swap"):
        command += ["-drive", f"file={disk}.img,format=raw,if=none,cache=unsafe,id={disk}"]
        command += ["-device", f"nvme-ns,drive={disk}"]
    try:
        call(*command, cwd=folder, timeout=540)
    finally:
        (folder / "root.img").unlink()
        (folder / "swap.img").unlink()
        # pytest shows this when a test fails.
        print((folder / "console.log").read_text(errors="replace"))
    lines = [line.partition(" ") for line in (folder / "results.log").read_text().splitlines()]
    return {name: json.loads(result or "null") for name, _, result in lines}
