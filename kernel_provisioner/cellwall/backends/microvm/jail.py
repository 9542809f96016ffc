"""Namespaces and roots for the host processes of a microVM. Mounts made here end with the namespace."""

import os
import signal
import stat
import sys
from pathlib import Path

from cellwall.backends.gvisor.launcher import NAMESPACE_REFUSED
from cellwall_guest import linux

NOBODY = 65534


def can_become_nobody() -> bool:
    """Whether this is root, and not just the root of a namespace with one id."""
    ranges = [list(map(int, line.split())) for line in Path("/proc/self/uid_map").read_text().splitlines()]
    return os.geteuid() == 0 and any(first <= NOBODY < first + count for first, _, count in ranges)


def die_with(parent: int) -> None:
    linux.prctl(linux.PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)


def enter_namespaces(*, with_nobody: bool) -> None:
    """The process has all capabilities there, until `confine`. Its children get process ids of their own."""
    kinds = linux.CLONE_NEWUSER | linux.CLONE_NEWNS | linux.CLONE_NEWNET | linux.CLONE_NEWIPC
    user, group = os.geteuid(), os.getegid()
    try:
        if with_nobody:
            _unshare_with_two_ids(kinds)
        else:
            linux.unshare(kinds)
            linux.write_setting("/proc/self/setgroups", "deny")
            linux.write_setting("/proc/self/uid_map", f"{NOBODY} {user} 1")
            linux.write_setting("/proc/self/gid_map", f"{NOBODY} {group} 1")
        linux.unshare(linux.CLONE_NEWPID)
        linux.mount("", "/", flags=linux.MS_REC | linux.MS_PRIVATE)
    except OSError as error:
        sys.exit(f"{NAMESPACE_REFUSED}: {error}")


def _unshare_with_two_ids(kinds: int) -> None:
    """Only a process outside the namespace may map a second id."""
    wait, go = os.pipe()
    if (helper := os.fork()) == 0:
        try:
            os.close(go)
            os.read(wait, 1)
            for table in ("uid_map", "gid_map"):
                linux.write_setting(f"/proc/{os.getppid()}/{table}", f"0 0 1\n{NOBODY} {NOBODY} 1")
            os._exit(0)
        finally:
            os._exit(1)
    linux.unshare(kinds)
    for fd in (go, wait):
        os.close(fd)
    if os.waitpid(helper, 0)[1]:
        raise OSError("its ids could not be mapped")


def show_read_only(source: str | Path, target: Path) -> None:
    linux.mount(str(source), str(target), flags=linux.MS_BIND | linux.MS_REC)
    kept = os.statvfs(target).f_flag & os.ST_NOEXEC
    flags = linux.MS_BIND | linux.MS_REMOUNT | linux.MS_RDONLY | linux.MS_NOSUID | linux.MS_NODEV
    linux.mount("", str(target), flags=flags | kept)


def kvm_node(folder: Path, *, for_nobody: bool) -> Path:
    """A /dev/kvm that the jailed user can open. Call before `enter_namespaces`."""
    if not for_nobody:
        return Path("/dev/kvm")
    os.mknod(node := folder / "kvm", stat.S_IFCHR | 0o600, os.stat("/dev/kvm").st_rdev)
    os.chown(node, NOBODY, NOBODY)
    return node


def confine(root: Path) -> None:
    """Take this root, and give up all privilege. A chroot also makes new user namespaces fail."""
    os.chroot(root)
    os.chdir("/")
    if os.geteuid() == 0:
        os.setgroups([])
        os.setresgid(NOBODY, NOBODY, NOBODY)
        os.setresuid(NOBODY, NOBODY, NOBODY)
    linux.drop_capabilities()
    linux.prctl(linux.PR_SET_NO_NEW_PRIVS, 1)
