"""Describes an environment that a project brought, by reading its files. Nothing of it runs on the host.

All that it says is hostile, so it can name nothing but itself, a Python installation and the project's code.
"""

import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.locations import PROJECT_MARKERS, is_home_or_above
from cellwall.model.requirements import name_of
from cellwall.sealing.conda import is_conda
from cellwall.sealing.environment import Environment
from cellwall.store.disk import read_within
from cellwall.store.home import Home

_MOST_PATHS = 200


def project_around(python: str) -> Path | None:
    """The one that holds this environment. A hidden folder in a home folder, as pyenv's, is a program's."""
    prefix = Path(python).parent.parent
    if not (os.path.lexists(prefix / "pyvenv.cfg") or is_conda(str(prefix))):
        return None
    for folder in prefix.parents:
        if is_home_or_above(folder) or (folder.name.startswith(".") and is_home_or_above(folder.parent)):
            break
        if any(os.path.lexists(folder / each) for each in (*PROJECT_MARKERS, "requirements.txt")):
            return folder
    return prefix.parent if prefix.name == ".venv" and not is_home_or_above(prefix.parent) else None


def is_brought(home: Home, python: str) -> bool:
    """Jupyter's own is not, wherever it lies: its code runs on the host already."""
    prefix = Path(python).parent.parent
    if os.path.realpath(prefix) == os.path.realpath(sys.prefix):
        return False
    return prefix.is_relative_to(home.prefixes) or project_around(python) is not None


@dataclass(frozen=True)
class Installation:
    """A Python with its standard library, as opposed to a virtual environment on it."""

    executable: str
    prefix: str
    stdlib: str
    version: list[int]

    @property
    def folders(self) -> list[str]:
        """All that running it, and building for it, may need. Its settings may hold tokens."""
        parts = ("bin", "lib", "lib64", "include", "compiler_compat", f"{os.uname().machine}-conda-linux-gnu")
        return [
            os.path.join(self.prefix, part) for part in parts if not os.path.islink(f"{self.prefix}/{part}")
        ]


def _settings(prefix: Path) -> dict[str, str]:
    lines = (line.partition("=") for line in read_within(prefix, prefix / "pyvenv.cfg").splitlines())
    return {key.strip().lower(): value.strip() for key, _, value in lines}


def installation_of(python: str) -> Installation:
    prefix, real = Path(python).parent.parent, Path(os.path.realpath(python))
    settings = _settings(prefix)
    is_copy = "home" in settings and real.is_relative_to(prefix.resolve())
    base = Path(os.path.realpath(settings["home"])).parent if is_copy else real.parent.parent
    named = re.match(r"\d+\.\d+", settings.get("version_info") or settings.get("version") or real.name[6:])
    found = sorted(base.glob(f"lib*/python{named[0] if named else '[0-9]*'}/os.py"))
    if not found or not os.path.isfile(real):
        raise SandboxError(
            ErrorCode.INVALID_ARGUMENT,
            f"python: {python} does not lead to a Python on this machine. Make the environment again.",
        )
    stdlib = found[0].parent.resolve()
    if not stdlib.is_relative_to(base):
        raise SandboxError(ErrorCode.INVALID_ARGUMENT, f"python: the library of {python} lies outside it.")
    header = read_within(base, base / "include" / stdlib.name / "patchlevel.h")
    said = f"{settings.get('version_info')} {settings.get('version')} {header}"
    release = re.sub(r"[^\d.]", "", stdlib.name)
    micro = re.search(rf"\b{re.escape(release)}\.(\d{{1,3}})\b", said)
    version = [*map(int, re.findall(r"\d+", release)), int(micro[1]) if micro else 0]
    executable = base / "bin" / stdlib.name if is_copy else real
    return Installation(str(executable), str(base), str(stdlib), version)


def _named_paths(prefix: Path, site: Path) -> Iterator[tuple[str, bool]]:
    """Each that is added to the path, or else is one module of an editable install."""
    for path in sorted(site.glob("*.pth")):
        for line in read_within(prefix, path).splitlines():
            if line.strip() and not line.startswith(("#", "import ", "import\t")) and "\0" not in line:
                yield os.path.normpath(site / line.strip()), False
    for path in sorted(site.glob("__editable__*_finder.py")):
        mapping = re.search(r"(?m)^MAPPING\b.*", read_within(prefix, path))
        yield from ((each, True) for each in re.findall(r"'(/[^'\0]+)'", mapping[0] if mapping else ""))


def packages_in(site: Path) -> dict[str, str]:
    records = (
        re.fullmatch(r"([\w.]+)-([\w.+!]+)(-.*)?\.(dist|egg)-info", each.name) for each in site.glob("*")
    )
    return {name_of(each[1]): each[2] for each in records if each}


def read_environment(python: str) -> Environment:
    prefix, base = Path(python).parent.parent, installation_of(python)
    is_virtual = os.path.lexists(prefix / "pyvenv.cfg")
    sites = [prefix / "lib" / Path(base.stdlib).name / "site-packages"]
    if not sites[0].resolve().is_relative_to(prefix.resolve()) or not (
        is_virtual or Path(base.prefix) == prefix.resolve()
    ):
        raise SandboxError(ErrorCode.INVALID_ARGUMENT, f"python: the packages of {python} lie outside it.")
    if _settings(prefix).get("include-system-site-packages", "").lower() == "true":
        debians = (f"/usr/local/lib/{Path(base.stdlib).name}/dist-packages", "/usr/lib/python3/dist-packages")
        sites += map(Path, (f"{base.stdlib}/site-packages", *debians * (base.prefix == "/usr")))
    project = project_around(python)
    code = [
        (path, is_module)
        for path, is_module in list(_named_paths(prefix, sites[0]))[:_MOST_PATHS]
        if project is not None
        and Path(real := os.path.realpath(path)).is_relative_to(top := project.resolve())
        and not any(part.startswith(".") for part in Path(real).relative_to(top).parts)
    ]
    on_path = [base.stdlib, f"{base.stdlib}/lib-dynload", *map(str, sites)]
    return Environment(
        version=base.version,
        executable=python,
        prefix=str(prefix),
        base_prefix=base.prefix if is_virtual else str(prefix),
        stdlib=base.stdlib,
        path=list(filter(os.path.isdir, [*on_path, *(path for path, is_module in code if not is_module)])),
        user_base=None,
        editable=[path for path, is_module in code if is_module],
        packages={name: version for site in sites[::-1] for name, version in packages_in(site).items()},
        lacking=[],
        time_zones=[f"{base.prefix}/share/zoneinfo"] * is_conda(base.prefix),
        is_brought=True,
    )
