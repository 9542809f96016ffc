"""Seals an environment: lists its files, writes them as a tree of links, and commits the tree."""

import hashlib
import json
import os
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.progress import Progress
from cellwall.sealing.bill import bill_of_materials
from cellwall.sealing.chart_libraries import keep_chart_libraries
from cellwall.sealing.conda import Apart, activated_paths
from cellwall.sealing.contents import Contents, HostFile, guest_path
from cellwall.sealing.objects import Objects, source_of
from cellwall.sealing.probe import probe
from cellwall.sealing.programs import Programs
from cellwall.sealing.python import add_fetchers, add_python, conda_records, guest_variables
from cellwall.sealing.supplement import add_supplement
from cellwall.sealing.system import add_system
from cellwall.sealing.tree import Tree
from cellwall.store.disk import locked, partial_folder, read_record, rename_durably, write_record
from cellwall.store.home import Home
from cellwall.store.images import (
    BILL,
    FORMAT,
    Image,
    Watch,
    current_image,
    environment_record,
    key_of,
    open_image,
)
from cellwall.store.supplements import supplement_of, supplement_record
from cellwall_guest.linux import sync_file_system

_ATTEMPTS = 3
_MOST_CONSULTED = 3


def seal(
    home: Home, python: str, tools: list[str], progress: Progress, apart: Apart, *, rescan: bool = False
) -> Image:
    """The environment's image, sealed now if need be. `rescan` also finds files edited inside a package.

    `apart` runs what an environment that a project brought must be asked.
    The caller holds the store's lock, shared, so that clean-up leaves the result alone.
    """
    record = environment_record(home, python, tools)
    with locked(home.common.locks / f"seal-{record.stem}"):
        if not rescan and (image := current_image(home, python, tools)):
            return image
        for _ in range(_ATTEMPTS):
            try:
                if image := _seal_once(home, python, tools, record, progress, apart):
                    return image
            except FileNotFoundError:
                continue
            except OSError as error:
                raise SandboxError(
                    ErrorCode.BACKEND_UNAVAILABLE,
                    f"The environment of {python} could not be sealed into {home.path}: {error}.",
                ) from error
    raise SandboxError(
        ErrorCode.BACKEND_UNAVAILABLE,
        f"The environment of {python} kept changing while it was sealed. Try again when the install is done.",
    )


def _seal_once(
    home: Home, python: str, tools: list[str], record: Path, progress: Progress, apart: Apart
) -> Image | None:
    """None if the environment changed meanwhile."""
    progress("Listing the environment", 0, 0)
    environment = probe(home, python)
    packages = Watch([*environment.path, *conda_records(environment)], [], [])
    before = packages.fingerprint()
    prefix = environment.conda_prefix
    activated = activated_paths(prefix, apart if environment.is_brought else None) if prefix else {}
    programs = Programs(contents := Contents())
    watch, sources = add_python(contents, environment, activated)
    add_supplement(contents, environment, supplement_of(home, python))
    add_system(contents, programs, tools)
    add_fetchers(contents, environment)
    contents.add_linked_libraries(environment.executable)
    watch = replace(watch, files=[*sorted(contents.singles), str(supplement_record(home, python))])
    watched: dict[str, object] = {"watch": asdict(watch), "fingerprint": watch.fingerprint()}
    watched["sources"] = [(each.path, each.sealed, each.fingerprint()) for each in sources]
    known = _known_objects(home, known_file := record.with_suffix(".files"))
    with partial_folder(home) as partial:
        tree = Tree(contents, Objects(home.objects), str(partial / "image" / "root"), known)
        tree.write(progress)
        if packages.fingerprint() != before:
            return None
        modules = [place for place in contents.entries if place.endswith(".py")]
        compiled = {source_of(place) for place in contents.entries if place.endswith(".pyc")}
        description = {
            "python": guest_path(environment.executable),
            "env": guest_variables(contents, environment, activated),
            "packages": environment.packages,
            "size": tree.size,
            "uncompiled": round(1 - len(compiled.intersection(modules)) / len(modules), 2),
        }
        listing = json.dumps([description, sorted(tree.listing.items()), sorted(tree.folders)])
        digest = hashlib.sha256(listing.encode()).hexdigest()
        watched["essence"] = essence = _essence(description, tree)
        digest = _image_with(essence, home, record) or digest
        if not (home.images / digest).exists():
            progress("Writing the image to disk", 0, 0)
            write_record(partial / "image" / "image.json", FORMAT, description)
            files = (each.path for each in contents.entries.values() if isinstance(each, HostFile))
            bill = bill_of_materials(digest, environment, programs.debian, files)
            (partial / "image" / BILL).write_text(json.dumps(bill, indent=2))
            sync_file_system(partial)
            tree.adopt_new_objects()
            try:
                rename_durably(partial / "image", home.images / digest)
            except OSError:
                if not (home.images / digest).exists():
                    raise
    keep_chart_libraries(home, environment)
    write_record(known_file, FORMAT, {"objects": tree.known}, durable=False)
    write_record(
        record,
        FORMAT,
        {"python": python, "image": digest, **watched},
    )
    return open_image(home, digest)


def _known_objects(home: Home, own: Path) -> dict[str, str]:
    """A new environment shares most of its files with the latest ones, and need not read those again."""
    known: dict[str, str] = {}
    with suppress(OSError, ValueError):
        others = sorted(home.environments.glob("*.files"), key=os.path.getmtime)[-_MOST_CONSULTED:]
        for path in [own] if own.exists() else others:
            known |= read_record(path, FORMAT)["objects"]
    return known


def _essence(description: dict[str, object], tree: Tree) -> str:
    """What an image holds, but for its bytecode. The share of modules that have some still counts."""
    files = sorted(each for each in tree.listing.items() if "/__pycache__/" not in each[0])
    folders = sorted(each for each in tree.folders if not each.endswith("/__pycache__"))
    return key_of(description | {"size": None}, files, folders)


def _image_with(essence: str, home: Home, record: Path) -> str | None:
    """Running Python on the host adds bytecode, which is not worth a new image and template."""
    with suppress(OSError, ValueError, KeyError):
        if (last := read_record(record, FORMAT))["essence"] == essence:
            return open_image(home, last["image"]).digest
    return None
