"""Reads the lines of an ignore file, and `share` globs, as people type them. No I/O.

A line always keeps its gitignore meaning, and gains the other readings that its author may have meant.
One that withholds files gains all of them, in any letter case. One that shares files gains only the
plain reading, since a wrong guess there would give a secret away.
"""

import posixpath
import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_EDGES = re.compile(r"^[\s\ufeff\u200b]+|(?<![\\\s\ufeff\u200b])[\s\ufeff\u200b]+$")
_COMMENT = re.compile(r"\s#(\s.*)?$")
# Without a space after it, the sign may be part of a name. In "report #1.csv" it surely is.
_PERHAPS_COMMENT = re.compile(r"\s#(?!\d\S*$).*")
_QUOTED = re.compile(r"""["'“‘](.+)["'”’]""")
# A backslash is also gitignore's escape, as in "\#name", "a\ b" and "a\[1\]".
_SEPARATOR = re.compile(r"(?<=[^\\])\\+(?![\\ #!\[\]])|^\\(?=[\w.])")
_PERHAPS_SEPARATOR = re.compile(r"(?!^\\[#!])\\+(?! )")
_OUTSIDE = re.compile(r"[A-Za-z]:/|~/|/(home|Users)/[^/]+/.|(.*/)?\.\.(/|$)")
_BRACES = re.compile(r"([^{}]*)\{([^{},]*,[^{}]*)\}([^{}]*)")
# A star alone does not count: "* copy.csv" is one pattern.
_LIKE_A_PATTERN = re.compile(r"(\.[A-Za-z]\w*|/\**)$")
_MAX_LINE = 4096
_MAX_SHOWN = 80


class UnusableLine(ValueError):
    """A line that should withhold something, and there is no telling what."""


@dataclass
class Reading:
    patterns: list[str] = field(default_factory=list)
    problem: str | None = None


def compile_patterns(patterns: Iterable[str]) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines(patterns)


@lru_cache(maxsize=4096)
def _is_pattern(text: str) -> bool:
    try:
        return any(each.include is not None for each in compile_patterns([text]).patterns)
    except (ValueError, re.error):
        return False


def _tidied(text: str, separator: re.Pattern[str]) -> str:
    """Without quotes, and with single forward slashes. "./x" becomes the anchored "/x"."""
    text = _EDGES.sub("", text)
    text = separator.sub("/", quoted[1] if (quoted := _QUOTED.fullmatch(text)) else text)
    return re.sub(r"^\./+|/(\.?/)+", "/", text)


def _below(folder: Path, text: str) -> str:
    """A full path into `folder` as a pattern anchored there. Anything else is given back."""
    for start in (f"{folder}/", f"~/{posixpath.relpath(folder, Path.home())}/"):
        if text.startswith(start):
            return "/" + text.removeprefix(start)
    return text


def _as_name(text: str) -> str:
    return re.sub(r"^(?=[#!])", r"\\", text)


def _in_any_case(pattern: str) -> str:
    def both(found: re.Match[str]) -> str:
        cases = {found[0], found[0].lower(), found[0].upper()}
        is_letter = len(cases) > 1 and all(len(each) == 1 for each in cases)
        return f"[{''.join(sorted(cases))}]" if is_letter else found[0]

    return re.sub(r"\\.|\[[^\]]*\]?|.", both, pattern)


def _several(text: str) -> list[str]:
    """The members of `*.{csv,json}` or of `a.csv, b.csv`, neither of which gitignore knows."""
    if braces := _BRACES.fullmatch(text):
        return [braces[1] + each.strip() + braces[3] for each in braces[2].split(",")]
    parts = [part for part in re.split(r"[\s,;]+", text) if part]
    is_list = len(parts) > 1 and all(map(_LIKE_A_PATTERN.search, parts))
    return parts if is_list else []


def _withholding(text: str, folder: Path) -> Reading:
    bare = _EDGES.sub("", text)
    meant = [
        _below(folder, _tidied(each, separator))
        for each in (bare, _COMMENT.sub("", bare), _PERHAPS_COMMENT.sub("", bare))
        for separator in (_SEPARATOR, _PERHAPS_SEPARATOR)
    ]
    plainest, problem = meant[-1], None
    if _OUTSIDE.match(plainest):
        name = posixpath.basename(plainest.rstrip("/"))
        meant.append("*" if name in (".", "..", "~") else name)
        problem = (
            f"leads out of its folder, so all that is named {meant[-1]!r} is withheld. Use a relative path"
        )
    elif members := _several(plainest):
        meant += [_tidied(each, _SEPARATOR) for each in members]
        problem = "looks like several patterns, and all of them are withheld. Give each by itself"
    elif plainest in ("/", "."):
        meant.append("*")
        problem = "names its whole folder, so all of that is withheld. Write * if you mean that"
    # Brackets may be part of a name, as in "data[1].csv".
    meant += [re.sub(r"(?<!\\)([\[\]])", r"\\\1", each) for each in meant]
    patterns = [_in_any_case(_as_name(each)) for each in dict.fromkeys([text, *meant])]
    if not (usable := list(filter(_is_pattern, dict.fromkeys(patterns)))):
        raise UnusableLine
    return Reading(usable, problem)


def _sharing(text: str, folder: Path) -> Reading:
    plain = _tidied(_COMMENT.sub("", _EDGES.sub("", text)), _SEPARATOR)
    problem = None
    if _OUTSIDE.match(plain) or _below(folder, plain) != plain:
        problem = "is not a path within its folder, so it shares nothing. Use a relative path, or `mounts`"
    elif _several(plain):
        problem = "looks like several patterns, but is read as one. Give each by itself"
    elif _PERHAPS_COMMENT.search(plain):
        problem = "is read with the # and what follows as part of the name. Put a space after a comment's #"
    usable = list(filter(_is_pattern, dict.fromkeys(map(_as_name, (text, plain)))))
    return Reading(usable, problem if usable else "is not a pattern, so it shares nothing")


def read_line(line: str, folder: Path, *, lists_shared: bool) -> Reading:
    """In an ignore file a pattern withholds and "!" shares. With `lists_shared` it is the reverse."""
    if len(line) > _MAX_LINE:
        raise UnusableLine
    line = unicodedata.normalize("NFC", line)
    bare = _EDGES.sub("", line)
    if not bare or bare.startswith("#"):
        # To gitignore, an indented comment is a name.
        return Reading([line] if _is_pattern(line) else [])
    sign = "!" if bare.startswith("!") else ""
    text = line.partition("!")[2] if sign else line
    reading = (_sharing if lists_shared != bool(sign) else _withholding)(text, folder)
    problem = reading.problem and f"{bare[:_MAX_SHOWN]!r} {reading.problem}"
    return Reading([sign + each for each in reading.patterns], problem)
