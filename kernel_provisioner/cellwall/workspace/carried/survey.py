"""Lists what of the notebook's folder is to be shared, and notices cheaply when that may have changed."""

import os
import time
from collections import deque
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from cellwall.store.ledger import FileStamp
from cellwall.workspace.rules.sharing import IGNORE_FILE, Rules, is_ignore_file

MAX_ENTRIES = 20_000
MAX_FOLDERS = 2_000
ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")


class Node(NamedTuple):
    kind: str  # "file", "folder" or "link"
    identity: int | str  # A file's inode, or a link's target.


FOLDER = Node("folder", 0)


def stamp_of(path: str | Path) -> FileStamp | None:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def settled_stamp(path: str) -> FileStamp | None:
    """None for something so new that another change could still leave the same time on it."""
    stamp = stamp_of(path)
    if stamp is None:
        return None
    tick = 2 * 10**9 if stamp[2] % 10**9 == 0 else 20 * 10**6
    return None if 0 <= time.time_ns() - stamp[2] < tick else stamp


@dataclass
class Survey:
    wanted: dict[str, Node] = field(default_factory=dict)  # Folders come before what they hold.
    notices: list[str] = field(default_factory=list)
    watched: dict[str, FileStamp | None] = field(default_factory=dict)
    is_cut_short: bool = False

    def is_stale(self) -> bool:
        return any(stamp is None or stamp_of(path) != stamp for path, stamp in self.watched.items())


def survey(folder: Path, rules: Rules, state: Path) -> Survey:
    """Nearest files first, up to the limits. `state` is Cellwall's own folder, which is never shared."""
    found = Survey(notices=list(rules.notices))
    rules.forget_ignore_files()
    pending = deque([] if rules.nothing or folder.is_relative_to(state) else [""])
    links, room, folders = [], MAX_ENTRIES, 0
    while pending and room >= 0 and folders < MAX_FOLDERS:
        below = pending.popleft()
        place = os.path.join(folder, below).rstrip("/") or "/"
        found.watched[place] = settled_stamp(place)
        try:
            with os.scandir(place) as listing:
                entries = {entry.name: entry for entry in islice(listing, room + 1)}
        except OSError:
            continue
        folders += 1
        if below and (place == str(state) or any(mark in entries for mark in ENVIRONMENT_MARKS)):
            found.wanted.pop(below, None)
            continue
        room -= len(entries)
        ignore_files = set(filter(is_ignore_file, entries))
        # The listing may have been cut short before it.
        if os.path.lexists(os.path.join(place, IGNORE_FILE)):
            ignore_files.add(IGNORE_FILE)
        for name in ignore_files:
            for path in {(typed := os.path.join(place, name)), os.path.realpath(typed)}:
                found.watched[path] = settled_stamp(path)
        if ignore_files:
            found.notices += rules.read_ignore_files(below, ignore_files)
        for name, entry in entries.items():
            path = f"{below}/{name}" if below else name
            if entry.is_symlink():
                links.append(path)
            elif entry.is_file():
                if rules.admits(path, False):
                    found.wanted[path] = Node("file", entry.inode())
            elif entry.is_dir() and rules.admits(path, True):
                found.wanted[path] = FOLDER
                pending.append(path)
    if pending or room < 0:
        found.is_cut_short = True
        found.notices.append(
            f"The notebook's folder has more than {MAX_ENTRIES:,} entries or {MAX_FOLDERS:,} folders, so "
            f"only the nearest are shared. Share the project, or leave some out in {IGNORE_FILE}."
        )
    for path in links:
        target = os.path.relpath(os.path.realpath(folder / path), folder)
        if target in found.wanted and rules.admits(path, found.wanted[target] == FOLDER):
            found.wanted[path] = Node("link", os.path.relpath(target, os.path.dirname(path) or "."))
    if rules.by_glob:
        _drop_empty_folders(found.wanted)
    return found


def _drop_empty_folders(wanted: dict[str, Node]) -> None:
    needed = set()
    for path in reversed(list(wanted)):
        if wanted[path] != FOLDER or path in needed:
            needed.add(os.path.dirname(path))
        else:
            del wanted[path]
