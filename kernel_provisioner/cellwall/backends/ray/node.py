"""What a node is, and whether it can run a sandbox or restore a snapshot."""

import os
import platform
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path
from typing import Any

from cellwall.backends.gvisor import diagnosis
from cellwall.backends.ray import wire
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.store.disk import read_record, write_record
from cellwall.store.home import Home
from cellwall.store.node_cache import node_cache
from cellwall.store.templates import processor

_FORMAT = 1
_RECORD = "processor.json"  # In a snapshot's folder.
# Linux lists these beside the instructions. They differ between like machines, and no program relies on them.
_NO_INSTRUCTIONS = (
    *("aperfmperf", "arat", "arch_", "constant_tsc", "cpuid", "extd_apicid", "flush_l1d", "ht", "hypervisor"),
    *("ibpb", "ibrs", "invpcid_single", "md_clear", "nonstop_tsc", "nopl", "pti", "rep_good", "ssbd"),
    *("stibp", "tsc_", "xtopology"),
)


def release() -> str:
    version = metadata.version("cellwall")
    return f"Cellwall {version} (cluster protocol {wire.VERSION}) on {platform.machine()}"


def features() -> list[str]:
    return sorted(
        each for each in processor().partition(":")[2].split() if not each.startswith(_NO_INSTRUCTIONS)
    )


def _problem() -> str | None:
    try:
        runtimes = node_cache(Home.current()).runtimes
    except SandboxError as error:
        return error.message
    if os.statvfs(runtimes).f_flag & os.ST_NOEXEC:
        return f"runsc cannot run from {runtimes}. Set CELLWALL_HOME to a folder that is not mounted noexec."
    return diagnosis.namespace_problem()


def describe() -> dict[str, Any]:
    """Runs on a node. Every release keeps this name and the key `release`, to be told from the others."""
    return {"release": release(), "features": features(), "problem": _problem()}


def record_features(snapshot: Path, present: Iterable[str]) -> None:
    """All of the node's: a library may have chosen its instructions there, whatever the template had."""
    write_record(snapshot / _RECORD, _FORMAT, {"features": sorted(present)}, durable=False)


def needed_features(snapshot: Path) -> frozenset[str]:
    try:
        return frozenset(read_record(snapshot / _RECORD, _FORMAT)["features"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        message = f"The snapshot does not say which processor it needs: {error}."
        raise SandboxError(ErrorCode.CHECKPOINT_INCOMPATIBLE, message) from None
