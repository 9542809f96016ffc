"""Turns the file that a project's environment comes from into a plan."""

import asyncio
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from cellwall.model.environments import LOCKS, VENV
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.requirements import name_of
from cellwall.sealing.brought import read_environment
from cellwall.sealing.environment import OLDEST_PYTHON
from cellwall.services.environments import conda, locks
from cellwall.services.environments.plan import Locked, Plan, ProjectFiles
from cellwall.services.environments.pythons import choose_python, too_old
from cellwall.services.packages.arguments import Reader, Wanted

_DEEPEST_GROUP = 10


def read_lines(plan: Plan, files: ProjectFiles, lines: list[str]) -> None:
    """As those of a requirements file in the plan's folder."""

    async def read(path: str) -> bytes:
        return "\n".join(lines).encode() if path == "pip" else files.read(plan.folder / path)

    plan.wanted = asyncio.run(Reader(read, plan.version, is_projects=True).wanted(["-r", "pip"]))


def _group(groups: dict[str, Any], name: str, depth: int = 0) -> Iterator[str]:
    if depth > _DEEPEST_GROUP:
        raise ValueError(f"the dependency group {name!a} includes itself")
    for each in groups[name]:
        yield from [each] if isinstance(each, str) else _group(groups, each["include-group"], depth + 1)


def _place_of(source: dict[str, Any]) -> str | None:
    """From an entry of tool.uv.sources."""
    if "git" in source:
        revision = source.get("rev") or source.get("tag") or source.get("branch")
        inner = f"#subdirectory={source['subdirectory']}" if "subdirectory" in source else ""
        return f"git+{source['git']}{f'@{revision}' if revision else ''}{inner}"
    if "workspace" in source:
        raise ValueError("it names a member of its workspace, which only a lock file places. Run `uv lock`")
    return source.get("url") or (f"./{source['path']}" if "path" in source else None)


def _add_dependencies(wanted: Wanted, project: dict[str, Any], version: str) -> None:
    own, groups = project.get("tool", {}).get("uv", {}), project.get("dependency-groups", {})
    listed = [*project.get("project", {}).get("dependencies", ()), *own.get("dev-dependencies", ())]
    listed += (each for name in locks.default_groups(project, groups) for each in _group(groups, name))
    sources = {name_of(name): each for name, each in own.get("sources", {}).items()}
    for text in listed:
        if isinstance(source := sources.get(name_of(text), {}), list):
            raise ValueError(
                f"it has several sources for {name_of(text)}, which only a lock file decides. Run `uv lock`"
            )
        if name_of(text) == name_of(project.get("project", {}).get("name", "")):
            extras = project["project"].get("optional-dependencies", {})
            for each in (
                each for extra in re.findall(r"[\w.-]+", text)[1:] for each in extras.get(extra, ())
            ):
                wanted.add(each, version)
        elif place := _place_of(source):
            marker = f" ;{text.partition(';')[2]}" if ";" in text else ""
            wanted.add(
                f"{name_of(text)} @ {place}{marker}", version, is_editable=source.get("editable", False)
            )
        else:
            wanted.add(text, version)
    wanted.bounds += own.get("constraint-dependencies", ())
    wanted.indexes += (
        ("--index-url" if each.get("default") else "--extra-index-url", each["url"])
        for each in own.get("index", ())
    )


def _add_project(plan: Plan, files: ProjectFiles) -> None:
    """As uv decides whether it is a package."""
    project = files.toml(plan.folder / "pyproject.toml")
    is_built = files.exists(plan.folder / "setup.py") or "build-system" in project
    tools = project.get("tool", {})
    if tools.get("uv", {}).get("package", tools.get("poetry", {}).get("package-mode", is_built)):
        plan.add_path(".", is_editable=True)


def _read_requirements(plan: Plan, files: ProjectFiles, name: str) -> None:
    project = files.toml(plan.folder / "pyproject.toml")
    choose_python(plan, files, project.get("project", {}).get("requires-python"))
    if files.exists(plan.folder / "requirements.txt"):
        read_lines(plan, files, ["-r requirements.txt"])
    if not plan.wanted.hashes:  # Then it is a lock.
        _add_dependencies(plan.wanted, project, plan.version)


def _read_venv(plan: Plan, files: ProjectFiles, name: str) -> None:
    found = read_environment(str(plan.folder / name / "bin/python"))
    plan.python, plan.version, plan.is_ready = found.executable, ".".join(map(str, found.version)), True
    if found.version < OLDEST_PYTHON:
        raise too_old(f"it has Python {plan.version}")
    files.watched.add(f"{found.prefix}/{found.site}")
    plan.remarks.append(f"It has {len(found.packages)} packages, on the Python in {found.base_prefix}.")


def settle_sources(plan: Plan, files: ProjectFiles) -> None:
    """Paths start at the plan's folder. The host fetches what a URL names, as it does a lock's files."""
    sources, plan.wanted.sources = plan.wanted.sources, []
    for each in sources:
        if re.match("https?://", each.place):
            archive = each.place.partition("#")[0], next(iter(each.hashes), "")
            plan.locked.append(Locked(each.name, "", {}, archive, is_direct=True))
        elif "://" in each.place:
            plan.wanted.sources.append(each)
        else:
            plan.wanted.sources.append(replace(each, place=os.path.normpath(plan.folder / each.place)))
    if not plan.is_ready and not plan.wanted.is_alone:
        _add_project(plan, files)


def read_plan(files: ProjectFiles, path: Path) -> Plan:
    plan, name = Plan(path.parent), path.name
    readers = {VENV: _read_venv, LOCKS[0]: locks.read_uv_lock, LOCKS[1]: locks.read_pylock}
    try:
        if name.startswith("environment."):
            read_lines(plan, files, conda.read_file(plan, files, name))
        else:
            readers.get(name, _read_requirements)(plan, files, name)
        settle_sources(plan, files)
    except (KeyError, TypeError, AttributeError, StopIteration, RecursionError) as error:
        raise refusal(path, f"it does not have the shape of such a file ({error!a})") from None
    except (ValueError, OSError) as error:
        raise refusal(path, str(error)) from None
    return plan


def refusal(path: Path, cause: str) -> SandboxError:
    said = "".join(each if each.isprintable() else " " for each in cause[:600]).rstrip(".")
    return SandboxError(ErrorCode.INVALID_ARGUMENT, f"The environment of {path} cannot be used: {said}.")
