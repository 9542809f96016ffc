"""Requirements as a cell or a person gives them: a name, extras and versions, and nothing else. No I/O."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from packaging.markers import Marker
    from packaging.requirements import Requirement

ANY = "any"
MOST_AT_ONCE = 200
_LONGEST = 300
ARCHIVE = re.compile(r"\.(whl|zip|egg|tar|tgz|tbz|gz|bz2|xz|zst|lz|lzma|tlz|txz)$", re.I)


def name_of(requirement: str) -> str:
    """As an index spells it."""
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement.strip(), maxsplit=1)[0]).lower()


def parse(typed: object) -> "Requirement":
    """Raises ValueError."""
    from packaging.requirements import InvalidRequirement, Requirement

    text = typed.strip() if isinstance(typed, str) and len(typed) <= _LONGEST else ""
    shown = ascii(typed)[:100]
    is_source = re.search(r"[/\\@]|^[.~]", text.partition(";")[0])
    try:
        if is_source or ARCHIVE.search((requirement := Requirement(text)).name):
            raise ValueError(f"{shown} is a URL, a path or a repository, and only a name will do here")
        if requirement.name.lower().endswith(".txt"):
            raise ValueError(f"{shown} is a file. To install what it lists, put -r before it")
    except InvalidRequirement:
        raise ValueError(f"{shown} is not a requirement, such as tabulate or 'pandas>=2'") from None
    if not all(re.fullmatch(r"[A-Za-z0-9.*+!_-]+", each.version) for each in requirement.specifier):
        raise ValueError(f"{shown} names no version that an index could have")
    return requirement


def written(requirement: "Requirement") -> str:
    """In one spelling, with no space and no marker."""
    extras = ",".join(sorted(map(name_of, requirement.extras)))
    return name_of(requirement.name) + (f"[{extras}]" if extras else "") + str(requirement.specifier)


def listed(typed: object) -> list[str]:
    """From a list, or from text with spaces or commas between. Raises ValueError."""
    if isinstance(typed, str):
        # Not within extras, nor beside the sign of a version.
        typed = re.split(r"(?<![<>=!~\s,])[\s,]+(?![\s,<>=!~]|[^\[]*\])", typed.strip(" ,\t\r\n"))
    if not isinstance(typed, list | tuple) or len(typed) > MOST_AT_ONCE:
        raise ValueError(
            f"give {ANY!r}, or up to {MOST_AT_ONCE} requirements such as ['tabulate', 'polars>=1']"
        )
    return list(dict.fromkeys(written(parse(each)) for each in typed))


def markers_of(python: str) -> dict[str, str]:
    """Those in which this full release of Python differs from the host's."""
    version = python.rpartition(".")[0]
    return {"python_full_version": python, "implementation_version": python, "python_version": version}


def applies(marker: "Marker | None", python: str, extras: Iterable[str] = ()) -> bool:
    release = markers_of(python)
    return marker is None or any(marker.evaluate(release | {"extra": each}) for each in ("", *extras))


def covering(wanted: str, allowed: Iterable[str]) -> str | None:
    """The first of `allowed` that lets it be fetched. Its versions then bind the install."""
    for each in allowed:
        if name_of(each) == name_of(wanted):
            given, asked = parse(each).specifier, parse(wanted).specifier
            pins = [one.version for one in asked if one.operator == "==" and "*" not in one.version]
            if not given or not asked or given == asked or any(given.contains(pin, True) for pin in pins):
                return each
    return None
