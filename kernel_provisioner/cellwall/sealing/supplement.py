"""Lays stored packages into the image of an environment, as an installer would have put them there."""

import os
from pathlib import Path

from cellwall.model.requirements import name_of
from cellwall.sealing.brought import packages_in
from cellwall.sealing.contents import Contents, HostFile, guest_path
from cellwall.sealing.environment import Environment
from cellwall.store.disk import read_within
from cellwall_guest.protocol import paths


def versions_in(folders: list[Path]) -> dict[str, str]:
    return {name: version for folder in folders for name, version in packages_in(folder).items()}


def add_supplement(contents: Contents, environment: Environment, folders: list[Path]) -> None:
    """`folders` hold the packages' files. Each takes the place of the environment's own version."""
    prefix = os.path.realpath(environment.prefix)
    site = Path(prefix, environment.site)
    added = versions_in(folders)
    for record in site.glob("*-info") if folders else ():
        if name_of(record.name.partition("-")[0]) in added:
            listed = read_within(Path(prefix), record / "RECORD").splitlines()
            _drop(contents, [str(record), *(os.path.normpath(site / each.split(",")[0]) for each in listed)])
    places = {"bin": f"{prefix}/bin", paths.FOR_PREFIX: prefix}
    for entry in (entry for folder in filter(Path.exists, folders) for entry in os.scandir(folder)):
        if entry.name != paths.FOR_ROOT:  # Sealing finds the libraries itself.
            _add(contents, entry, guest_path(places.get(entry.name, f"{site}/{entry.name}")))


def _drop(contents: Contents, files: list[str]) -> None:
    record, *places = map(guest_path, files)
    for place in (*places, *(each for each in contents.entries if f"{each}/".startswith(f"{record}/"))):
        if os.path.dirname(record) in place:
            contents.entries.pop(place, None)
    contents.folders = {each for each in contents.folders if not f"{each}/".startswith(f"{record}/")}


def _add(contents: Contents, entry: os.DirEntry[str], place: str) -> None:
    if entry.is_dir(follow_symlinks=False):
        contents.entries.pop(place, None)  # A link there would lead the files elsewhere.
        contents.folders.add(place)
        for inner in os.scandir(entry.path):
            _add(contents, inner, f"{place}/{inner.name}")
    elif entry.is_file(follow_symlinks=False) and place not in contents.folders:
        contents.put(place, HostFile(entry.path, entry.stat(), is_stored=True))
