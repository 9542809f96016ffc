"""The profile's `secrets`: how they are written, and what stands for one in the guest."""

import hashlib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cellwall.model.destinations import canonical
from cellwall.model.errors import ErrorCode, SandboxError

_SOURCES = ("from_env", "from_file", "value")
_EXAMPLE = '{"API_KEY": {"from_env": "API_KEY", "hosts": ["api.example.com"]}}'
_LONGEST = 8192


@dataclass(frozen=True)
class Secret:
    name: str
    hosts: list[str]
    value: str = field(repr=False)


def placeholder_for(name: str) -> str:
    """The same in every sandbox, so that a copy in a checkpoint's variables goes on working."""
    return f"cellwall-placeholder-{hashlib.sha256(name.encode()).hexdigest()[:24]}"


def checked(value: object) -> dict[str, dict[str, Any]]:
    """Raises ValueError, whose text never holds a secret."""
    if not isinstance(value, Mapping) or not all(isinstance(each, Mapping) for each in value.values()):
        raise ValueError(f"give a mapping such as {_EXAMPLE}")
    return {name: _one(name, each) for name, each in value.items()}


def _one(name: object, written: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError(f"{name!r} cannot name a variable")
    if unknown := sorted(written.keys() - {*_SOURCES, "hosts"}):
        raise ValueError(f"{name} has the key {unknown[0]!r}; the keys are hosts, from_env and from_file")
    if len(sources := [each for each in _SOURCES if each in written]) != 1:
        raise ValueError(f"{name} needs just one of from_env and from_file, or in the SDK value")
    if not isinstance(text := written[source := sources[0]], str | os.PathLike):
        raise ValueError(f"the {source} of {name} is not text")
    if source == "from_file" and not os.path.isabs(text := os.path.expanduser(text)):
        raise ValueError(f"the from_file of {name} must begin with / or ~")
    hosts = written.get("hosts")
    if not (hosts := hosts.replace(",", " ").split() if isinstance(hosts, str) else hosts) or not isinstance(
        hosts, list | tuple
    ):
        raise ValueError(f"{name} needs `hosts`, the list of those that may be sent it")
    return {source: os.fspath(text), "hosts": [canonical(each) for each in hosts]}


def without_values(secrets: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    return {name: {key: each[key] for key in each if key != "value"} for name, each in secrets.items()}


def read(secrets: Mapping[str, Mapping[str, Any]]) -> list[Secret]:
    return [Secret(name, each["hosts"], _value_of(name, each)) for name, each in secrets.items()]


def _value_of(name: str, written: Mapping[str, Any]) -> str:
    def refusal(problem: str) -> SandboxError:
        return SandboxError(ErrorCode.INVALID_ARGUMENT, f"The secret {name} cannot be used: {problem}.")

    if "from_env" in written and written["from_env"] not in os.environ:
        raise refusal(f"the host has no variable {written['from_env']}")
    try:
        text = Path(written["from_file"]).read_text("utf-8-sig") if "from_file" in written else None
    except (OSError, UnicodeError) as error:
        raise refusal(f"{written['from_file']}: {getattr(error, 'strerror', 'it is not UTF-8')}") from None
    value: str = (
        written.get("value", os.environ.get(written.get("from_env", ""))) if text is None else text
    ).strip()
    if not value or not value.isprintable() or len(value) > _LONGEST:
        raise refusal(f"it must be one line of text, of at most {_LONGEST:,} characters")
    return value
