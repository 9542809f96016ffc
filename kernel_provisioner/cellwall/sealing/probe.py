"""Asks an interpreter where its environment lies."""

import json
import re
import subprocess
from dataclasses import replace

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.sealing.brought import is_brought, read_environment
from cellwall.sealing.environment import Environment, is_usable_ipykernel, why_too_old
from cellwall.sealing.installer import install_command
from cellwall.sealing.supplement import versions_in
from cellwall.store.home import Home
from cellwall.store.supplements import supplement_of

_QUESTION = """
import sys
if sys.version_info < (3, 8):  # It could not run the rest.
    print("too old %d %d" % sys.version_info[:2])
import importlib.metadata, json, site, sysconfig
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


def _refusal(python: str, problem: str) -> SandboxError:
    return SandboxError(ErrorCode.INVALID_ARGUMENT, f"python: {python} {problem}")


def _ask(python: str) -> Environment:
    try:
        # -E, because PYTHONPATH belongs to the host's environment. In /, no planted module is imported.
        command = [python, "-E", "-c", _QUESTION]
        done = subprocess.run(command, cwd="/", capture_output=True, timeout=60, stdin=subprocess.DEVNULL)
        if old := re.match(rb"too old (\d+) (\d+)", done.stdout):
            raise _refusal(python, f"is {why_too_old([int(old[1]), int(old[2])])}.")
        return Environment(**json.loads(done.stdout.splitlines()[-1]))
    except (OSError, subprocess.TimeoutExpired) as error:
        raise _refusal(python, f"cannot be run: {error}") from None
    except (ValueError, IndexError, TypeError):
        said = done.stderr.decode(errors="replace").strip()[-300:]
        raise _refusal(python, f"did not answer as a Python interpreter does. {said}") from None


def probe(home: Home, python: str) -> Environment:
    """One that a project brought is only read. It is first run in the sandbox that becomes its template."""
    environment = read_environment(python) if is_brought(home, python) else _ask(python)
    if why := why_too_old(environment.version):
        raise _refusal(python, f"is {why}.")
    if environment.lacking:
        lacking = " or ".join(environment.lacking)
        raise _refusal(python, f"was built without a working {lacking}. Use another build.")
    packages = environment.packages | versions_in(supplement_of(home, python))
    if not is_usable_ipykernel(release := packages.get("ipykernel")):
        problem = f"has ipykernel {release}, and Cellwall needs 6.29 or 7" if release else "lacks ipykernel"
        command = install_command(environment.executable)
        raise _refusal(python, f"{problem}. Run: {command} 'ipykernel>=7.3,<8'")
    return replace(environment, packages=packages)
