"""Sizes and durations, as people type and read them."""

import math
import re

# A quota below this that has no unit was hardly meant in bytes.
LEAST_LIKELY_QUOTA = 1 << 20

_QUANTITY = re.compile(r"\s*(\d+(?:\.\d*)?|\.\d+)\s*([a-z]*)\s*", re.IGNORECASE | re.ASCII)
_SIZES = {"": 1, "b": 1, "byte": 1, "bytes": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", 1)
    for suffix, base in (("", 1024), ("i", 1024), ("ib", 1024), ("b", 1000))
}
_DURATIONS = {"": 1.0, "ms": 0.001} | {
    name: seconds
    for seconds, names in (
        (1.0, "s sec secs second seconds"),
        (60.0, "m min mins minute minutes"),
        (3600.0, "h hr hrs hour hours"),
        (86400.0, "d day days"),
    )
    for name in names.split()
}


def _quantity(value: object, units: dict[str, int] | dict[str, float], examples: str) -> float:
    amount = math.nan
    if isinstance(value, str):
        match = _QUANTITY.fullmatch(value.replace("\N{NO-BREAK SPACE}", " "))
        if match and match[2].lower() in units:
            amount = float(match[1]) * units[match[2].lower()]
    elif isinstance(value, int | float) and not isinstance(value, bool) and value < 2**62:
        amount = value
    if not 0 < amount < 2**62:
        raise ValueError(f"{value!r} is not {examples}")
    return amount


def parse_size(value: object) -> int:
    size = _quantity(value, _SIZES, "a size above zero, such as 512MiB, 2 GB, 2g or a number of bytes")
    if size < 1 or (size % 1 and not split_quantity(value)[1]):
        raise ValueError(f"{value!r} is no whole number of bytes; give it a unit, as in 0.5GiB")
    return int(size)


def parse_duration(value: object) -> float:
    return _quantity(value, _DURATIONS, "a time above zero, such as 90s, 15m, 1.5h or a number of seconds")


def split_quantity(value: object) -> tuple[str, str]:
    """The number and the unit, as they were typed, of a size or a duration that has been accepted."""
    match = _QUANTITY.fullmatch(str(value).replace("\N{NO-BREAK SPACE}", " "))
    return (match[1], match[2]) if match else (str(value), "")


def format_size(size: float) -> str:
    for unit in ("bytes", "KiB", "MiB", "GiB"):
        if size < 1024:
            return "1 byte" if (size, unit) == (1, "bytes") else f"{round(size, 1):g} {unit}"
        size /= 1024
    return f"{round(size, 1):g} TiB"


def format_duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length or (seconds == length and unit != "days"):
            return f"{round(seconds / length, 1):g} {unit}"
    return f"{round(seconds, 2):g} s"


def counted(count: float, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,.10g} {noun}s"
