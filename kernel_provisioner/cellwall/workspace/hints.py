"""Explains a cell's failure when the sandbox is the likely cause.

A hint about a path depends on its name alone, so it tells nothing of what exists on the host.
"""

import posixpath
import re

from cellwall.sealing.installer import install_command
from cellwall.workspace.sharing import IGNORE_FILE, Rules
from cellwall_guest.protocol import paths

_MISSING = re.compile(
    r"""No such file(?: or directory)?: b?['"](?P<quoted>.{1,500}?)['"]"""
    r"""|^(?:File )?(?P<bare>\S{1,500}) (?:not found|does not exist)"""
    r"""|No such file or directory \(os error 2\): (?P<last>\S{1,500})"""
)
_OWN_PLACES = ("/tmp/", "/dev/", "/proc/", "/var/tmp/")


def hint_for(name: str, value: str, rules: Rules, mounts: list[str], python: str) -> str | None:
    value = value[:2000]
    if name == "ModuleNotFoundError":
        # The guest chose the module's name, so it stays out of a command that someone may paste.
        return (
            f"If this module comes in a package, run `{install_command(python)} PACKAGE` on the host and "
            "restart the kernel."
        )
    if "Network is unreachable" in value or "No route to host" in value:
        return "This kernel runs in a Cellwall sandbox, which has no network."
    if "Read-only file system" in value:
        return f"In this sandbox only {paths.WORKSPACE}, /tmp and the home folder can be written."
    if "No space left on device" in value:
        return "The sandbox's disk is full. Delete files, or raise `disk` in the kernel's settings."
    match = _MISSING.search(value) if name in ("FileNotFoundError", "OSError", "Exception") else None
    if match is None:
        return None
    path = posixpath.normpath(posixpath.join(paths.WORKSPACE, match[match.lastgroup or 0]))
    if f"{path}/".startswith((*_OWN_PLACES, *(f"{place}/" for place in mounts))):
        return None
    if not path.startswith(f"{paths.WORKSPACE}/"):
        return (
            "The sandbox sees only the notebook's folder. Move the file there, or add its folder to `mounts` "
            "in the kernel's settings."
        )
    if rules.shares(path.removeprefix(f"{paths.WORKSPACE}/")):
        return None
    if rules.nothing:
        return "No files are shared with this sandbox: its `share` setting is none."
    return (
        "A file with this path would not be shared with the sandbox. Dotfiles, credential files, what "
        f"{IGNORE_FILE} or `share` leaves out, and the subfolders of a home folder stay on the host. "
        "%sandbox shows what is shared; pass secrets through `env` in the kernel's settings."
    )
