"""Builds a wheel through the source's own backend, as PEP 517 and PEP 660 describe. Run it as a script.

Its argument is a `protocol.building.Task`. The backend gets a virtual environment of its own, and no network.
"""

import errno
import json
import os
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
import tomllib
import venv
from pathlib import Path
from typing import Any

if __name__ == "__main__":
    sys.path.append(str(Path(__file__).parents[1]))

from cellwall_guest import linux
from cellwall_guest.protocol import paths
from cellwall_guest.protocol.building import ANSWER, Task

_WITHOUT_PYPROJECT = {"requires": ["setuptools>=40.8"], "build-backend": "setuptools.build_meta:__legacy__"}
_HOOK = """
import functools, importlib, json, sys
backend, folders, hook, arguments, answer = json.loads(sys.argv.pop())
sys.path[:0] = folders
module, _, inner = backend.partition(":")
backend = functools.reduce(getattr, filter(None, inner.split(".")), importlib.import_module(module))
is_optional = hook.startswith("get_")
result = [] if is_optional and not hasattr(backend, hook) else getattr(backend, hook)(*arguments)
with open(answer, "w") as file:
    json.dump(result, file)
"""
_LOAD, _IF_EQUAL, _RETURN, _ALLOW, _FAIL = 0x20, 0x15, 0x06, 0x7FFF0000, 0x50000


def _give_up_the_network() -> None:
    """A kernel's sandbox may have been granted some. Jumps count the instructions that they skip."""
    number = {"x86_64": 41, "aarch64": 198}[os.uname().machine]
    program = [
        (_LOAD, 0, 0, 0),
        (_IF_EQUAL, 0, 2, number),
        (_LOAD, 0, 0, 16),
        (_IF_EQUAL, 0, 1, socket.AF_UNIX),
        (_RETURN, 0, 0, _ALLOW),
        (_RETURN, 0, 0, _FAIL | errno.ENETUNREACH),
    ]
    linux.prctl(linux.PR_SET_NO_NEW_PRIVS, 1)
    linux.filter_system_calls(b"".join(struct.pack("HBBI", *each) for each in program))


def _unpacked(source: Path, scratch: Path) -> Path:
    if source.is_dir():
        return source
    shutil.unpack_archive(source, folder := scratch / "source")
    return inner[0] if len(inner := list(folder.iterdir())) == 1 and inner[0].is_dir() else folder


def _environment(sites: list[str], prefix: Path) -> Path:
    """Gives its folder of programs."""
    venv.EnvBuilder(symlinks=True).create(prefix)
    lines = (f"import site; site.addsitedir({each!r})\n" for each in sites)
    (next(prefix.glob("lib/python*/site-packages")) / "given.pth").write_text("".join(lines))
    for script in (each for site in sites for each in Path(site).glob("bin/*") if each.is_file()):
        if not (own := prefix / "bin" / script.name).exists():
            guests, ours = (os.fsencode(f"{each}/bin/python") for each in (paths.PROGRAM, prefix))
            data = script.read_bytes()
            own.write_bytes(data.replace(guests, ours, 1) if data.startswith(b"#!") else data)
            own.chmod(0o755)
    return prefix / "bin"


def _needs(task: Task, scratch: Path) -> list[str] | None:
    """None once the wheel is built."""
    folder, system = _unpacked(Path(task.source), scratch), _WITHOUT_PYPROJECT
    if (described := folder / "pyproject.toml").exists():
        system = system | tomllib.loads(described.read_text("utf-8-sig")).get("build-system", {})
    elif not (folder / "setup.py").exists():
        sys.exit(f"{task.source} has neither a pyproject.toml nor a setup.py.")
    if task.given is not None and not {*system["requires"]} <= {*task.given}:
        return list(system["requires"])
    programs, kind = _environment(task.sites, scratch / "env"), "editable" if task.is_editable else "wheel"
    variables = os.environ | {"PATH": f"{programs}:{os.environ['PATH']}", "VIRTUAL_ENV": str(programs.parent)}
    variables.pop("PYTHONPATH", None)

    def call(hook: str, *arguments: str) -> Any:
        inside = [str(folder / each) for each in system.get("backend-path", ())]
        told = json.dumps([system["build-backend"], inside, hook, arguments, str(scratch / ANSWER)])
        command = [f"{programs}/python", "-P", "-c", _HOOK, told]
        if status := subprocess.call(command, cwd=folder, env=variables, stderr=subprocess.STDOUT):
            sys.exit(status)
        return json.loads((scratch / ANSWER).read_bytes())

    if task.given is not None and (more := {*call(f"get_requires_for_build_{kind}")} - {*task.given}):
        return [*task.given, *sorted(more)]
    call(f"build_{kind}", task.out)
    return None


def main() -> None:
    task = Task(**json.loads(sys.argv[1]))
    _give_up_the_network()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        if (needs := _needs(task, Path(scratch))) is not None:
            Path(task.out, ANSWER).write_text(json.dumps({"needs": needs}))


if __name__ == "__main__":
    main()
