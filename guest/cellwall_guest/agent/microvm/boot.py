"""The first process of a microVM. The initramfs has mounted the image as the root, /dev and /proc."""

import fcntl
import os
import resource
import socket
import struct
import termios
import tty

from cellwall_guest import linux
from cellwall_guest.agent import main as agent
from cellwall_guest.agent.microvm.machine import Microvm
from cellwall_guest.agent.system import sealed_system
from cellwall_guest.protocol import paths

_SETTINGS = {
    # As in gVisor, memory runs out when it is used, and that ends the sandbox. The host reads the panic.
    "vm/overcommit_memory": 1,
    "vm/panic_on_oom": 1,
    "kernel/modules_disabled": 1,
    "kernel/dmesg_restrict": 1,
    "kernel/unprivileged_bpf_disabled": 1,
    "kernel/hostname": paths.HOSTNAME,
    "kernel/pid_max": 1 << 17,
    "kernel/threads-max": 1 << 16,
    "fs/file-max": 1 << 30,
}
_SET_INTERFACE_FLAGS, _UP = 0x8914, 1
_OPEN_FILES = 1 << 20


def _mount_system() -> None:
    linux.mount("sysfs", "/sys", "sysfs")
    linux.mount("tmpfs", paths.PRIVATE, "tmpfs", options="mode=777")
    os.mkdir("/dev/pts")
    linux.mount("devpts", "/dev/pts", "devpts", options="ptmxmode=666")
    os.unlink("/dev/ptmx")
    os.symlink("pts/ptmx", "/dev/ptmx")
    os.symlink("/proc/self/fd", "/dev/fd")
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        os.symlink(f"/proc/self/fd/{number}", f"/dev/{name}")


def main(preload: list[str]) -> None:
    tty.setraw(0, termios.TCSANOW)
    _mount_system()
    for name, value in _SETTINGS.items():
        linux.write_setting(f"/proc/sys/{name}", str(value))
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    resource.setrlimit(resource.RLIMIT_NOFILE, (_OPEN_FILES, _OPEN_FILES))
    agent.serve(platform := Microvm(), sealed_system(platform, preload))
