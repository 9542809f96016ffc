"""The control files that express an allowance, in both versions of cgroups."""

import errno
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

CONTROLLERS = ("memory", "cpu", "pids")

_PERIOD_MICROSECONDS = 100_000
_LEAST_QUOTA_MICROSECONDS = 1_000
# pids.max refuses more than the kernel could ever number.
_MOST_TASKS = 1 << 22


@dataclass(frozen=True)
class Allowance:
    """What all of a sandbox's host processes may use together, the runtime's own overhead included."""

    memory: int
    cpus: float
    host_tasks: int


def write_control(path: Path, value: object) -> None:
    """Write a control file in one call. A missing one raises FileNotFoundError rather than being made."""
    fd = os.open(path, os.O_WRONLY)
    try:
        os.write(fd, str(value).encode())
    finally:
        os.close(fd)


@dataclass(frozen=True)
class Cgroup:
    folder: Path
    version: Literal[1, 2]

    def limit(self, controller: str, allowance: Allowance) -> None:
        quota = max(round(allowance.cpus * _PERIOD_MICROSECONDS), _LEAST_QUOTA_MICROSECONDS)
        match controller, self.version:
            case "memory", 1:
                self._set("memory.limit_in_bytes", allowance.memory)
                # This is inherited, and with the killer off a full sandbox would hang instead of ending.
                if self._counters("memory.oom_control")["oom_kill_disable"]:
                    self._set("memory.oom_control", 0)
            case "memory", 2:
                self._set("memory.max", allowance.memory)
                self._set_if_present("memory.oom.group", 1)
            case "cpu", 1:
                self._set("cpu.cfs_period_us", _PERIOD_MICROSECONDS)
                try:
                    self._set("cpu.cfs_quota_us", quota)
                except OSError as error:
                    # v1 refuses a quota above that of a cgroup higher up, which then is the tighter bound.
                    if error.errno != errno.EINVAL:
                        raise
            case "cpu", 2:
                self._set("cpu.max", f"{quota} {_PERIOD_MICROSECONDS}")
            case "pids", _:
                self._set("pids.max", min(allowance.host_tasks, _MOST_TASKS))

    def forbid_swap(self, allowance: Allowance) -> bool:
        """Keep swap from adding to the memory limit. False if this kernel does not account for swap."""
        if self.version == 2:
            return self._set_if_present("memory.swap.max", 0)
        accounted = self._set_if_present("memory.memsw.limit_in_bytes", allowance.memory)
        # In v1 this makes a cgroup at its limit kill rather than swap, even without the accounting.
        return self._set_if_present("memory.swappiness", 0) or accounted

    def memory_used(self) -> int:
        """What is charged to the cgroup, less what the kernel would drop before it killed."""
        stat = self._counters("memory.stat")
        if self.version == 1:
            charged = self._number("memory.usage_in_bytes") + stat.get("swap", 0)
            cache = stat["cache"]
        else:
            charged = self._number("memory.current") - stat.get("slab_reclaimable", 0)
            cache = stat["file"]
        # The kernel files shared memory under the cache, and nearly all of a gVisor guest is shared memory.
        return max(charged - cache + stat["shmem"], 0)

    def oom_kills(self) -> int:
        events = self._counters("memory.oom_control" if self.version == 1 else "memory.events")
        return events.get("oom_kill", 0)

    def _set(self, name: str, value: object) -> None:
        write_control(self.folder / name, value)

    def _set_if_present(self, name: str, value: object) -> bool:
        try:
            self._set(name, value)
        except FileNotFoundError:
            return False
        return True

    def _number(self, name: str) -> int:
        return int((self.folder / name).read_text())

    def _counters(self, name: str) -> dict[str, int]:
        lines = (self.folder / name).read_text().splitlines()
        return {key: int(value) for key, value in map(str.split, lines)}
