"""Runs QEMU and the vsock device in a jail, and ends when either does.

The jail has no network, no other processes, and no files but the runtime's. The guest's memory is filled
here, so that it is charged to the sandbox's cgroup.

Run as a program in the instance's folder, with the descriptors of three sockets: QEMU's console, its
monitor, and one on which the guest's memory and the jail's /run are handed back.
"""

import os
import resource
import signal
import socket
import sys
from collections.abc import Collection
from pathlib import Path

from cellwall.backends.microvm import disks, extents, initramfs, jail, qemu, runtime
from cellwall.backends.microvm.plan import SAVED_RAM, SAVED_SCRATCH, SCRATCH, Plan
from cellwall_guest import linux

_SPARE_ROOM = 64 << 20


def _scratch_disk(plan: Plan) -> int:
    fd = os.open(SCRATCH, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
    if plan.snapshot is None:
        os.ftruncate(fd, 1 << 20)
    elif (saved := Path(plan.snapshot, SAVED_SCRATCH)).exists():
        extents.unpack(saved, fd)
    else:
        disks.make_scratch(Path(SCRATCH), plan.disk, Path(plan.programs))
    return fd


def _furnish_jail(plan: Plan, root: Path, kvm: Path | None) -> int:
    """Gives the descriptor of the guest's memory."""
    jail.show_read_only(plan.programs, root)
    options = f"size={plan.memory + _SPARE_ROOM},nr_inodes=64,uid={jail.NOBODY},gid={jail.NOBODY}"
    for place in ("run", "dev"):
        linux.mount("tmpfs", f"{root}/{place}", "tmpfs", linux.MS_NOSUID | linux.MS_NODEV, options)
    if kvm is not None:
        (root / "dev/kvm").touch()
        linux.mount(str(kvm), f"{root}/dev/kvm", flags=linux.MS_BIND)
    os.umask(0)
    ram = os.open(f"{root}{qemu.RAM}", os.O_RDWR | os.O_CREAT, 0o666)
    os.fchown(ram, jail.NOBODY, jail.NOBODY)
    if plan.snapshot is None:
        common = (root / runtime.INITRAMFS).read_bytes()
        Path(f"{root}{qemu.INITRAMFS}").write_bytes(common + initramfs.starting_part(plan.command, plan.env))
    else:
        extents.unpack(Path(plan.snapshot, SAVED_RAM), ram)
    return ram


def _start(root: Path, command: list[str], kept: Collection[int]) -> None:
    if os.fork() == 0:
        try:
            jail.confine(root)
            # When the first child dies, Linux ends all others in its process namespace.
            linux.prctl(linux.PR_SET_PDEATHSIG, signal.SIGKILL)
            for fd in kept:
                os.set_inheritable(fd, True)
            os.execve(command[0], command, qemu.ENVIRONMENT)
        except OSError as error:
            print(f"cellwall: {error}", file=sys.stderr, flush=True)
        os._exit(1)


def main(console: int, monitor: int, back: int) -> None:
    for fd in (console, monitor, back):
        os.set_inheritable(fd, False)
    plan = Plan.follow()
    jail.die_with(plan.parent)
    scratch = _scratch_disk(plan)
    fds = {"console": console, "monitor": monitor, "scratch": scratch}
    fds["root"] = os.open(plan.root_disk, os.O_RDONLY)
    as_nobody = jail.can_become_nobody()
    kvm = jail.kvm_node(Path(), for_nobody=as_nobody) if plan.accel == "kvm" else None
    (root := Path("jail")).mkdir()
    jail.enter_namespaces(with_nobody=as_nobody)
    jail.die_with(plan.parent)
    ram = _furnish_jail(plan, root, kvm)
    largest = max(plan.memory, os.fstat(scratch).st_size)
    resource.setrlimit(resource.RLIMIT_FSIZE, (largest, largest))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with socket.socket(fileno=back) as supervisor:
        socket.send_fds(supervisor, [b"."], [ram, os.open(root / "run", os.O_PATH)])
    _start(root, qemu.vsock_device(), ())
    machine = qemu.sandbox_machine(plan.accel, plan.memory, plan.cpus, fds, boots=plan.snapshot is None)
    _start(root, machine, fds.values())
    os.wait()


if __name__ == "__main__":
    try:
        main(*map(int, sys.argv[1:]))
    except OSError as failure:
        sys.exit(f"cellwall: {failure}")
