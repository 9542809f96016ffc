"""Which of a folder's files may be shared, judged by their names alone."""

import codecs
import os
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from cellwall.model.credentials import is_credential_name, is_dotenv_name, is_hidden_credential
from cellwall.model.locations import is_home_or_above
from cellwall.workspace.rules.kinds import is_hidden_metadata
from cellwall.workspace.rules.patterns import UnusableLine, compile_patterns, read_line

IGNORE_FILE = ".cellwallignore"
OUTPUTS_FOLDER = "sandbox-outputs"
ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
_NEVER = frozenset({"__pycache__", "node_modules"})
HISTORY = ".git"
_OWN = frozenset({".cache", ".tmp", ".virtual_documents", ".jupyter", ".ipython", ".DS_Store"})
# Hidden files that only mark a folder, or list its files for a tool.
_MARKERS = frozenset(
    {".here", ".project-root", ".projectroot", ".root", ".gitkeep", ".keep", ".python-version"}
    | {".gitignore", ".gitattributes", ".dvcignore", ".dockerignore", ".Rbuildignore", ".nojekyll"}
)
_MAX_IGNORE_FILE = 256 * 1024
_MAX_NOTICES = 5


def _ignore_lines(path: Path) -> list[str]:
    if not path.is_file():
        raise ValueError("it is not a file")
    with open(path, "rb") as file:
        data = file.read(_MAX_IGNORE_FILE + 1)
    if len(data) > _MAX_IGNORE_FILE:
        raise ValueError("it is larger than 256 KiB")
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    with suppress(UnicodeDecodeError):
        if "\0" not in (text := data.decode("utf-16" if wide else "utf-8-sig")):
            return text.splitlines()
    raise ValueError("it is not UTF-8 text")


def _read(
    lines: list[str], folder: Path, source: str, *, lists_shared: bool = False
) -> tuple[list[str], list[str]]:
    """The patterns, and a notice for each line that is not plain."""
    patterns, notices, noun = [], [], "glob" if lists_shared else "line"
    for number, line in enumerate(lines, 1):
        try:
            reading = read_line(line, folder, lists_shared=lists_shared)
        except UnusableLine:
            raise ValueError(f"{noun} {number} is not a pattern") from None
        patterns += reading.patterns
        if reading.problem:
            notices.append(f"In {source}, {noun} {number}: {reading.problem}.")
    if (more := len(notices) - _MAX_NOTICES) > 0:
        notices[_MAX_NOTICES:] = [f"In {source}, {more:,} more {noun}s are in doubt."]
    return patterns, notices


def is_ignore_file(name: str) -> bool:
    """Also as Notepad or the shift key leaves the name, since a file that is overlooked withholds nothing."""
    return name.startswith(".") and name.lower() in (IGNORE_FILE, f"{IGNORE_FILE}.txt")


def is_private_name(name: str, is_folder: bool = False) -> bool:
    if is_folder:
        return name.startswith(".") or name.lower() in ("secrets", "credentials")
    is_hidden = name.startswith(".") and name not in _MARKERS and not is_hidden_metadata(name)
    return is_hidden or is_credential_name(name)


def may_be_asked_for(name: str, is_folder: bool) -> bool:
    """Credentials, and what programs keep for themselves, are plainly absent."""
    if is_dotenv_name(name):
        return not is_folder
    is_credential = (
        is_credential_name(name) or is_credential_name(name.lstrip(".")) or is_hidden_credential(name)
    )
    return not (is_credential or name in _NEVER or name in _OWN or is_ignore_file(name))


class Rules:
    def __init__(self, folder: Path, share: str | list[str], setting: str = "share") -> None:
        self.nothing = share in ("none", [])
        self.flat = is_home_or_above(folder)
        self.by_glob = isinstance(share, list)
        self._folder = folder
        self._ignores: dict[str, Any] = {}
        self._globs: Any = None
        self.notices: list[str] = []  # Of globs that may not do what was meant.
        if isinstance(share, list):
            globs = [glob.removeprefix("./") for glob in share]
            try:
                patterns, self.notices = _read(globs, folder, f"`{setting}`", lists_shared=True)
            except ValueError as error:
                patterns, self.notices = [], [f"`{setting}` cannot be used ({error}), so it covers nothing."]
            self._globs = compile_patterns(patterns)

    def forget_ignore_files(self) -> None:
        self._ignores = {}

    def read_ignore_files(self, below: str, names: Iterable[str]) -> list[str]:
        """Take in a folder's ignore files, and give notices. If one cannot be read, nothing is shared."""
        folder, patterns, notices = self._folder / below, [], []
        for name in sorted(names, key=lambda name: (name != IGNORE_FILE, name)):
            path = os.path.join(below, name)
            try:
                found, problems = _read(_ignore_lines(folder / name), folder, path)
            except (OSError, ValueError) as error:
                found, problems = ["*"], [f"{path} cannot be used ({error}), so its folder is not shared."]
            if name != IGNORE_FILE:
                found = [each for each in found if not each.startswith("!")]
                problems.append(f"Rename {path} to {IGNORE_FILE}. Until then, its `!` lines do not count.")
            patterns += found
            notices += problems
        self._ignores[below] = compile_patterns(patterns) if patterns else None
        return notices

    def admits(self, path: str, is_folder: bool) -> bool:
        """For an entry whose folder is admitted. With globs, a folder is admitted to be searched."""
        name = path.rpartition("/")[2]
        if self.nothing or name in _NEVER or is_private_name(name, is_folder) or (is_folder and self.flat):
            return False
        return not self.ignores(path, is_folder) and (
            is_folder or self._globs is None or self.has_glob_for(path)
        )

    def ignores(self, path: str, is_folder: bool) -> bool:
        below = path if self._ignores else ""
        while below:
            below = below.rpartition("/")[0]
            if (ignores := self._ignores.get(below)) is not None:
                rest = unicodedata.normalize("NFC", path[len(below) :].lstrip("/"))
                if (ignored := ignores.check_file(rest + ("/" if is_folder else "")).include) is not None:
                    return bool(ignored)
        return False

    def has_glob_for(self, path: str) -> bool:
        return bool(self._globs.match_file(unicodedata.normalize("NFC", path)))

    def shares(self, path: str, is_folder: bool = False) -> bool:
        parts = path.split("/")
        folders = ("/".join(parts[:end]) for end in range(1, len(parts)))
        return all(self.admits(folder, True) for folder in folders) and self.admits(path, is_folder)
