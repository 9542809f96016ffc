"""Finds the files in /tmp that a person may have meant to keep. Libraries' own are passed over."""

import os
import re
from contextlib import suppress
from itertools import islice

from cellwall_guest.protocol import paths

TMP = f"{paths.DISK}/tmp"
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
    def __init__(self) -> None:
        self._seen: set[tuple[str, int, int]] = set()

    def _look(self, folder: str = "") -> set[tuple[str, int, int]]:
        found = set()
        with suppress(OSError), os.scandir(f"{TMP}/{folder}") as entries:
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
