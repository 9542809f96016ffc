"""Becomes runsc, inside the sandbox's cgroups and a user, mount and network namespace of its own.

runsc's own rootless mode cannot restore, but it works as the root of a user namespace. Root takes the
same path as everyone. Mounts made here end with the namespace, so none can be left behind.

A supervisor calls `enter` between fork and exec, which saves starting a Python. A process that is not safe
to fork runs this as a script instead, with no site-packages, in the instance's folder: the source root that
holds cellwall_guest, then a plan in marshal format (importing json would double the time that this takes).
"""

import marshal
import os
import sys

TYPE_CHECKING = False  # typing is slow to import.
if TYPE_CHECKING:
    from typing import Any

NAMESPACE_REFUSED = "cellwall: no user namespace"


def _mount_tree(target: str, supervisor: "int | None") -> None:
    """Hands the supervisor the device. Without FUSE it gets none, and carries the files instead."""
    import _socket

    from cellwall_guest import linux

    # The sandbox may write beneath this place, so it must never be a folder of the host's.
    linux.mount("none", target, "tmpfs", linux.MS_RDONLY)
    if supervisor is None:
        return
    connection = _socket.socket(fileno=supervisor)
    try:
        device = os.open("/dev/fuse", os.O_RDWR)
        options = f"fd={device},rootmode=40000,user_id=0,group_id=0,allow_other"
        linux.mount("tree", target, "fuse", linux.MS_NOSUID | linux.MS_NODEV, options)
        connection.sendmsg(
            [b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, device.to_bytes(4, sys.byteorder))]
        )
    except OSError:
        connection.send(b".")
    connection.close()


def _wait_for_turns() -> None:
    """Has gVisor's threads wake each other without taking the processor from each other.

    For each change to a guest's memory, gVisor's kernel wakes a helper and then waits for it. In the 2024
    release a helper that finishes first spins until that wait has begun, which can take a whole time slice.
    """
    if os.sched_getscheduler(0) == os.SCHED_OTHER:
        try:  # noqa: SIM105 (contextlib is slow to import)
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
        except OSError:
            pass


def _give_up(why: str) -> None:
    os.write(2, os.fsencode(f"{why}\n"))
    os._exit(1)


def _confine(plan: "dict[str, Any]") -> None:
    from cellwall_guest import linux

    for members in plan["cgroups"]:
        linux.write_setting(members, "0")
    if plan["affinity"]:
        os.sched_setaffinity(0, plan["affinity"])
    _wait_for_turns()
    user, group = os.geteuid(), os.getegid()
    try:
        linux.unshare(linux.CLONE_NEWUSER | linux.CLONE_NEWNS | linux.CLONE_NEWNET)
        linux.write_setting("/proc/self/setgroups", "deny")
        linux.write_setting("/proc/self/uid_map", f"0 {user} 1")
        linux.write_setting("/proc/self/gid_map", f"0 {group} 1")
        linux.mount("", "/", flags=linux.MS_REC | linux.MS_PRIVATE)
    except OSError as error:
        _give_up(f"{NAMESPACE_REFUSED}: {error}")
    for source, target in plan["mounts"]:
        linux.mount(source, target, flags=linux.MS_BIND | linux.MS_REC)
        kept = os.statvfs(target).f_flag & (os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC)
        linux.mount("", target, flags=linux.MS_BIND | linux.MS_REMOUNT | linux.MS_RDONLY | kept)
    _mount_tree(*plan["tree"])
    # runsc tells the guest the memory size that it reads here. Linux lets it mount a new /proc only
    # while an uncovered one is in the namespace, hence the spare.
    linux.mount("/proc", "proc", flags=linux.MS_BIND | linux.MS_REC)
    linux.mount("meminfo", "/proc/meminfo", flags=linux.MS_BIND)
    kill = 9
    linux.prctl(linux.PR_SET_PDEATHSIG, kill)
    if os.getppid() != plan["parent"]:
        os._exit(1)


def enter(plan: "dict[str, Any]") -> None:
    """Returns only if this process is confined, and may become runsc."""
    try:
        _confine(plan)
    except OSError as error:
        _give_up(f"cellwall: {error}")


def main() -> None:
    sys.path.append(sys.argv[1])
    with open(sys.argv[2], "rb") as file:
        plan = marshal.load(file)
    enter(plan)
    try:
        os.execve(plan["command"][0], plan["command"], {})
    except OSError as error:
        _give_up(f"cellwall: {error}")


if __name__ == "__main__":
    main()
