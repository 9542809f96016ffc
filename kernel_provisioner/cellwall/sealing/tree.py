"""Writes a list of contents as a tree of links to stored objects."""

import os
from concurrent.futures import ThreadPoolExecutor

from xxhash import xxh3_128_hexdigest

from cellwall.model.progress import Progress
from cellwall.sealing.contents import Contents, HostFile, Link, MadeFile
from cellwall.sealing.objects import Objects, source_of

_LARGE = 256 * 1024


class Tree:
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
        # Every folder is made before any link, so that no file can be written through one.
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
                        os.symlink(target := _target_of(place, entry), self._root + place)
                        self.listing[place] = f"-> {target}"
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


def _target_of(place: str, link: Link) -> str:
    """A library must also be found where the tree is mounted inside an OCI image."""
    is_whole = link.target.startswith("/") and ".so" in os.path.basename(place)
    return os.path.relpath(link.target, os.path.dirname(place)) if is_whole else link.target


def _identity(file: HostFile) -> str:
    status = file.status
    if file.is_stored:  # Each new link changes its time. The path holds its package's key.
        return f"{status.st_ino:x}:{xxh3_128_hexdigest(os.fsencode(file.path))}"
    return f"{status.st_dev:x}:{status.st_ino:x}:{status.st_size:x}:{status.st_ctime_ns:x}"
