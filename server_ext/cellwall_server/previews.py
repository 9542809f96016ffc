"""The first rows of a text artifact. This reads hostile bytes, under a bound."""

import csv
import io
from contextlib import suppress
from itertools import islice
from pathlib import Path

_READ = 32 << 10
_ROWS, _COLUMNS = 6, 12
_CELL, _LINE = 60, 200
_DELIMITERS = {"text/csv": ",", "text/tab-separated-values": "\t"}
_TEXTS = ("text/", "application/json", "application/x-ndjson", "application/yaml", "application/toml")


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def _start(contents: Path) -> str:
    with open(contents, "rb") as file:
        start = file.read(_READ)
    text = start.decode("utf-16" if start.startswith((b"\xff\xfe", b"\xfe\xff")) else "utf-8-sig", "replace")
    return "" if "\0" in text else text


def first_rows(contents: Path, mime: str) -> list[list[str]] | None:
    if mime not in _DELIMITERS:
        return None
    rows = []
    with suppress(csv.Error):
        reader = csv.reader(io.StringIO(_start(contents), newline=""), delimiter=_DELIMITERS[mime])
        for row in islice(filter(None, reader), _ROWS):
            rows.append([_cut(cell, _CELL) for cell in row[:_COLUMNS]] + ["…"] * (len(row) > _COLUMNS))
    return rows or None


def first_lines(contents: Path, mime: str) -> list[str] | None:
    if mime in _DELIMITERS or not mime.startswith(_TEXTS):
        return None
    return [_cut(line, _LINE) for line in _start(contents).splitlines()[:_ROWS]] or None
