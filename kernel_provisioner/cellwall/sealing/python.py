"""The Python part of an image: the interpreter, its packages, and Cellwall's guest."""

import os
import shlex
from pathlib import Path

import cellwall_guest
from cellwall.sealing.contents import Contents, MadeFile, guest_path
from cellwall.sealing.probe import Environment
from cellwall.store.images import Watch
from cellwall.workspace.credentials import is_credential_name
from cellwall_guest import paths

_SYSTEM_PREFIXES = ("/", "/usr", "/usr/local")
# Never the whole prefix: etc/ and pip.conf can hold tokens, and a project's own files may lie beside.
_PREFIX_PARTS = ("bin", "lib", "lib64", "libexec", "share", "fonts", "etc/fonts", "pyvenv.cfg")
_OWN_PACKAGES = ("cellwall", "cellwall_guest", "cellwall_server")
_GUEST = Path(cellwall_guest.__file__).parent
_START = """\
import importlib, sys
main = importlib.import_module("cellwall_guest." + sys.argv[1]).main
del sys.path[0]
main(sys.argv[2:])
"""


def add_python(contents: Contents, environment: Environment) -> Watch:
    """Returns what to watch for changes, apart from the files that were added singly."""
    stdlib = os.path.realpath(environment.stdlib)
    on_path = {os.path.realpath(entry) for entry in environment.path}
    unused = {f"{stdlib}/test", f"{stdlib}/site-packages"} - on_path

    def is_unused(path: str) -> bool:
        return path in unused or (path.endswith(".a") and path.startswith(f"{stdlib}/config-"))

    contents.add(environment.executable)
    # A prefix such as the home folder is no environment of its own, whatever was installed there.
    if environment.prefix not in (*_SYSTEM_PREFIXES, os.path.expanduser("~")):
        for part in _PREFIX_PARTS:
            contents.add(os.path.join(environment.prefix, part), is_unused)
    installed = [entry for entry in environment.path if _is_installed(entry, environment)]
    for entry in installed:
        contents.add(entry, is_unused)
    roots = [entry for entry in environment.path if entry not in installed]
    sources = [source for root in roots for source in _importable(root)]
    sources += [path if os.path.isdir(path) else f"{path}.py" for path in environment.editable]
    for source in sources:
        contents.add(source, _is_private)
    prefixes = [environment.prefix, environment.base_prefix]
    contents.rewrite_moved_paths([*prefixes, *roots, *map(os.path.dirname, environment.editable)])
    _add_guest(contents, guest_path(environment.executable))
    return Watch(folders=[*installed, *roots], trees=[*sources, str(_GUEST)], files=[])


def _is_installed(entry: str, environment: Environment) -> bool:
    path = Path(entry)
    in_packages = bool({"site-packages", "dist-packages"} & set(path.parts))
    return in_packages or not path.is_dir() or path.is_relative_to(environment.stdlib)


def _importable(root: str, namespace: bool = True) -> list[str]:
    """An editable install puts a project's folder on the path. Only its code is taken, not its data."""
    found = []
    for entry in os.scandir(root):
        if not entry.name.partition(".")[0].isidentifier() or entry.name in _OWN_PACKAGES:
            continue
        if entry.name.endswith((".py", ".so")) or os.path.exists(f"{entry.path}/__init__.py"):
            found.append(entry.path)
        elif namespace and entry.is_dir(follow_symlinks=False) and os.access(entry.path, os.R_OK):
            found += _importable(entry.path, namespace=False)
    return found


def _is_private(path: str) -> bool:
    name = os.path.basename(path)
    return name.startswith(".") or (is_credential_name(name) and not os.path.isdir(path))


def _add_guest(contents: Contents, python: str) -> None:
    for source in _GUEST.rglob("*.py"):
        contents.entries[f"{paths.PROGRAM}/cellwall_guest/{source.relative_to(_GUEST)}"] = MadeFile(
            source.read_bytes()
        )
    contents.entries[f"{paths.PROGRAM}/start.py"] = MadeFile(_START.encode())
    commands = {"python": "", "python3": "", "pip": f" {paths.PROGRAM}/start.py offline"}
    for name, arguments in (commands | {"pip3": commands["pip"]}).items():
        script = f'#!/bin/sh\nexec {shlex.quote(python)}{arguments} "$@"\n'
        contents.entries[f"{paths.PROGRAM}/bin/{name}"] = MadeFile(os.fsencode(script), executable=True)


def guest_variables(contents: Contents, environment: Environment) -> dict[str, str]:
    programs = os.path.dirname(guest_path(environment.executable))
    variables = {"PATH": f"{paths.PROGRAM}/bin:{programs}:/usr/local/bin:/usr/bin:/bin"}
    if environment.user_base:
        variables["PYTHONUSERBASE"] = guest_path(environment.user_base)
    libraries = list(contents.libraries.variable_needed)
    if guest_path(environment.base_prefix) != environment.base_prefix:
        libraries.append(f"{environment.base_prefix}/lib")
    if libraries:
        variables["LD_LIBRARY_PATH"] = ":".join(map(guest_path, libraries))
    return variables
