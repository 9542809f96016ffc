"""The first rows of an artifact. This reads hostile bytes, under a bound."""

import csv
import io
import re
from contextlib import suppress
from itertools import islice
from pathlib import Path

from charset_normalizer import from_bytes

from cellwall.store.home import Home
from cellwall_server.binary_tables import NoPreview, as_csv
from cellwall_server.views import Json

_READ = 32 << 10
_SNIFFED = 2 << 10  # The sniffer's patterns take more than linear time.
_ROWS, _COLUMNS = 6, 12
_CELL, _LINE = 60, 200
_DELIMITERS = {"text/csv": ";\t,|", "text/tab-separated-values": "\t"}
_STATED = re.compile(r'"?sep=([^"\r\n])"?(?:\r\n?|\n)', re.I)  # Excel's first line.
_NUMBER = re.compile(r"[-+]?[\d. ]*,?\d*")
_TEXTS = ("text/", "application/json", "application/x-ndjson", "application/yaml", "application/toml")
_LIBRARIES = {"spreadsheetml": "openpyxl", "parquet": "pyarrow"}
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
# Two ASCII bytes at an even offset end a character in each of those encodings.
_WHOLE_CHARACTERS = re.compile(rb"(?:..)*[\0-\x7f]{2}", re.DOTALL)


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def _start(contents: Path) -> str | None:
    with open(contents, "rb") as file:
        start = file.read(_READ)
    if len(start) == _READ and (whole := _WHOLE_CHARACTERS.match(start)):
        start = whole[0]
    best = from_bytes(start, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()
    return None if best is None or "\0" in str(best) else str(best)


def _delimiter(text: str, choices: str) -> str | None:
    """None if several occur and none fits every line."""
    sniffer = csv.Sniffer()
    sniffer.preferred = list(choices)  # With decimal commas, a comma may fit as well as the semicolon.
    lines = list(filter(None, text[:_SNIFFED].splitlines()))
    if lines and not any(each in lines[0] for each in choices) and all(map(_NUMBER.fullmatch, lines[1:-1])):
        return choices[0] if choices[0] not in text else None  # One column, perhaps with decimal commas.
    try:
        return sniffer.sniff("\n".join(lines[:-1] if len(text) > _SNIFFED else lines), choices).delimiter
    except csv.Error:
        present = [each for each in choices if each in text] or [choices[0]]
        return present[0] if len(present) == 1 else None


def _first_rows(text: str, delimiter: str) -> list[list[str]]:
    rows = []
    with suppress(csv.Error):
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter)
        for row in islice(filter(None, reader), _ROWS):
            rows.append(
                [_cut(cell, _CELL) for cell in row[:_COLUMNS]] + (["…"] if len(row) > _COLUMNS else [])
            )
    return rows


def glimpse(contents: Path, mime: str) -> Json:
    """`rows` for a table or `lines` for other text; else `no_preview` may say why there is neither."""
    found: Json = {"rows": None, "lines": None, "no_preview": None}
    if library := next((each for word, each in _LIBRARIES.items() if word in mime), None):
        try:
            table = as_csv(Home.current(), contents, library, _ROWS, _COLUMNS + 1)
        except NoPreview as why:
            return found | {"no_preview": f"No preview: {why}."}
        return found | {"rows": _first_rows(table, ",") or None}
    if not mime.startswith(_TEXTS):
        return found
    if (text := _start(contents)) is None:
        return found | {"no_preview": "No preview: it is not text in UTF-8, UTF-16 or Windows-1252."}
    if mime in _DELIMITERS and (stated := _STATED.match(text)):
        return found | {"rows": _first_rows(text[stated.end() :], stated[1]) or None}
    if mime in _DELIMITERS and (delimiter := _delimiter(text, _DELIMITERS[mime])):
        return found | {"rows": _first_rows(text, delimiter) or None}
    return found | {"lines": [_cut(line, _LINE) for line in text.splitlines()[:_ROWS]] or None}
