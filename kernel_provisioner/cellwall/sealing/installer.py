"""Tells which tool manages a Python environment, so that advice gives a command that works on it."""

import re
import shlex
from pathlib import Path

from cellwall.model.locations import state_folder
from cellwall.store.disk import read_within


def how_to_add(python: str) -> str:
    """Half a sentence, with PACKAGE in the place of a name."""
    if Path(python).is_relative_to(state_folder() / "prefixes"):
        return "add PACKAGE to the project's requirements or lock"
    return f"run `{install_command(python)} PACKAGE` on the host"


def install_command(python: str) -> str:
    """The command, short of the packages' names, that installs into this interpreter's environment."""
    program = shlex.quote(python)
    prefix = Path(python).parent.parent
    if settings := read_within(prefix, prefix / "pyvenv.cfg"):
        if re.search(r"^uv *=", settings, re.MULTILINE):
            return f"uv pip install --compile-bytecode --python {program}"
        if not any(prefix.glob("lib/python*/site-packages/pip")):
            return f"pip --python {program} install"
    elif ((prefix := Path(python).resolve().parent.parent) / "conda-meta").is_dir():
        # Each change to the environment is recorded there with its command line.
        tools = re.findall(
            r"^# cmd: \S*?\b(micromamba|mamba|conda) ",
            read_within(prefix, prefix / "conda-meta/history"),
            re.MULTILINE,
        )
        return f"{tools[-1] if tools else 'conda'} install --prefix {shlex.quote(str(prefix))}"
    return f"{program} -m pip install"
