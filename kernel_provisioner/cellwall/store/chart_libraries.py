"""The scripts that draw charts. They come from sealed environments, and never from a guest."""

import base64
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from cellwall.store.home import Home

# By library, the package that holds it.
PACKAGES = {"plotly": "plotly", "vega": "vl-convert-python"}
_SUFFIX = ".js.gz"


def library_path(home: Home, name: str, packages: Mapping[str, str]) -> Path | None:
    """Where it belongs for an environment with these packages, if that has it."""
    version = re.sub(r"[^\w.]", "_", packages.get(PACKAGES[name], ""))
    return home.libraries / f"{name}-{version}{_SUFFIX}" if version else None


def packed_library(home: Home, name: str, packages: Mapping[str, str]) -> tuple[str, str] | None:
    """Its id, and its compressed script in base64."""
    if path := library_path(home, name, packages):
        with suppress(OSError):
            return path.name.removesuffix(_SUFFIX), base64.b64encode(path.read_bytes()).decode()
    return None


def nearest_library(home: Home, library_id: str) -> Path | None:
    """A notebook from another machine may name a version that this one never had."""
    name = library_id.partition("-")[0]
    stored = home.libraries.glob(f"{name}-*{_SUFFIX}") if name in PACKAGES else ()
    return max(
        stored, key=lambda path: (path.name == library_id + _SUFFIX, path.stat().st_mtime), default=None
    )
