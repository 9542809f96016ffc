"""Which of a folder's files may be shared, judged by their names alone."""

import codecs
import os
import pwd
import unicodedata
from contextlib import suppress
from pathlib import Path
from typing import Any

from cellwall.workspace.credentials import is_credential_name

IGNORE_FILE = ".cellwallignore"
_NEVER = frozenset({"__pycache__", "node_modules"})
_MAX_IGNORE_FILE = 256 * 1024


def _patterns(lines: list[str]) -> Any:
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines(unicodedata.normalize("NFC", line) for line in lines)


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


def is_home_or_above(folder: Path) -> bool:
    homes = [Path.home()]
    with suppress(KeyError):
        homes.append(Path(pwd.getpwuid(os.geteuid()).pw_dir))
    return folder.parent == Path("/home") or any(home.resolve().is_relative_to(folder) for home in homes)


def is_private_name(name: str, is_folder: bool = False) -> bool:
    if is_folder:
        return name.startswith(".") or name.lower() in ("secrets", "credentials")
    return name.startswith(".") or is_credential_name(name)


class Rules:
    def __init__(self, folder: Path, share: str | list[str]) -> None:
        self.nothing = share in ("none", [])
        self.flat = is_home_or_above(folder)
        self.by_glob = isinstance(share, list)
        self._folder = folder
        self._globs = _patterns([glob.removeprefix("./") for glob in share]) if self.by_glob else None
        self._ignores: dict[str, Any] = {}

    def forget_ignore_files(self) -> None:
        self._ignores = {}

    def read_ignore_file(self, below: str) -> str | None:
        """Take in a folder's ignore file. If it cannot be understood, that folder is not shared."""
        try:
            self._ignores[below] = _patterns(_ignore_lines(self._folder / below / IGNORE_FILE))
        except (OSError, ValueError) as error:
            self._ignores[below] = _patterns(["*"])
            return (
                f"{os.path.join(below, IGNORE_FILE)} cannot be used ({error}), so its folder is not shared."
            )
        return None

    def admits(self, path: str, is_folder: bool) -> bool:
        """For an entry whose folder is admitted. With globs, a folder is admitted to be searched."""
        name = path.rpartition("/")[2]
        if self.nothing or name in _NEVER or is_private_name(name, is_folder) or (is_folder and self.flat):
            return False
        if not self._ignores and self._globs is None:
            return True
        below = path
        while below:
            below = below.rpartition("/")[0]
            if (ignores := self._ignores.get(below)) is not None:
                rest = unicodedata.normalize("NFC", path[len(below) :].lstrip("/"))
                if (ignored := ignores.check_file(rest + "/" * is_folder).include) is not None:
                    if ignored:
                        return False
                    break
        return is_folder or self._globs is None or self._globs.match_file(unicodedata.normalize("NFC", path))

    def shares(self, path: str, is_folder: bool = False) -> bool:
        parts = path.split("/")
        folders = ("/".join(parts[:end]) for end in range(1, len(parts)))
        return all(self.admits(folder, True) for folder in folders) and self.admits(path, is_folder)
