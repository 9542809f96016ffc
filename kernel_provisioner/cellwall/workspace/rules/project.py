"""Finds a notebook's project, and says which host paths may be given to a sandbox."""

import json
import os
import re
from contextlib import suppress
from itertools import chain, pairwise, takewhile
from pathlib import Path

from cellwall.model import environments
from cellwall.model.grants import is_within
from cellwall.model.locations import PROJECT_MARKERS, is_home_or_above, state_folder
from cellwall.store.disk import read_within
from cellwall.workspace.rules.sharing import is_private_name

_HAS_DEPENDENCIES = re.compile(
    r"(?m)^\s*(dependencies\s*=\s*\[(?!\s*\])|dynamic\s*=[^]]*\bdependencies|\[(tool.poetry.dependencies|dependency-groups))"
)
_FOR_NOTEBOOKS, _BESIDE = ("notebooks", "notebook", "nbs"), ("data", "src", "Data")
# Folders that many people or programs share, and the sandbox's own.
_NO_PROJECT = ("/tmp", "/var", "/var/tmp", "/dev/shm", "/mnt", "/media", "/srv", "/opt", "/run", "/run/media")
_SYSTEM = (
    "/bin",
    "/boot",
    "/dev",
    "/etc",
    "/lib",
    "/lib64",
    "/proc",
    "/sbin",
    "/sys",
    "/run",
    "/opt/cellwall",
)
_DATA_IN_SYSTEM = ("/dev/shm", "/run/media")
_PROGRAMS = ("/usr", "/usr/local", "/usr/share")


def find_project(folder: Path) -> Path:
    """The nearest folder with a marker, short of a home folder.

    Failing that, it is the one that has `notebooks/` beside `data/` or `src/`, or else `folder` itself.
    """
    near = list(takewhile(lambda each: not is_too_wide(str(each)), (folder, *folder.parents)))
    marked = (each for each in near if any(os.path.lexists(each / marker) for marker in PROJECT_MARKERS))
    shaped = (
        above
        for inner, above in pairwise(near)
        if inner.name.lower() in _FOR_NOTEBOOKS and any(os.path.isdir(above / name) for name in _BESIDE)
    )
    return next(chain(marked, shaped), folder)


def environment_files(folder: Path, project: Path) -> list[str]:
    """From which the project's own environment could be made: the nearest and best first, as paths in it."""
    near = [
        each
        for each in (folder, *folder.parents)
        if each.is_relative_to(project) and not is_too_wide(str(each))
    ]
    found = [
        path for each in near for name in environments.FILES if _holds_an_environment(path := each / name)
    ]
    return [str(each.relative_to(project)) for each in found]


def _holds_an_environment(path: Path) -> bool:
    if path.name == environments.VENV:
        return any(os.path.exists(path / each) for each in ("pyvenv.cfg", "conda-meta"))
    if path.name == "pyproject.toml":
        return bool(_HAS_DEPENDENCIES.search(read_within(path.parent, path)))
    return os.path.isfile(path)


def is_too_wide(path: str) -> bool:
    return path in (*_NO_PROJECT, *_PROGRAMS, "/home") or is_home_or_above(Path(path))


def jupyter_folders() -> list[str]:
    from jupyter_core import paths

    own = (paths.jupyter_runtime_dir(), paths.jupyter_data_dir(), paths.jupyter_config_dir())
    return [os.path.realpath(each) for each in own]


def jupyter_ports() -> set[int]:
    """Those of the user's Jupyter servers, by the records that they keep."""
    ports = set()
    for path in Path(jupyter_folders()[0]).glob("??server-*.json"):
        with suppress(OSError, ValueError, KeyError, TypeError):
            record = json.loads(path.read_bytes())
            # A server that was killed leaves its record.
            if os.path.exists(f"/proc/{record['pid']}"):
                ports.add(int(record["port"]))
    return ports


def why_never_given(path: str) -> str | None:
    """For a resolved path, by its name alone. Not even a person can grant these."""
    if is_too_wide(path):
        return "it is a home folder, or one that many people share. Name a narrower one"
    is_system = any(is_within(path, each) for each in (*_SYSTEM, "/usr/bin", "/usr/lib", "/usr/sbin"))
    if is_system and not any(is_within(path, each) for each in _DATA_IN_SYSTEM):
        return "it is a folder of the system's"
    if any(is_within(path, each) for each in (os.path.realpath(state_folder()), *jupyter_folders())):
        return "it is Cellwall's or Jupyter's own state"
    return None


def may_be_offered(path: str, project: Path) -> bool:
    """A hidden or credential file is granted only by a person who types its name."""
    below = os.path.relpath(path, project) if is_within(path, str(project)) else path
    parts = [part for part in below.split("/") if part not in ("", ".")]
    is_private = any(is_private_name(part, True) or is_private_name(part) for part in parts)
    return (not is_private or path == model_cache()) and why_never_given(path) is None


def ipython_profile() -> str:
    return os.path.realpath(
        os.path.expanduser(f"{os.environ.get('IPYTHONDIR') or '~/.ipython'}/profile_default")
    )


def model_cache() -> str:
    """Where Hugging Face's libraries keep models on the host. Their token lies outside it."""
    cache = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    home = os.environ.get("HF_HOME") or f"{cache}/huggingface"
    return os.path.realpath(os.path.expanduser(os.environ.get("HF_HUB_CACHE") or f"{home}/hub"))
