"""Makes a child of the agent the image's root, or another of its users.

That root has Docker's usual capabilities, in a user namespace that has neither the agent nor the mounts.
"""

import os
from pathlib import Path

from cellwall_guest import linux
from cellwall_guest.protocol import paths, users
from cellwall_guest.protocol.users import User

# CHOWN, DAC_OVERRIDE, FOWNER, FSETID, KILL, SETGID, SETUID, SETPCAP, NET_BIND_SERVICE, SYS_CHROOT,
# AUDIT_WRITE and SETFCAP.
_CAPABILITIES = sum(1 << each for each in (0, 1, 3, 4, 5, 6, 7, 8, 10, 18, 29, 31))


def become_root(own: User) -> None:
    """`own` is the sandbox's user. Only a process outside a namespace may give it many ids."""
    os.setresuid(0, 0, 0)
    os.chdir(paths.VIEW)
    (waiting, go), pid = os.pipe(), os.getpid()
    if not (helper := os.fork()):
        try:
            os.close(go)
            os.read(waiting, 1)
            linux.write_setting(f"/proc/{pid}/uid_map", users.id_map(own.uid))
            linux.write_setting(f"/proc/{pid}/gid_map", users.id_map(own.gid))
        finally:
            os._exit(0)
    try:
        linux.unshare(linux.CLONE_NEWUSER)
    finally:
        os.close(go)
        os.close(waiting)
        os.waitpid(helper, 0)
    os.chroot(".")
    os.setgroups([0])
    os.setresgid(0, 0, 0)
    os.setresuid(0, 0, 0)
    linux.bound_capabilities(_CAPABILITIES)
    linux.drop_capabilities(but=_CAPABILITIES)


def find(typed: str) -> User:
    """As the root has them now. Raises LookupError."""
    tables = (Path("/etc", name) for name in ("passwd", "group"))
    texts = (each.read_text(errors="replace") if each.is_file() else "" for each in tables)
    return users.find_user(typed, *texts)


def act_as(user: User, *, for_good: bool) -> None:
    os.setresuid(0, 0, 0)
    os.setgroups(user.groups)
    os.setresgid(user.gid, user.gid, user.gid)
    os.setresuid(user.uid, user.uid, user.uid if for_good else 0)
