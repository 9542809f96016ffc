"""The limits that a grant can raise, and the subject that names one: `memory=8 GiB`."""

from collections.abc import Callable
from typing import NamedTuple

from cellwall.model.units import format_duration, format_size, parse_duration, parse_size


class Limit(NamedTuple):
    parse: Callable[[str], float]
    show: Callable[..., str]
    most: float


def _count(text: str) -> int:
    if not (digits := text.strip().replace("_", "")).isdecimal():
        raise ValueError(f"{text.strip()!r} is not a whole number")
    return int(digits)


RAISABLE = {
    "memory": Limit(parse_size, format_size, 1 << 50),
    "disk": Limit(parse_size, format_size, 1 << 50),
    "artifact_limit": Limit(parse_size, format_size, 1 << 50),
    "network_limit": Limit(parse_size, format_size, 1 << 50),
    "output_limit": Limit(parse_size, format_size, 1 << 30),
    "cell_timeout": Limit(parse_duration, format_duration, 10**8),
    "files": Limit(_count, str, 10**9),
    "processes": Limit(_count, str, 32768),
    "open_files": Limit(_count, str, 1 << 20),
}


def subject_of(key: str, value: float) -> str:
    """Rounded for reading where that is exact."""
    limit = RAISABLE[key]
    texts = [limit.show(value), *([f"{value // 2**20:.0f} MiB"] if limit.parse is parse_size else [])]
    return f"{key}={next((each for each in texts if limit.parse(each) == value), value)}"


def parse_subject(subject: str) -> tuple[str, float]:
    """Raises ValueError."""
    key, _, text = subject.partition("=")
    if (key := key.strip().lower().replace("-", "_")) not in RAISABLE or not text.strip():
        raise ValueError(f"give one of {', '.join(RAISABLE)} with its value, as in memory=8GiB")
    limit = RAISABLE[key]
    if (value := limit.parse(text)) > limit.most:
        raise ValueError(f"{key} can be {limit.show(limit.most)} at most")
    return key, value
