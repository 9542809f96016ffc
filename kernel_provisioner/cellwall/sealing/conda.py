"""What a conda environment has beyond a virtual one: variables set by activation, and native packages."""

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.sealing.libraries import SYSTEM_PATH
from cellwall.store.disk import read_within

# Installing a package, or `conda env config vars set`, changes an entry in one of these.
RECORDS = ("conda-meta", "etc/conda/activate.d", "etc/conda/env_vars.d")

_PATIENCE = 60
# A script may print, or set the shell's options and arguments, so only `env` gets the real output.
_ACTIVATE = """
for cellwall_script in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do
    if [ -f "$cellwall_script" ]; then . "$cellwall_script" >&2; fi
done
exec /usr/bin/env -0
"""
_SHELLS_OWN = ("_", "PWD", "OLDPWD")
# Runs a command in a sandbox, with these variables, this folder and this patience. Gives its two outputs.
Apart = Callable[[list[str], dict[str, str], str, float], tuple[bytes, bytes]]


@dataclass(frozen=True)
class CondaPackage:
    name: str
    version: str
    build: str
    subdir: str
    channel: str


def is_conda(prefix: str) -> bool:
    return os.path.isdir(os.path.join(prefix, "conda-meta"))


def conda_packages(prefix: str) -> list[CondaPackage]:
    packages = []
    for path in sorted(Path(prefix).glob("conda-meta/*.json")):
        record = _object(prefix, path)
        name, version, build, subdir, channel = (
            str(record.get(key) or "") for key in ("name", "version", "build", "subdir", "channel")
        )
        # The name alone, since a private channel's address can hold a token.
        channel = channel.rstrip("/").removesuffix(f"/{subdir}").rpartition("/")[2].rpartition("@")[2]
        if name:
            packages.append(CondaPackage(name, version, build, subdir, channel))
    return packages


def activated_paths(prefix: str, apart: Apart | None = None) -> dict[str, list[str]]:
    """Each variable that activation points into the environment, with the paths that it lists there.

    Activation also sets switches and, with `conda env config vars`, often tokens. Those are left out, and so
    is any part of a list that is not an existing path in the environment. `apart` is for a hostile one.
    """
    found, roots = {}, {prefix, os.path.realpath(prefix)}
    for name, value in _activate(prefix, apart).items():
        inside = [
            path
            for path in map(os.path.normpath, value.split(os.pathsep))
            if any(map(Path(path).is_relative_to, roots)) and os.path.exists(path)
        ]
        if inside and name and name not in _SHELLS_OWN:
            found[name] = inside
    return found


def _activate(prefix: str, apart: Apart | None) -> dict[str, str]:
    """Activate as conda does, but from no variables, so that the result does not depend on the caller's."""
    found: dict[str, Any] = {}
    for path in sorted(Path(prefix).glob("etc/conda/env_vars.d/*")):
        found |= _object(prefix, path)
    if isinstance(chosen := _object(prefix, Path(prefix, "conda-meta/state")).get("env_vars"), dict):
        found |= chosen
    found |= {"CONDA_PREFIX": prefix, "PATH": f"{prefix}/bin:{SYSTEM_PATH}"}
    command = [shutil.which("bash", path=SYSTEM_PATH) or "/bin/sh", "-c", _ACTIVATE]
    variables = {name: str(value) for name, value in found.items()}
    try:
        output, errors = (apart or _run_here)(command, variables, prefix, _PATIENCE)
    except (subprocess.TimeoutExpired, TimeoutError):
        raise _refusal(prefix, f"did not finish in {_PATIENCE} s.") from None
    if not output:
        raise _refusal(prefix, f"ended the shell. {errors.decode(errors='replace')[-300:]}")
    return dict(entry.partition("=")[::2] for entry in os.fsdecode(output).split("\0"))


def _run_here(
    command: list[str], variables: dict[str, str], prefix: str, patience: float
) -> tuple[bytes, bytes]:
    """For an environment of the user's own, whose scripts are trusted like its interpreter."""
    # Files rather than pipes, which a program that a script leaves running would hold open.
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": errors}
        subprocess.run(command, env=variables, cwd="/", timeout=patience, **streams)
        output.seek(0)
        errors.seek(0)
        return output.read(), errors.read()


def _refusal(prefix: str, problem: str) -> SandboxError:
    message = f"python: a script in {prefix}/etc/conda/activate.d {problem}"
    return SandboxError(ErrorCode.INVALID_ARGUMENT, message.strip())


def _object(prefix: str, path: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        if isinstance(value := json.loads(read_within(Path(prefix), path)), dict):
            return value
    return {}
