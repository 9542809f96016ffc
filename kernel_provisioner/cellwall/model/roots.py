"""How the settings `image` and `dockerfile` are written."""

import os
import re
from collections.abc import Mapping
from typing import Any

from cellwall.model.destinations import listed as listed_destinations
from cellwall.model.errors import ErrorCode, SandboxError

LAYOUT, ARCHIVE, DIGEST = "oci:", "docker-archive:", "sha256:"
_HUB = "docker.io"
_PART = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_REFERENCE = re.compile(
    rf"(?P<path>{_PART}(?:/{_PART})*)(?::(?P<tag>\w[\w.-]{{0,127}}))?(?:@(?P<digest>sha256:[0-9a-f]{{64}}))?",
    re.ASCII,
)
_REGISTRY = re.compile(r"([A-Za-z0-9][A-Za-z0-9.-]*|\[[0-9a-fA-F:]+\])(:[0-9]{1,5})?")
_BUILD_KEYS = ("path", "context", "args", "target", "network", "credentials")


def unusable(message: str) -> SandboxError:
    return SandboxError(ErrorCode.IMAGE_UNAVAILABLE, message)


def in_registry(typed: str) -> str:
    """With its registry and its tag, as Docker fills them in. Raises ValueError."""
    registry, slash, rest = (text := typed.removeprefix("docker://")).partition("/")
    if not (slash and ("." in registry or ":" in registry or registry == "localhost")):
        registry, rest = _HUB, text
    if len(text) > 400 or not (_REGISTRY.fullmatch(registry) and (found := _REFERENCE.fullmatch(rest))):
        raise ValueError(
            f"{typed[:200]!r} is not an image such as 'debian:12', 'oci:FOLDER' or 'docker-archive:FILE'"
        )
    registry = _HUB if registry.lower() == f"index.{_HUB}" else registry.lower()
    path = f"library/{found['path']}" if registry == _HUB and "/" not in found["path"] else found["path"]
    return f"{registry}/{path}" + (
        f"@{found['digest']}" if found["digest"] else f":{found['tag'] or 'latest'}"
    )


def _whole(path: str | os.PathLike[str]) -> str:
    return os.path.abspath(os.path.expanduser(path))


def reference(value: object) -> str:
    """One spelling for each image. Raises ValueError."""
    if isinstance(value, os.PathLike):
        value = (LAYOUT if os.path.isdir(value) else ARCHIVE) + os.fspath(value)
    if not isinstance(value, str) or "\0" in value:
        raise ValueError("give a text such as 'debian:12'")
    for transport in (LAYOUT, ARCHIVE):
        if (typed := value.strip()).startswith(transport) and (rest := typed.removeprefix(transport)):
            path, tag = split_file(rest)
            return transport + _whole(path) + (f":{tag}" if tag else "")
    return typed if re.fullmatch(rf"{DIGEST}[0-9a-f]{{12,64}}", typed) else in_registry(typed)


def split_file(text: str) -> tuple[str, str]:
    """A path, and the tag after it. Either may hold colons, so the longest path that exists is taken."""
    ends = [len(text), *(each.start() for each in reversed(list(re.finditer(":", text))))]
    end = next((each for each in ends if os.path.exists(_whole(text[:each]))), ends[-1])
    return text[:end], text[end + 1 :]


def build_order(value: object) -> dict[str, Any]:
    """From a Dockerfile's path, its folder, or a mapping that also has other `_BUILD_KEYS`."""
    given: Mapping[str, Any] = value if isinstance(value, Mapping) else {"path": value}
    if unknown := sorted(map(str, given.keys() - {*_BUILD_KEYS})):
        raise ValueError(f"{unknown[0]!r} is none of {', '.join(_BUILD_KEYS)}")
    places = [given.get("path"), given.get("context") or "."]
    if not all(isinstance(each, str | os.PathLike) and each and "\0" not in str(each) for each in places):
        raise ValueError("give the path of a Dockerfile, or of its folder")
    path = _whole(given["path"])
    path = os.path.join(path, "Dockerfile") if os.path.isdir(path) else path
    if not isinstance(args := given.get("args") or {}, Mapping):
        raise ValueError("args maps names to values")
    if not isinstance(given.get("credentials", False), bool):
        raise ValueError("credentials is true or false")
    return {
        "path": path,
        "context": _whole(given.get("context") or os.path.dirname(path)),
        "args": {str(name): str(each) for name, each in args.items()},
        "target": str(given.get("target") or ""),
        "network": listed_destinations(given.get("network")),
        "credentials": given.get("credentials", False),
    }
