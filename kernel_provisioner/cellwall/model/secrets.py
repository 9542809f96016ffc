"""The profile's `secrets`: how they are written, and what stands for one in the guest."""

import hashlib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from cellwall.model.destinations import canonical
from cellwall.model.errors import ErrorCode, SandboxError

HEADER, AWS, POSTGRES = "header", "aws", "postgres"
_SOURCES = ("from_env", "from_file", "value")
_KEYS = {
    HEADER: _SOURCES,
    AWS: ("profile", "buckets", "read_only"),
    POSTGRES: (*_SOURCES, "user", "sslrootcert"),
}
_EXAMPLE = '{"API_KEY": {"from_env": "API_KEY", "hosts": ["api.example.com"]}}'
_LONGEST = 8192


@dataclass(frozen=True)
class Secret:
    name: str
    hosts: list[str]
    value: str = field(repr=False)  # Empty for `aws`, whose credentials the gate gets itself.
    kind: str = HEADER
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def usual_port(self) -> int:
        return 5432 if self.kind == POSTGRES else 443


def placeholder_for(name: str) -> str:
    """The same in every sandbox, so that a copy in a checkpoint's variables goes on working."""
    return f"cellwall-placeholder-{hashlib.sha256(name.encode()).hexdigest()[:24]}"


def aws_key_id(name: str) -> str:
    return f"CELLWALL{placeholder_for(name)[-12:].upper()}"


def aws_session(written: Mapping[str, Any]) -> Any:
    from botocore.session import Session

    return Session(profile=written.get("profile"))


def is_source(variable: str, secrets: Mapping[str, Mapping[str, Any]]) -> bool:
    """Whether one of them may be read from this variable of the host's."""
    return any(
        variable.startswith("AWS_") if each.get("kind") == AWS else variable == each.get("from_env")
        for each in secrets.values()
    )


def checked(value: object) -> dict[str, dict[str, Any]]:
    """Raises ValueError, whose text never holds a secret."""
    if not isinstance(value, Mapping) or not all(isinstance(each, Mapping) for each in value.values()):
        raise ValueError(f"give a mapping such as {_EXAMPLE}")
    found = {name: _one(name, each) for name, each in value.items()}
    if sum(each.get("kind") == AWS for each in found.values()) > 1:
        raise ValueError("only one can be of the kind aws, since clients read one set of variables")
    return found


def _listed(value: object) -> list[Any]:
    words = value.replace(",", " ").split() if isinstance(value, str) else value
    return list(words) if isinstance(words, list | tuple) else []


def _option(name: str, key: str, value: object) -> object:
    if key == "read_only":
        if (word := str(value).strip().lower()) not in ("true", "false"):
            raise ValueError(f"the read_only of {name} is neither true nor false")
        return word == "true"
    if key == "buckets":
        buckets = [str(each).strip().removeprefix("s3://").rstrip("/") for each in _listed(value)]
        if not buckets or not all(re.fullmatch(r"[\w.-]+", each) for each in buckets):
            raise ValueError(f"the buckets of {name} must be a list of names, with no folder or pattern")
        return buckets
    if not isinstance(value, str | os.PathLike):
        raise ValueError(f"the {key} of {name} is not text")
    if key in ("from_file", "sslrootcert") and not os.path.isabs(value := os.path.expanduser(value)):
        raise ValueError(f"the {key} of {name} must begin with / or ~")
    return os.fspath(value)


def _one(name: object, written: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
        raise ValueError(f"{name!r} cannot name a variable")
    if (kind := str(written.get("kind", HEADER)).strip().lower()) not in _KEYS:
        raise ValueError(f"the kind of {name} must be one of {', '.join(_KEYS)}")
    if unknown := sorted(written.keys() - {*_KEYS[kind], "hosts", "kind"}):
        keys = ", ".join(each for each in _KEYS[kind] if each != "value")
        raise ValueError(f"{name} has the key {unknown[0]!r}; the keys are hosts, kind, {keys}")
    if kind != AWS and sum(each in written for each in _SOURCES) != 1:
        raise ValueError(f"{name} needs just one of from_env and from_file, or in the SDK value")
    if kind == POSTGRES and not written.get("user"):
        raise ValueError(f"{name} needs `user`, the one whose password it is")
    options = {key: _option(name, key, written[key]) for key in _KEYS[kind] if key in written}
    if not (hosts := _listed(written.get("hosts"))):
        raise ValueError(f"{name} needs `hosts`, the list of those that may be sent it")
    return (
        options | {"hosts": [canonical(each) for each in hosts]} | ({} if kind == HEADER else {"kind": kind})
    )


def has_source(written: Mapping[str, Any]) -> bool:
    """False for one whose `value` has been taken out."""
    return written.get("kind") == AWS or any(each in written for each in _SOURCES)


def without_values(secrets: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    return {name: {key: each[key] for key in each if key != "value"} for name, each in secrets.items()}


def read(secrets: Mapping[str, Mapping[str, Any]]) -> list[Secret]:
    found = []
    for name, written in secrets.items():
        options = {key: written[key] for key in written.keys() - {*_SOURCES, "hosts", "kind"}}
        if (path := options.get("sslrootcert")) and not os.path.isfile(path):
            raise unusable(name, f"there is no file {path}")
        value = "" if (kind := written.get("kind", HEADER)) == AWS else _value_of(name, written)
        found.append(Secret(name, written["hosts"], value, kind, options))
    return found


def unusable(name: str, problem: str) -> SandboxError:
    return SandboxError(
        ErrorCode.INVALID_ARGUMENT, f"The secret {name} cannot be used: {problem.rstrip('.')}."
    )


def _value_of(name: str, written: Mapping[str, Any]) -> str:
    refusal = partial(unusable, name)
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
