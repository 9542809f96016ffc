"""Finds the files in /tmp and the home folder that a person may have meant to keep."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from itertools import islice

# Hidden folders, and those such as nltk_data, seaborn-data and tensorflow_datasets.
_LIBRARYS = re.compile(
    r"\..*|__pycache__|node_modules|snap|go|(nltk|scikit_learn|seaborn|\w*flow|mne|nilearn|gensim|statsmodels)[_-]data(sets)?"
)
_MOST_AT_HOME = 2000
_RESULT = re.compile(
    r".*\.(png|jpe?g|gif|svg|pdf|html|csv|tsv|xlsx?|docx|pptx|parquet|feather|json|txt|md|pkl|pickle|joblib"
    r"|np[yz]|h5|pt|db|sqlite3?|zip|gz|mp[34]|wav)",
    re.IGNORECASE,
)
# As tempfile, joblib, pip, pytest and the like name theirs.
_GENERATED = re.compile(
    r"[._].*|(tmp|temp|pip-|pymp-|joblib|pytest-|torch|ipykernel|matplotlib).*|.*[0-9a-f]{8}.*"
)
_MOST_LOOKED_AT = 200


class Scratch:
    def __init__(self, top: str) -> None:
        self.top = top
        self._seen: set[tuple[str, int, int]] = set()

    def _look(self, folder: str = "") -> set[tuple[str, int, int]]:
        found = set()
        with suppress(OSError), os.scandir(f"{self.top}/{folder}") as entries:
            for entry in islice(entries, _MOST_LOOKED_AT):
                if _GENERATED.fullmatch(entry.name):
                    continue
                if not folder and entry.is_dir(follow_symlinks=False):
                    found |= self._look(f"{entry.name}/")
                elif _RESULT.fullmatch(entry.name) and entry.is_file(follow_symlinks=False):
                    found.add((f"/tmp/{folder}{entry.name}", entry.stat().st_size, entry.stat().st_mtime_ns))
        return found

    def has_news(self) -> bool:
        return not self._look() <= self._seen

    def take_news(self) -> list[str]:
        before, self._seen = self._seen, self._look()
        return sorted(path for path, _, _ in self._seen - before)[:20]


class HomeFiles:
    def __init__(self, top: str, watch: Callable[[str], None]) -> None:
        self.top = top
        self._watch = watch
        self._seen: set[tuple[str, int, int]] = set()

    def _look(self) -> set[tuple[str, int, int]]:
        found, folders = set[tuple[str, int, int]](), [""]
        for folder in folders:
            with suppress(OSError), os.scandir(f"{self.top}/{folder}") as entries:
                if folder:
                    self._watch(f"{self.top}/{folder}")
                for entry in islice(entries, max(_MOST_AT_HOME - len(found) - len(folders), 0)):
                    if _LIBRARYS.fullmatch(entry.name):
                        continue
                    if entry.is_dir(follow_symlinks=False):
                        folders.append(f"{folder}{entry.name}/")
                    elif entry.is_file(follow_symlinks=False):
                        found.add((folder + entry.name, entry.stat().st_size, entry.stat().st_mtime_ns))
        return found

    def has_news(self) -> bool:
        return not self._look() <= self._seen

    def take_news(self) -> list[tuple[str, int]]:
        before, self._seen = self._seen, self._look()
        return sorted((path, size) for path, size, _ in self._seen - before if len(path) < 200)
