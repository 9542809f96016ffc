"""Chooses, among the Pythons that the user has installed, one for a project."""

import json
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from cellwall.model.errors import SandboxError
from cellwall.sealing.brought import Installation, installation_of, project_around
from cellwall.sealing.environment import OLDEST_PYTHON, OLDEST_RELEASE
from cellwall.services.environments.plan import Plan, ProjectFiles
from cellwall.services.packages.index import without_project


def _installed(project: Path) -> Iterator[Installation]:
    """Jupyter's own comes first, and then the oldest, for which pinned packages most often have wheels."""
    from uv import find_uv_bin

    yield installation_of(sys.executable)
    command = [find_uv_bin(), "python", "list", "--only-installed", "--no-config", "--output-format", "json"]
    env = {
        name: value
        for name, value in without_project(project).items()
        if not name.endswith(("_ENV", "_PREFIX"))
    }
    listed = subprocess.run(command, cwd="/", env=env, stdin=subprocess.DEVNULL, capture_output=True).stdout
    usual = (
        each
        for each in json.loads(listed or "[]")
        if (each["implementation"], each["variant"]) == ("cpython", "default")
    )
    found = []
    for path in (
        *(Path("/", each["path"]) for each in usual),
        *Path.home().glob(".pyenv/versions/3*/bin/python3"),
    ):
        with suppress(SandboxError):
            each = installation_of(str(path))
            if not Path(each.prefix).is_relative_to(project) and project_around(each.executable) is None:
                found.append(each)
    yield from sorted(found, key=lambda each: each.version)


def allows_a_usable_python(wanted: SpecifierSet) -> bool:
    major, oldest = OLDEST_PYTHON
    releases = (f"{major}.{minor}.{micro}" for minor in range(oldest, 40) for micro in range(40))
    return any(map(wanted.contains, releases))


def too_old(what: str) -> ValueError:
    return ValueError(f"{what}, and Cellwall needs Python {OLDEST_RELEASE} or later")


def choose_python(plan: Plan, files: ProjectFiles, required: object) -> None:
    """By `requires-python` and .python-version. If the second's very release is lacking, the card says so."""
    exact = None
    try:
        wanted, source = SpecifierSet(str(required or "")), "requires-python"
    except InvalidSpecifier:
        raise ValueError(f"requires-python is {required!a}, which is not a range of versions") from None
    if files.exists(pinned := plan.folder / ".python-version") and (
        named := re.search(r"(?m)^\s*(?:c?python[@-]?)?(\d+\.\d+)(\.\d+)?", files.text(pinned))
    ):
        exact = named[2] and named[1] + named[2]
        wanted, source = wanted & f"=={named[1]}.*", f"{pinned.name}{' with ' + source if required else ''}"
    if not allows_a_usable_python(wanted):
        raise too_old(f"{source} asks for Python {wanted}")
    for each in _installed(files.project):
        if each.version >= OLDEST_PYTHON and wanted.contains(version := ".".join(map(str, each.version))):
            if version == exact or not plan.python:
                plan.python, plan.version = each.executable, version
            if exact in (None, version):
                return
    if plan.python:
        plan.remarks.append(
            f"{pinned.name} names {exact}, which this machine lacks: `uv python install {exact}` gets it."
        )
        return
    raise ValueError(
        f"{source} asks for Python {wanted}, which this machine lacks. Run `uv python install '{wanted}'`"
    )
