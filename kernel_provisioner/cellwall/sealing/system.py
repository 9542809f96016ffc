"""The part of an image that is not Python: programs, libraries, fonts, locales, time zones and /etc."""

import glob
import os
import shutil
from pathlib import Path

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.locations import SYSTEM_AUTHORITIES
from cellwall.sealing.contents import Contents, Link, MadeFile, guest_path
from cellwall.sealing.libraries import SYSTEM_PATH
from cellwall.sealing.programs import Programs
from cellwall_guest.protocol import outside, paths

_USUAL_TOOLS = """
    [ awk base64 basename bash bc bunzip2 bzip2 cat chmod cksum clear cmp column comm cp csplit curl cut date
    dd df diff dirname du echo egrep env expand expr false fc-list fc-match fgrep file find fmt fold free
    getconf git grep gunzip gzip head hexdump hostname iconv id join kill ldconfig less ln locale ls md5sum
    mkdir mkfifo mktemp more mv nice nl nohup nproc od paste patch perl pgrep printenv printf ps pwd
    readlink realpath rev rm rmdir sed seq setsid sh sha1sum sha256sum sha512sum shuf sleep sort split
    stat stty sync tac tail tar tee test timeout touch tr tree true truncate tty uname uniq unxz unzip
    uptime wc wget which whoami xargs xz yes zcat zip zstd
"""
# Debian's Python builds extensions with the longer names.
_FOR_BUILDING = (
    "cc",
    "c++",
    "gcc",
    "g++",
    "make",
    *(f"{os.uname().machine}-linux-gnu-{each}" for each in ("gcc", "g++", "gcc-ar")),
)
_DATA = """
    /bin/sh /bin/bash /etc/fonts /etc/ld.so.cache /etc/localtime /etc/mime.types /etc/os-release
    /etc/protocols /etc/services /etc/timezone /usr/lib/locale /usr/lib/*-linux-gnu/gconv /usr/lib64/gconv
    /usr/local/share/fonts /usr/share/fontconfig /usr/share/fonts /usr/share/locale/locale.alias
    /usr/share/zoneinfo /lib/terminfo /usr/share/terminfo/x /var/cache/fontconfig
"""
# Those that manylinux lets a wheel assume, OpenMP's, and those that the C library loads by name.
LIBRARIES = """
    libc.so.6 libm.so.6 libmvec.so.1 libdl.so.2 librt.so.1 libanl.so.1 libnsl.so.1 libutil.so.1
    libpthread.so.0 libresolv.so.2 libcrypt.so.1 libgcc_s.so.1 libstdc++.so.6 libatomic.so.1 libz.so.1
    libexpat.so.1 libX11.so.6 libXext.so.6 libXrender.so.1 libICE.so.6 libSM.so.6 libGL.so.1
    libgobject-2.0.so.0 libgthread-2.0.so.0 libglib-2.0.so.0 libgomp.so.1 libnss_files.so.2 libnss_dns.so.2
""".split()  # noqa: SIM905
_USER_FONTS = ("~/.fonts", "~/.local/share/fonts")
_ETC = {
    "passwd": f"root:x:0:0::/:/bin/false\n{paths.USER}:x:{paths.UID}:{paths.UID}::{paths.HOME}:/bin/bash\n",
    "group": f"root:x:0:\n{paths.USER}:x:{paths.UID}:\n",
    **outside.ETC,
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
    "wgetrc": f"ca_certificate = {paths.AUTHORITIES}\n",
}


def add_system(contents: Contents, programs: Programs, tools: list[str]) -> None:
    for name in _USUAL_TOOLS.split():
        if path := shutil.which(name, path=SYSTEM_PATH):
            programs.add_usual(path)
    for name in _FOR_BUILDING:
        if path := shutil.which(name, path=SYSTEM_PATH):
            programs.add(path)
    for name in tools:
        path = shutil.which(os.path.expanduser(name))
        if path is None:
            raise SandboxError(
                ErrorCode.INVALID_ARGUMENT, f"tools: {name!r} is not a program on this machine's PATH."
            )
        path = os.path.abspath(path)
        programs.add(path)
        contents.entries[f"{paths.PROGRAM}/bin/{os.path.basename(path)}"] = Link(guest_path(path))
    for pattern in _DATA.split():
        for path in glob.glob(pattern):
            contents.add(path)
    for name in LIBRARIES:
        if path := contents.libraries.find(name, []):
            contents.add(path)
    for number, folder in enumerate(map(os.path.expanduser, _USER_FONTS)):
        if os.path.isdir(folder):
            contents.add(folder)
            contents.entries[f"/usr/local/share/fonts/user-{number}"] = Link(guest_path(folder))
    for name, text in _ETC.items():
        contents.entries[f"/etc/{name}"] = MadeFile(text.encode())
    # A library may load these as it is imported, before anything is granted.
    for bundle in list(filter(os.path.isfile, SYSTEM_AUTHORITIES))[:1]:
        contents.entries[paths.SEALED_AUTHORITIES] = MadeFile(Path(bundle).read_bytes())
    # For a library that looks only where systems keep them, as DuckDB does.
    contents.entries[SYSTEM_AUTHORITIES[0]] = Link(paths.AUTHORITIES)
    contents.entries["/etc/mtab"] = Link("/proc/mounts")
    contents.folders.update(set(paths.RESERVED) - {paths.WHEELHOUSE})
