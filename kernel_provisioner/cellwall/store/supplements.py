"""The stored packages that are sealed together with a project's environment."""

from contextlib import suppress
from pathlib import Path

from cellwall.store.disk import read_record, write_record
from cellwall.store.home import Home
from cellwall.store.images import key_of

FORMAT = 1


def supplement_record(home: Home, python: str) -> Path:
    return home.environments / f"{key_of(python)}.supplement"


def supplement_of(home: Home, python: str) -> list[Path]:
    """The folders that hold their files."""
    with suppress(OSError, ValueError):
        return list(map(Path, read_record(supplement_record(home, python), FORMAT)["folders"]))
    return []


def keep_supplement(home: Home, python: str, folders: list[Path]) -> None:
    """A change has the environment sealed again."""
    if folders != supplement_of(home, python):
        write_record(supplement_record(home, python), FORMAT, {"folders": list(map(str, folders))})
