"""The machine that QEMU makes. Its paths are those inside the jail.

A snapshot restores only into the same machine, so a change here needs a new version of the snapshot's record.
"""

from pathlib import Path

from cellwall.backends.microvm import runtime

RAM, INITRAMFS = "/run/ram", "/run/initramfs"
VHOST_SOCKET, HYBRID_SOCKET = "/run/vhost", "hybrid"
ENVIRONMENT = {"QEMU_MODULE_DIR": f"/{runtime.QEMU}"}
# QEMU's own, with the code that TCG has translated.
OVERHEAD = 384 << 20

# All that differs between the two accelerators. numpy needs x86-64-v2.
_ACCELERATORS = {"kvm": ("kvm", "host"), "tcg": ("tcg,tb-size=128", "Westmere,-spec-ctrl")}
_SECCOMP = "on,obsolete=deny,elevateprivileges=deny,spawn=deny,resourcecontrol=deny"
_KERNEL_OPTIONS = "console=ttyS0 panic=-1 no_timer_check page_reporting.page_reporting_order=4"
_JAIL = Path("/")


def bare_machine(root: Path, accel: str, kernel_options: str) -> list[str]:
    accelerator, cpu = _ACCELERATORS[accel]
    return [
        *runtime.command(root, runtime.QEMU),
        *("-nodefaults", "-no-user-config", "-no-reboot", "-nic", "none", "-display", "none"),
        *("-sandbox", _SECCOMP, "-L", str(root / runtime.QEMU), "-accel", accelerator, "-cpu", cpu),
        # QEMU's own `microvm` machine cannot unplug the vsock device, which a snapshot needs.
        *("-machine", "pc,usb=off,smm=off,vmport=off,i8042=off"),
        *("-kernel", str(root / runtime.KERNEL), "-append", f"{_KERNEL_OPTIONS} {kernel_options}"),
    ]


def sandbox_machine(accel: str, memory: int, cpus: int, fds: dict[str, int], *, boots: bool) -> list[str]:
    command = [
        *bare_machine(_JAIL, accel, "quiet"),
        *("-smp", str(cpus), "-m", f"{memory}B", "-machine", "memory-backend=ram"),
        *("-object", f"memory-backend-file,id=ram,size={memory},mem-path={RAM},share=on"),
        *("-chardev", f"socket,id=console,fd={fds['console']}", "-serial", "chardev:console"),
        *("-chardev", f"socket,id=monitor,fd={fds['monitor']}", "-mon", "monitor,mode=control"),
        *("-device", "virtio-balloon-pci,free-page-reporting=on"),
        *(("-initrd", INITRAMFS) if boots else ("-incoming", "defer")),
    ]
    disks = {"root": "read-only=on", "scratch": "discard=unmap,cache.no-flush=on"}
    for number, (name, options) in enumerate(disks.items()):
        command += ["-add-fd", f"fd={fds[name]},set={number}"]
        command += ["-blockdev", f"file,node-name={name},filename=/dev/fdset/{number},locking=off,{options}"]
        # By default a full host disk would pause the machine, with no word to the guest.
        command += ["-device", f"virtio-blk-pci,drive={name},num-queues=1,werror=report"]
    return command


def vsock_device() -> list[str]:
    sockets = ("--socket", VHOST_SOCKET, "--uds-path", f"/run/{HYBRID_SOCKET}")
    return [*runtime.command(_JAIL, runtime.VSOCK_DEVICE), "--guest-cid", "3", *sockets]
