"""Reads an image's manifests and its configuration, wherever its blobs come from."""

import hashlib
import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from cellwall.model.roots import DIGEST
from cellwall.roots.disk import Bounds
from cellwall.store.roots import Config

MOST_LAYERS = 256
LONGEST = 4 << 20  # Of a manifest or a configuration.
_DEEPEST = 4
ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}.get(os.uname().machine, os.uname().machine)


@dataclass(frozen=True)
class Blob:
    sha256: str
    size: int


@dataclass(frozen=True)
class Manifest:
    digest: str  # Of the one for this machine.
    config: Blob
    layers: list[Blob]


def digest_of(data: bytes) -> str:
    return DIGEST + hashlib.sha256(data).hexdigest()


def blob_of(descriptor: dict[str, Any]) -> Blob:
    digest, size = descriptor["digest"], descriptor["size"]
    if not re.fullmatch(rf"{DIGEST}[0-9a-f]{{64}}", digest) or type(size) is not int or size < 0:
        raise ValueError(f"it names a blob {digest[:80]!a} that has no SHA-256 or no size")
    return Blob(digest.removeprefix(DIGEST), size)


def verified(data: bytes, blob: Blob) -> bytes:
    if digest_of(data) != DIGEST + blob.sha256:
        raise ValueError(f"its blob {blob.sha256[:12]} does not match its digest")
    return data


def check_layers(sizes: list[int], bounds: Bounds) -> None:
    if len(sizes) > MOST_LAYERS:
        raise ValueError(f"it has more than {MOST_LAYERS} layers")
    bounds.check(sum(sizes))


def is_for_here(platform: dict[str, Any]) -> bool:
    found = platform.get("os") or "linux", platform.get("architecture") or ARCHITECTURE
    return found == ("linux", ARCHITECTURE)


def read_manifest(data: bytes, read: Callable[[Blob], bytes], bounds: Bounds) -> Manifest:
    """`data` is a manifest, or an index of one for each platform."""
    for _ in range(_DEEPEST):
        if "manifests" not in (document := json.loads(data)):
            if any(each.get("urls") for each in document["layers"]):
                raise ValueError("it has a layer that lies at another address")
            layers = list(map(blob_of, document["layers"]))
            check_layers([each.size for each in layers], bounds)
            return Manifest(digest_of(data), blob_of(document["config"]), layers)
        if not (fit := [each for each in document["manifests"] if is_for_here(each.get("platform", {}))]):
            break
        data = verified(read(blob := blob_of(fit[0])), blob)
    raise ValueError(f"it is not made for linux/{ARCHITECTURE}")


def _texts(value: object) -> list[str]:
    if not isinstance(value, list) or not all(isinstance(each, str) and "\0" not in each for each in value):
        raise ValueError("its configuration is malformed")
    return value


def read_config(data: bytes) -> Config:
    if not is_for_here(document := json.loads(data)):
        made_for = f"{document.get('os')}/{document.get('architecture')}"[:50]
        raise ValueError(f"it is made for {made_for!a}, and this machine is linux/{ARCHITECTURE}")
    told = document.get("config") or {}
    user, workdir = _texts([told.get("User") or "", told.get("WorkingDir") or ""])
    pairs = (each.partition("=") for each in _texts(told.get("Env") or []))
    env = {name: value for name, equals, value in pairs if name and equals}
    return Config(env, user, workdir, _texts(told.get("Shell") or []), _texts(told.get("Entrypoint") or []))
