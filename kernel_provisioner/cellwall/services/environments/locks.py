"""Reads uv.lock and pylock.toml, for this machine and the default groups."""

import os
from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qs, urlsplit

from packaging.markers import Marker

from cellwall.model import requirements
from cellwall.model.requirements import name_of
from cellwall.services.environments.plan import Locked, Plan, ProjectFiles
from cellwall.services.environments.pythons import choose_python
from cellwall.services.packages.uv import Wheel, wheel_name

Table = dict[str, Any]


def _sha256(file: Table) -> str:
    named = file.get("hashes", {}).get("sha256") or file.get("hash", "")
    return "" if ":" in (digest := named.removeprefix("sha256:")) else str(digest).lower()


def _add_files(
    plan: Plan, package: Table, wheels: list[Table], archive: Table | None, *, is_direct: bool
) -> None:
    pin = requirements.parse(f"{package['name']}=={package.get('version', 0)}")
    files = [*wheels, *filter(None, [archive])]
    if files and all("url" not in each for each in files):  # The project holds them.
        plan.add_path(files[0]["path"], is_editable=False, hashes=tuple(filter(None, [_sha256(files[0])])))
        return
    found = {Wheel(wheel_name(each), _sha256(each), each.get("size")): each["url"] for each in wheels}
    source = (archive["url"], _sha256(archive)) if archive else None
    plan.locked.append(Locked(name_of(pin.name), str(pin.specifier)[2:], found, source, is_direct))


def _add_repository(plan: Plan, name: str, url: str, commit: str, inner: str | None) -> None:
    place = f"git+{url}@{commit}" + (f"#subdirectory={inner}" if inner else "")
    plan.wanted.add(f"{name} @ {place}", plan.version)


def _is_at(package: Table, path: str) -> bool:
    return path in (package["source"].get("editable"), package["source"].get("virtual"))


def default_groups(project: Table, known: Table) -> list[str]:
    chosen = project.get("tool", {}).get("uv", {}).get("default-groups", ["dev"])
    return [each for each in known if chosen == "all" or name_of(each) in map(name_of, chosen)]


def _reached(lock: Table, project: Table, version: str) -> Iterator[Table]:
    """The packages that `uv sync` would install."""
    listed, manifest = lock.get("package", []), lock.get("manifest", {})
    roots = [each for each in listed if _is_at(each, ".")]
    roots = roots or [each for each in listed if each["name"] in manifest.get("members", ())]
    pending = [{"name": each["name"], "source": each["source"]} for each in roots]
    for groups in (
        manifest.get("dependency-groups", {}),
        *(each.get("dev-dependencies", {}) for each in roots),
    ):
        pending += (edge for group in default_groups(project, groups) for edge in groups[group])
    seen: set[tuple[int, str]] = set()
    while pending:
        edge = pending.pop()
        if "marker" in edge and not requirements.applies(Marker(edge["marker"]), version):
            continue
        keys = edge.keys() & {"name", "version", "source"}
        package = next(each for each in listed if all(each.get(key) == edge[key] for key in keys))
        for extra in ("", *edge.get("extra", edge.get("extras", ()))):
            if (id(package), extra) not in seen:
                seen.add((id(package), extra))
                optional = package.get("optional-dependencies", {})
                pending += optional.get(extra, ()) if extra else package.get("dependencies", ())
                if not extra:
                    yield package


def _check_is_current(lock: Table, project: Table) -> None:
    from packaging.requirements import Requirement
    from packaging.specifiers import SpecifierSet

    for root in (each for each in lock.get("package", ()) if _is_at(each, ".") and "metadata" in each):
        edges = root["metadata"].get("requires-dist", ())
        known = {(each["name"], SpecifierSet(each.get("specifier", ""))) for each in edges}
        elsewhere = {
            each["name"] for each in edges if each.keys() & {"editable", "directory", "git", "url", "path"}
        }
        for each in map(Requirement, project.get("project", {}).get("dependencies", ())):
            if (name_of(each.name), each.specifier) not in known and name_of(each.name) not in elsewhere:
                raise ValueError(
                    f"pyproject.toml asks for {each}, which uv.lock does not know. Run `uv lock`"
                )


def read_uv_lock(plan: Plan, files: ProjectFiles, name: str) -> None:
    lock, project = files.toml(plan.folder / name), files.toml(plan.folder / "pyproject.toml")
    if lock.get("version") != 1:
        raise ValueError(f"its format is {lock.get('version')!a}, and Cellwall reads format 1")
    _check_is_current(lock, project)
    plan.direct = {*map(name_of, project.get("project", {}).get("dependencies", ()))}
    choose_python(plan, files, lock.get("requires-python"))
    plan.wanted.is_alone = True
    for package in _reached(lock, project, plan.version):
        ((kind, place), *_), wheels, archive = (
            package["source"].items(),
            package.get("wheels", []),
            package.get("sdist"),
        )
        if kind in ("editable", "directory", "path"):
            plan.add_path(place, is_editable=kind == "editable")
        elif kind == "git":
            url = urlsplit(place)
            inner = parse_qs(url.query).get("subdirectory", [None])[0]
            _add_repository(
                plan, package["name"], url._replace(query="", fragment="").geturl(), url.fragment, inner
            )
        elif kind == "url":
            _add_files(
                plan, package, wheels, None if wheels else (archive or {}) | {"url": place}, is_direct=True
            )
        elif kind == "registry":
            plan.indexes += [place] if "://" in place else []
            for each in filter(None, (*wheels, archive)):
                each["path"] = os.path.join(place, each.get("path", ""))
            _add_files(plan, package, wheels, archive, is_direct=False)


def read_pylock(plan: Plan, files: ProjectFiles, name: str) -> None:
    lock = files.toml(plan.folder / name)
    if not str(lock.get("lock-version")).startswith("1."):
        raise ValueError(f"its lock-version is {lock.get('lock-version')!a}, and Cellwall reads 1.x")
    choose_python(plan, files, lock.get("requires-python"))
    plan.wanted.is_alone = True
    chosen = {"extras": frozenset[str](), "dependency_groups": frozenset(lock.get("default-groups", ()))}
    for package in lock.get("packages", ()):
        if "marker" in package and not Marker(package["marker"]).evaluate(
            requirements.markers_of(plan.version) | chosen, "lock_file"
        ):
            continue
        if folder := package.get("directory"):
            path = os.path.join(folder["path"], folder.get("subdirectory", ""))
            plan.add_path(path, is_editable=folder.get("editable", False))
        elif vcs := package.get("vcs"):
            _add_repository(plan, package["name"], vcs["url"], vcs["commit-id"], vcs.get("subdirectory"))
        else:
            plan.indexes += filter(None, [package.get("index")])
            archive = package.get("archive") or package.get("sdist")
            _add_files(plan, package, package.get("wheels", []), archive, is_direct="archive" in package)
