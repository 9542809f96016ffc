"""Asks an interpreter where its environment lies."""

import json
import re
import subprocess
from dataclasses import dataclass

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.sealing.conda import is_conda
from cellwall.sealing.installer import install_command

_QUESTION = """
import importlib.metadata, json, site, sys, sysconfig
lacking = []
for name in ("ctypes", "sqlite3", "zlib"):
    try:
        module = __import__(name)
        if name == "ctypes":
            module.CDLL(None).syscall  # A static build has the module, but no C library to call.
    except (ImportError, OSError, AttributeError):
        lacking.append(name)
finders = [m for name, m in sys.modules.items() if name.startswith("__editable__")]
packages = {}
for each in importlib.metadata.distributions():
    name = getattr(each, "_normalized_name", None) or each.metadata["Name"]
    if name:
        packages.setdefault(name.lower().replace("_", "-"), each.version or "")
print("\\n" + json.dumps({
    "version": sys.version_info[:3], "executable": sys.executable,
    "prefix": sys.prefix, "base_prefix": sys.base_prefix, "stdlib": sysconfig.get_path("stdlib"),
    "path": [entry for entry in sys.path if entry.startswith("/")],
    "user_base": site.USER_BASE if site.USER_SITE in sys.path else None,
    "editable": [path for m in finders for path in getattr(m, "MAPPING", {}).values()],
    "packages": packages, "lacking": lacking,
    "time_zones": (sysconfig.get_config_var("TZPATH") or "").split(":"),
}))
"""
_OLDEST_IPYKERNEL, _TOO_NEW_IPYKERNEL = [6, 29], [8]


@dataclass(frozen=True)
class Environment:
    version: list[int]
    executable: str
    prefix: str
    base_prefix: str
    stdlib: str
    path: list[str]
    user_base: str | None
    editable: list[str]
    packages: dict[str, str]
    lacking: list[str]  # Modules that the guest needs, and that a build of Python can be without.
    time_zones: list[str]  # The folders that `zoneinfo` was built to search.

    @property
    def conda_prefix(self) -> str | None:
        """The conda environment whose packages it has: its own, or one that it inherits them from."""
        inherits = f"{self.stdlib}/site-packages" in self.path
        return next(filter(is_conda, [self.prefix, self.base_prefix] if inherits else [self.prefix]), None)


def probe(python: str) -> Environment:
    def refuse(problem: str) -> SandboxError:
        return SandboxError(ErrorCode.INVALID_ARGUMENT, f"python: {python} {problem}")

    try:
        # -E, because PYTHONPATH belongs to the host's environment. In /, no planted module is imported.
        command = [python, "-E", "-c", _QUESTION]
        done = subprocess.run(command, cwd="/", capture_output=True, timeout=60, stdin=subprocess.DEVNULL)
        environment = Environment(**json.loads(done.stdout.splitlines()[-1]))
    except (OSError, subprocess.TimeoutExpired) as error:
        raise refuse(f"cannot be run: {error}") from None
    except (ValueError, IndexError, TypeError):
        said = done.stderr.decode(errors="replace").strip()[-300:]
        raise refuse(f"did not answer as a Python interpreter does. {said}") from None
    if environment.version < [3, 11]:
        raise refuse(f"is Python {'.'.join(map(str, environment.version))}; Cellwall needs 3.11 or later.")
    if environment.lacking:
        raise refuse(f"was built without a working {' or '.join(environment.lacking)}. Use another build.")
    release = environment.packages.get("ipykernel")
    if (
        not _OLDEST_IPYKERNEL
        <= [int(each) for each in re.findall(r"\d+", release or "")]
        < _TOO_NEW_IPYKERNEL
    ):
        problem = f"has ipykernel {release}, and Cellwall needs 6.29 or 7" if release else "lacks ipykernel"
        raise refuse(f"{problem}. Run: {install_command(environment.executable)} 'ipykernel>=7.3,<8'")
    return environment
