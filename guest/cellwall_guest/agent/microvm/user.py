"""The identities of the agent and the kernel in a microVM."""

import errno
import os
import socket
import struct

from cellwall_guest import linux
from cellwall_guest.agent import view
from cellwall_guest.protocol import paths

_KEEP_CAPABILITIES = 4  # SECBIT_NO_SETUID_FIXUP

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT = 0, 4, 16
_X86_64, _X32, _SOCKET, _IO_URING_SETUP = 0xC000003E, 0x40000000, 41, 425
_ALLOW, _FAIL = 0x7FFF0000, 0x50000
# Keeps cells from the vsock device, by any calling convention. Jumps count the instructions skipped.
_NO_VSOCK = [
    (_LOAD, 0, 0, _ARCHITECTURE),
    (_IF_EQUAL, 0, 8, _X86_64),
    (_LOAD, 0, 0, _NUMBER),
    (_IF_AT_LEAST, 6, 0, _X32),
    (_IF_EQUAL, 5, 0, _IO_URING_SETUP),
    (_IF_EQUAL, 0, 2, _SOCKET),
    (_LOAD, 0, 0, _FIRST_ARGUMENT),
    (_IF_EQUAL, 1, 0, socket.AF_VSOCK),
    (_RETURN, 0, 0, _ALLOW),
    (_RETURN, 0, 0, _FAIL | errno.EAFNOSUPPORT),
    (_RETURN, 0, 0, _FAIL | errno.ENOSYS),
]


def act_for_user() -> None:
    """The agent stays root, but what it makes belongs to the kernel's user."""
    linux.prctl(linux.PR_SET_SECUREBITS, _KEEP_CAPABILITIES)
    linux.own_new_files_as(paths.UID)


def become_user() -> None:
    linux.prctl(linux.PR_SET_SECUREBITS, 0)
    view.enter()
    os.setgroups([])
    os.setresgid(paths.UID, paths.UID, paths.UID)
    os.setresuid(paths.UID, paths.UID, paths.UID)
    linux.prctl(linux.PR_SET_NO_NEW_PRIVS, 1)
    linux.filter_system_calls(b"".join(struct.pack("HBBI", *each) for each in _NO_VSOCK))
