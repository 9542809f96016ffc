"""The Python part of an image: the interpreter, its packages, and Cellwall's guest."""

import json
import os
import shlex
import shutil
from dataclasses import asdict
from pathlib import Path

import cellwall_guest
from cellwall.model.credentials import is_credential_name
from cellwall.sealing import conda
from cellwall.sealing.brought import installation_of
from cellwall.sealing.contents import Contents, Link, MadeFile, guest_path
from cellwall.sealing.environment import SYSTEM_PREFIXES, Environment
from cellwall.sealing.installer import how_to_add
from cellwall.sealing.libraries import SYSTEM_PATH
from cellwall.store.images import Source, Watch
from cellwall_guest.protocol import outside, paths, sealed

# Never the whole prefix: etc/ and pip.conf can hold tokens, and a project's own files may lie beside.
_PREFIX_PARTS = ("bin", "lib", "lib64", "libexec", "share", "include", "fonts", "etc/fonts", "pyvenv.cfg")
_OF_CONDAS_COMPILERS = ("compiler_compat", f"{os.uname().machine}-conda-linux-gnu")
# A variable of conda's may bring in another folder of the prefix, but none beneath these.
_NEVER_SEALED = ("etc", "ssl", "conda-meta", "envs", "pkgs")
# Conda's packages also carry what only a build system or a reader of manuals would open.
_UNUSED_IN_CONDA = ("lib/cmake", "lib/pkgconfig", "share/doc", "share/gtk-doc", "share/info", "share/man")
_OWN_PACKAGES = ("cellwall", "cellwall_guest", "cellwall_server")
_GUEST = Path(cellwall_guest.__file__).parent
_START = """\
import importlib, sys
programs = {
    "gvisor": "agent.gvisor.machine",
    "microvm.boot": "agent.microvm.boot",
    "image": "agent.image.machine",
    "kernel": "kernel.app",
    "image.kernel": "kernel.in_image",
    "pip": "kernel.pip",
    "fetching": "kernel.fetching",
    "tool": "kernel.tools",
}
main = importlib.import_module("cellwall_guest." + programs[sys.argv[1]]).main
del sys.path[0]
main(sys.argv[2:])
"""
_FETCHER = f"""\
#!/bin/sh
case "$*" in *localhost* | *[0-9].[0-9]*.[0-9]*.[0-9]* | *//\\[*)
  {{python}} -ES {paths.PROGRAM}/start.py fetching "$@" </dev/null || exit
esac
exec {{program}} "$@"
"""
# A .pth file, so that the kernel's child Pythons rename across mounts, ask for what they lack and find added
# packages as it does. Those come ahead of the sealed ones. The agent is outside the view.
_IN_VIEW = f"os.access({paths.SOCKETS!r}, os.F_OK)"
_AT_EVERY_START = (
    f"import os, sys; {_IN_VIEW} and (sys.path.insert(0, {paths.PROGRAM!r}), "
    "__import__('cellwall_guest.kernel.renames').kernel.renames.install(), "
    "__import__('cellwall_guest.kernel.asking').kernel.asking.install(), "
    f"os.access({paths.OWN_AUTHORITY!r}, os.F_OK) and "
    "__import__('cellwall_guest.kernel.trust').kernel.trust.install(), sys.path.pop(0))\n"
    f"import os, site, sys; {_IN_VIEW} and {paths.PACKAGES_FIRST}\n"
    # pip itself has no index here.
    "import os, sys; sys.orig_argv[1:4] == ['-m', 'pip', 'install'] and "
    "'--no-index' not in sys.orig_argv and "
    f"os.execv('{paths.PROGRAM}/bin/pip', ['pip', *sys.orig_argv[3:]])\n"
)


def add_python(
    contents: Contents, environment: Environment, activated: dict[str, list[str]]
) -> tuple[Watch, list[Source]]:
    """Returns what to watch for changes, apart from the files that were added singly.

    `activated` has the paths that conda's variables name.
    """
    stdlib = os.path.realpath(environment.stdlib)
    on_path = {os.path.realpath(entry) for entry in environment.path}
    unused = {f"{stdlib}/test", f"{stdlib}/site-packages"} - on_path
    archives = {f"{stdlib}/config-"}
    conda_prefix = environment.conda_prefix
    if conda_prefix:
        unused |= {f"{os.path.realpath(conda_prefix)}/{part}" for part in _UNUSED_IN_CONDA}
        archives.add(f"{os.path.realpath(conda_prefix)}/lib/lib")

    def is_unused(path: str) -> bool:
        return path in unused or (path.endswith(".a") and path.startswith(tuple(archives)))

    if environment.is_brought:
        folders = {environment.prefix, environment.base_prefix} - {*SYSTEM_PREFIXES}
        code = [each for each in environment.path if not _is_installed(each, environment)]
        contents.distrust(
            [*folders, *code, *environment.editable], installation_of(environment.executable).executable
        )
    contents.add(environment.executable)
    for pattern in (f"include/{os.path.basename(stdlib)}", f"include/*-linux-gnu/{os.path.basename(stdlib)}"):
        for headers in Path(environment.base_prefix).glob(pattern):
            contents.add(str(headers))
    # A prefix such as the home folder is no environment of its own, whatever was installed there.
    own = {environment.prefix} - {*SYSTEM_PREFIXES, os.path.expanduser("~")}
    if conda_prefix and conda_prefix != os.path.expanduser("~"):
        own.add(conda_prefix)
    for prefix in sorted(own):
        for part in (*_PREFIX_PARTS, *_OF_CONDAS_COMPILERS):
            contents.add(os.path.join(prefix, part), is_unused)
    named = _named_folders(conda_prefix, activated) if conda_prefix else []
    for folder in named:
        contents.add(folder, _is_private)
    for folder in _own_time_zones(environment):
        contents.add(folder)
    installed = [entry for entry in environment.path if _is_installed(entry, environment)]
    for entry in installed:
        contents.add(entry, is_unused)
    roots = [entry for entry in environment.path if entry not in installed]
    sources = [Source(root, sorted(_importable(root))) for root in roots]
    sources += [
        Source(path, [path if os.path.isdir(path) else f"{path}.py"]) for path in environment.editable
    ]
    for path in (path for source in sources for path in source.sealed):
        contents.add(path, _is_private)
        contents.singles.discard(path)
    prefixes = [environment.prefix, environment.base_prefix]
    contents.rewrite_moved_paths([*prefixes, *roots, *map(os.path.dirname, environment.editable)])
    _add_guest(contents, guest_path(environment.executable))
    for entry in [each for each in installed if each.endswith(("/site-packages", "/dist-packages"))][:1]:
        contents.entries[guest_path(f"{os.path.realpath(entry)}/cellwall-renames.pth")] = MadeFile(
            _AT_EVERY_START.encode()
        )
    _add_record(contents, environment)
    # Packages that are added later put their data there.
    prefix = guest_path(os.path.realpath(environment.prefix))
    contents.folders |= {f"{prefix}/{part}" for part in ("etc", "include", "share")} - contents.entries.keys()
    records = conda_records(environment)
    return Watch(folders=[*installed, *records, *named], trees=[str(_GUEST)], files=[]), sources


def conda_records(environment: Environment) -> list[str]:
    """The folders in which a change by conda shows, even one that touches no Python package."""
    prefixes = sorted(filter(conda.is_conda, {environment.prefix, environment.base_prefix}))
    return [f"{prefix}/{part}" for prefix in prefixes for part in conda.RECORDS]


def _named_folders(prefix: str, activated: dict[str, list[str]]) -> list[str]:
    """Data that a package keeps outside the usual parts of the prefix, such as nltk_data."""
    prefix, settled = os.path.realpath(prefix), (*_PREFIX_PARTS, *_NEVER_SEALED)
    named = {Path(path).resolve() for listed in activated.values() for path in listed}
    return [
        str(path)
        for path in sorted(named)
        if path.is_dir() and Path(prefix) in path.parents and path.relative_to(prefix).parts[0] not in settled
    ]


def _own_time_zones(environment: Environment) -> list[str]:
    """Conda's Python reads its own time zones and never the system's, in a virtual environment too."""
    return [each for each in environment.time_zones if Path(each).is_relative_to(environment.base_prefix)]


def _add_record(contents: Contents, environment: Environment) -> None:
    base = environment.base_prefix
    is_linked = conda.is_conda(base) and base.startswith(("/tmp/", "/var/tmp/"))
    record = sealed.SealedEnvironment(
        how_to_add(environment.executable), {base: guest_path(base)} if is_linked else {}
    )
    contents.entries[sealed.RECORD] = MadeFile(json.dumps(asdict(record)).encode())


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
    installers = {name: f" {paths.PROGRAM}/start.py pip {name}" for name in ("pip", "pip3", "uv")}
    for name, arguments in ({"python": "", "python3": ""} | installers).items():
        script = f'#!/bin/sh\nexec {shlex.quote(python)}{arguments} "$@"\n'
        contents.entries[f"{paths.PROGRAM}/bin/{name}"] = MadeFile(os.fsencode(script), executable=True)


def add_fetchers(contents: Contents, environment: Environment) -> None:
    """Put a script before curl and wget that asks for a numeric address; see `kernel.fetching`."""
    python = guest_path(environment.executable)
    for name in ("curl", "wget"):
        place = f"{paths.PROGRAM}/bin/{name}"
        found = shutil.which(name, path=f"{os.path.dirname(environment.executable)}:{SYSTEM_PATH}")
        named = contents.entries.get(place)
        if program := named.target if isinstance(named, Link) else found and guest_path(found):
            script = _FETCHER.format(python=shlex.quote(python), program=shlex.quote(program))
            contents.entries[place] = MadeFile(os.fsencode(script), executable=True)


def guest_variables(
    contents: Contents, environment: Environment, activated: dict[str, list[str]]
) -> dict[str, str]:
    """Every variable that an image sets is a path or a list of paths."""
    programs = [os.path.dirname(environment.executable), *activated.get("PATH", ())]
    libraries = [*activated.get("LD_LIBRARY_PATH", ()), *contents.libraries.variable_needed]
    variables = activated | {
        "PATH": [*programs, "/usr/local/bin", "/usr/bin", "/bin"],
        "LD_LIBRARY_PATH": libraries,
    }
    if environment.user_base:
        variables["PYTHONUSERBASE"] = [environment.user_base]
    if guest_path(base := environment.base_prefix) != base:
        if _own_time_zones(environment):
            variables["PYTHONTZPATH"] = environment.time_zones
        # Conda's programs find their libraries by relative paths, and the system's must not be given those.
        if not conda.is_conda(base):
            libraries.append(f"{base}/lib")
    moved = {name: ":".join(dict.fromkeys(map(guest_path, each))) for name, each in variables.items() if each}
    return (
        moved
        | outside.TRUST
        | {"PATH": f"{paths.PROGRAM}/bin:{paths.PACKAGES}/bin:{moved['PATH']}:{paths.OFFERED}"}
    )
