"""System calls that the standard library lacks, always or in some builds.

Python has a call only if the headers that it was compiled against had it. conda-forge and uv compile against
those of 2012 or so, whatever the system that runs the result.
"""

import ctypes
import os

MS_RDONLY = 1
MS_NOSUID = 2
MS_NODEV = 4
MS_REMOUNT = 32
MS_BIND = 4096
MS_REC = 16384
MS_PRIVATE = 1 << 18

CLONE_NEWNS = 0x00020000
CLONE_NEWIPC = 0x08000000
CLONE_NEWUSER = 0x10000000
CLONE_NEWPID = 0x20000000
CLONE_NEWNET = 0x40000000

PR_SET_PDEATHSIG = 1
PR_SET_DUMPABLE = 4
PR_CAPBSET_DROP = 24
PR_SET_SECUREBITS = 28
PR_SET_CHILD_SUBREAPER = 36
PR_SET_NO_NEW_PRIVS = 38

# Calls that are newer than Linux 5.0 have one number on x86-64 and on Arm.
_PIDFD_SEND_SIGNAL, _PIDFD_OPEN = 424, 434

_MEMFD_CREATE = {"x86_64": 319, "aarch64": 279}
_TGKILL = {"x86_64": 234, "aarch64": 131}
_libc = ctypes.CDLL(None, use_errno=True)


def _check(result: int, what: str) -> int:
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number), what)
    return result


def mount(source: str, target: str, kind: str = "", flags: int = 0, options: str = "") -> None:
    arguments = (os.fsencode(source), os.fsencode(target), kind.encode())
    _check(_libc.mount(*arguments, ctypes.c_ulong(flags), options.encode()), f"mount {target}")


def unmount(target: str) -> None:
    detach = 2
    _check(_libc.umount2(os.fsencode(target), detach), f"umount {target}")


def unshare(flags: int) -> None:
    _check(_libc.unshare(flags), "unshare")


def prctl(option: int, value: int) -> None:
    zero = ctypes.c_ulong(0)
    _check(_libc.prctl(option, ctypes.c_ulong(value), zero, zero, zero), "prctl")


def pidfd_open(pid: int) -> int:
    return _check(_libc.syscall(*map(ctypes.c_long, (_PIDFD_OPEN, pid, 0))), "pidfd_open")


def pidfd_send_signal(fd: int, number: int) -> None:
    _check(_libc.syscall(*map(ctypes.c_long, (_PIDFD_SEND_SIGNAL, fd, number, 0, 0))), "pidfd_send_signal")


def signal_thread(pid: int, thread: int, number: int) -> None:
    _check(_libc.syscall(*map(ctypes.c_long, (_TGKILL[os.uname().machine], pid, thread, number))), "tgkill")


def ptrace(request: int, thread: int, data: int = 0) -> None:
    _check(_libc.ptrace(*map(ctypes.c_long, (request, thread, 0, data))), "ptrace")


def memfd_create(name: str) -> int:
    """It stays open across exec. Not every build of Python has os.memfd_create."""
    return _check(_libc.syscall(_MEMFD_CREATE[os.uname().machine], name.encode(), 0), "memfd_create")


def own_new_files_as(user: int) -> None:
    _libc.setfsgid(user)
    _libc.setfsuid(user)


def drop_capabilities(but: int = 0) -> None:
    """`but` has a bit for each of the first 32 that stays."""
    version_3 = 0x20080522
    _check(_libc.capset((ctypes.c_uint32 * 2)(version_3, 0), (ctypes.c_uint32 * 6)(but, but)), "capset")


def bound_capabilities(kept: int) -> None:
    """No later program can have any other."""
    try:
        for capability in range(64):
            if not kept >> capability & 1:
                prctl(PR_CAPBSET_DROP, capability)
    except OSError:
        pass  # Raised past the last capability.


def filter_system_calls(program: bytes) -> None:
    """Install a seccomp program in classic BPF."""
    set_seccomp, by_filter = 22, 2
    code = ctypes.create_string_buffer(program)
    header = (ctypes.c_uint64 * 2)(len(program) // 8, ctypes.addressof(code))
    _check(_libc.prctl(set_seccomp, ctypes.c_ulong(by_filter), header), "seccomp")


def inotify_init() -> int:
    return _check(_libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC), "inotify_init1")


def inotify_watch(fd: int, path: str, mask: int) -> int:
    return _check(_libc.inotify_add_watch(fd, os.fsencode(path), mask), path)


def sync_file_system(path: str | os.PathLike[str]) -> None:
    fd = os.open(path, os.O_RDONLY)
    try:
        _check(_libc.syncfs(fd), "syncfs")
    finally:
        os.close(fd)


def write_setting(path: str, text: str) -> None:
    with open(path, "w") as file:
        file.write(text)


def return_free_memory() -> None:
    """glibc keeps freed memory for later; other C libraries have no such call and need none."""
    if hasattr(_libc, "malloc_trim"):
        _libc.malloc_trim(0)


def set_allocator_option(option: int, value: int) -> None:
    if hasattr(_libc, "mallopt"):
        _libc.mallopt(option, value)


def keep_buffers() -> None:
    """For a process that relays bytes. malloc would map each buffer anew, with a fault for every page."""
    set_allocator_option(-3, 2 << 20)  # M_MMAP_THRESHOLD
    set_allocator_option(-1, 4 << 20)  # M_TRIM_THRESHOLD


def share_one_heap() -> None:
    """For a process that must become small again. glibc would give each thread a heap, and trim only one."""
    set_allocator_option(-8, 1)  # M_ARENA_MAX
