"""The storage quota, which counts checkpoints and artifacts."""

import os
from contextlib import suppress

from cellwall.errors import ErrorCode, SandboxError
from cellwall.store.artifacts import Artifacts
from cellwall.store.checkpoints import Checkpoints
from cellwall.store.home import Home
from cellwall.units import LEAST_LIKELY_QUOTA, format_size


def storage_used(home: Home) -> int:
    used = sum(each.size for each in Checkpoints(home).scan()[0])
    for entry in os.scandir(Artifacts(home).objects):
        with suppress(FileNotFoundError):
            used += entry.stat().st_size
    return used


def over_quota(quota: int, needed: int, used: int) -> SandboxError:
    advice = "`cellwall checkpoints delete` and `cellwall gc` make room"
    if quota < LEAST_LIKELY_QUOTA:
        advice = 'A quota with no unit counts bytes; in cellwall_config.json, write one such as "50 GiB"'
    return SandboxError(
        ErrorCode.QUOTA_EXCEEDED,
        f"it needs {format_size(needed)}, and {format_size(used)} of the storage_quota of "
        f"{format_size(quota)} is in use. {advice}",
    )
