"""Seals an environment: lists its files, writes them as a tree of links, and commits the tree."""

import hashlib
import json
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.progress import Progress
from cellwall.sealing.bill import bill_of_materials
from cellwall.sealing.chart_libraries import keep_chart_libraries
from cellwall.sealing.conda import activated_paths
from cellwall.sealing.contents import Contents, HostFile, Link, MadeFile, guest_path
from cellwall.sealing.objects import Objects, source_of
from cellwall.sealing.probe import probe
from cellwall.sealing.python import add_fetchers, add_python, conda_records, guest_variables
from cellwall.sealing.system import add_system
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
from cellwall_guest.linux import sync_file_system

_ATTEMPTS = 3
_LARGE = 256 * 1024


def seal(home: Home, python: str, tools: list[str], progress: Progress, *, rescan: bool = False) -> Image:
    """The environment's image, sealed now if need be. `rescan` also finds files edited inside a package.

    The caller holds the store's lock, shared, so that clean-up leaves the result alone.
    """
    record = environment_record(home, python, tools)
    with locked(home.common.locks / f"seal-{record.stem}"):
        if not rescan and (image := current_image(home, python, tools)):
            return image
        for _ in range(_ATTEMPTS):
            try:
                if image := _seal_once(home, python, tools, record, progress):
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


def _seal_once(home: Home, python: str, tools: list[str], record: Path, progress: Progress) -> Image | None:
    """None if the environment changed meanwhile."""
    progress("Listing the environment", 0, 0)
    environment = probe(python)
    packages = Watch([*environment.path, *conda_records(environment)], [], [])
    before = packages.fingerprint()
    activated = activated_paths(environment.conda_prefix) if environment.conda_prefix else {}
    contents = Contents()
    watch, sources = add_python(contents, environment, activated)
    add_system(contents, tools)
    add_fetchers(contents, environment)
    contents.add_linked_libraries(environment.executable)
    watch = replace(watch, files=sorted(contents.singles))
    watched: dict[str, object] = {"watch": asdict(watch), "fingerprint": watch.fingerprint()}
    watched["sources"] = [(each.path, each.sealed, each.fingerprint()) for each in sources]
    known_file = record.with_suffix(".files")
    try:
        known = read_record(known_file, FORMAT)["objects"]
    except (OSError, ValueError):
        known = {}
    with partial_folder(home) as partial:
        tree = _Tree(contents, Objects(home.objects), str(partial / "image" / "root"), known)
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
            bill = bill_of_materials(digest, environment, files)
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


def _essence(description: dict[str, object], tree: "_Tree") -> str:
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


class _Tree:
    """Writes `contents` beneath `root`. `known` maps a host file's identity to its object."""

    def __init__(self, contents: Contents, objects: Objects, root: str, known: dict[str, str]) -> None:
        self._entries = contents.entries
        self._objects = objects
        self._root = root
        self._was_known = known
        self._new: dict[str, str] = {}
        self.known: dict[str, str] = {}
        self.listing: dict[str, str] = {}
        self.folders = contents.folders | {os.path.dirname(place) for place in contents.entries}
        self.size = sum(each.status.st_size for each in self._entries.values() if isinstance(each, HostFile))

    def write(self, progress: Progress) -> None:
        for folder in sorted(self.folders):
            os.makedirs(self._root + folder, exist_ok=True)
        # Large files go to a second thread, where hashing and copying run without the interpreter's lock.
        with ThreadPoolExecutor(1) as pool:
            try:
                large = {
                    place: pool.submit(self._write_file, place, entry)
                    for place, entry in self._entries.items()
                    if isinstance(entry, HostFile) and entry.status.st_size > _LARGE
                }
                for done, (place, entry) in enumerate(self._entries.items()):
                    if isinstance(entry, Link):
                        os.symlink(entry.target, self._root + place)
                        self.listing[place] = f"-> {entry.target}"
                    elif place not in large:
                        self._write_file(place, entry)
                    if done % 250 == 0:
                        progress("Sealing files", done, len(self._entries))
                for future in large.values():
                    future.result()
            finally:
                pool.shutdown(cancel_futures=True)
        progress("Sealing files", len(self._entries), len(self._entries))

    def _write_file(self, place: str, entry: HostFile | MadeFile) -> None:
        target = self._root + place
        source = self._entries.get(source_of(place)) if place.endswith(".pyc") else None
        source = source if isinstance(source, HostFile) else None
        identity = " ".join(_identity(each) for each in (entry, source) if isinstance(each, HostFile))
        name = self._was_known.get(identity)
        if name is None or not self._objects.link(name, target):
            try:
                name, new = self._objects.write(entry, source, target)
            except PermissionError:
                return  # What the user cannot read on the host is not in the guest either.
            if new:
                self._new[name] = target
        self.listing[place] = name
        if identity:
            self.known[identity] = name

    def adopt_new_objects(self) -> None:
        for name, path in self._new.items():
            self._objects.adopt(name, path)


def _identity(file: HostFile) -> str:
    status = file.status
    return f"{status.st_dev:x}:{status.st_ino:x}:{status.st_size:x}:{status.st_ctime_ns:x}"
