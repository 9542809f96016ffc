"""Explains a cell's failure when the sandbox is the likely cause.

A hint about a path depends on its name alone, so it tells nothing of what exists on the host.
"""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

from cellwall.sealing.installer import how_to_add
from cellwall.workspace.rules.sharing import IGNORE_FILE, Rules
from cellwall.workspace.rules.sought import host_path, names_in_error
from cellwall_guest.protocol import paths

_NO_WAY_OUT = re.compile(
    "Network is unreachable|No route to host|Name or service not known|translate host name"
)


def hint_for(name: str, value: str, python: str) -> str | None:
    value = value[:2000]
    if name == "ModuleNotFoundError":
        # The guest chose the module's name, so it stays out of a command that someone may paste.
        return (
            "If this module comes in a package, `%pip install PACKAGE` asks for it, and variables are kept. "
            f"To add it to the environment itself, {how_to_add(python)} and restart the kernel."
        )
    if _NO_WAY_OUT.search(value):
        return (
            "This kernel runs in a Cellwall sandbox, which has no network. It reaches only the destinations "
            "that a person has allowed, or that the `network` setting names."
        )
    if "Read-only file system" in value:
        return f"Only {paths.WORKSPACE}, a shared project, /tmp and the home folder can be written here."
    if "No space left on device" in value:
        return "The sandbox's disk is full. Delete files, apply pending changes, or raise `disk`."
    return None


def path_hint_for(
    name: str,
    value: str,
    mounts: Iterable[str],
    folder: Path,
    rules: Rules,
    is_shared: Callable[[Path], bool],
) -> str | None:
    found = next(
        filter(None, (host_path(each, folder, mounts) for each in names_in_error(name, value))), None
    )
    if found is None or is_shared(path := Path(found)):
        return None
    if rules.nothing:
        return "No files are shared with this sandbox: its `share` setting is none."
    if not path.is_relative_to(folder) and not any(is_shared(above / "any") for above in path.parents):
        return (
            "The sandbox sees only what is shared with it. Allow the request that this cell leaves, if there "
            "is one, or set `share` or `mounts` in the kernel's settings."
        )
    return (
        "A file with this path would not be shared with the sandbox. Dotfiles, credential files, what "
        f"{IGNORE_FILE} or `share` leaves out, and the subfolders of a home folder stay on the host. "
        "%sandbox shows what is shared; pass secrets through `env` in the kernel's settings."
    )
