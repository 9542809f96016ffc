"""What this user may use of the machine, which a Jupyter kernel's limits default to."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from cellwall.model.hierarchy import own_cgroups

_LEAST_MEMORY, _STEP = 256 << 20, 256 << 20


def _settings(*names: str) -> Iterator[list[int]]:
    """Of each cgroup above this process that sets all these files. An unlimited one sets none."""
    for own in set(own_cgroups().values()):
        for folder in (own, *own.parents):
            with suppress(OSError, ValueError):
                numbers = [int(word) for name in names for word in Path(folder, name).read_text().split()]
                if min(numbers) > 0:
                    yield numbers


def usable_memory() -> int:
    limits = (each[0] for name in ("memory.max", "memory.limit_in_bytes") for each in _settings(name))
    return min([os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *limits])


def usable_cores() -> float:
    quotas = [*_settings("cpu.max"), *_settings("cpu.cfs_quota_us", "cpu.cfs_period_us")]
    return min([len(os.sched_getaffinity(0)), *(quota / period for quota, period in quotas)])


def kernel_defaults(values: Mapping[str, Any]) -> dict[str, Any]:
    """A virtual machine's size is fixed when it boots, and a cluster's nodes are not this machine."""
    if str(values.get("backend", "gvisor")).strip().lower() != "gvisor":
        return {}
    memory = usable_memory() * 3 // 4 // _STEP * _STEP
    return {"memory": max(memory, _LEAST_MEMORY), "cpus": min(max(usable_cores(), 0.1), 1024)}
