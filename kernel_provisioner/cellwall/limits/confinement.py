"""One sandbox's limits: the best that this machine offers, and a sentence for each that is weaker."""

import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from cellwall.limits.cgroup import CONTROLLERS, Allowance, Cgroup
from cellwall.limits.delegation import NotDelegated, own_subtree
from cellwall.limits.watchdog import MemoryProbe
from cellwall.model.hierarchy import UNIFIED, own_cgroups
from cellwall.store.cgroups import PREFIX, make_cgroup, remove_cgroups

_WITHOUT = {
    "memory": "Memory is checked by a watchdog, so a fast allocation can pass the limit for a moment",
    "cpu": "CPU use is bounded by pinning to whole cores rather than by a quota",
    "pids": "Processes are limited only inside the sandbox, with no second bound on the host",
}
_SWAP_UNCOUNTED = (
    "Swapped-out memory does not count against the limit, because the kernel does not account for swap; "
    "to mend that, boot with swapaccount=1 or turn swap off."
)
_WATCHDOG_BLIND = (
    "The watchdog may not look into the sandbox's process, so it counts only mapped memory and misses files "
    "in /tmp and /workspace; to mend that, give Cellwall a memory cgroup."
)


class Confinement:
    """The limits of one sandbox instance. Its first process writes "0" to each of `join_files`."""

    def __init__(
        self, allowance: Allowance, cgroups: dict[str, Cgroup], mechanism: str, weaker: list[str]
    ) -> None:
        self._allowance = allowance
        self._memory = cgroups.get("memory")
        self._folders = list(dict.fromkeys(cgroup.folder for cgroup in cgroups.values()))
        self._probe = MemoryProbe()
        self._ran_out = False
        self._weaker = weaker
        self.join_files = [folder / "cgroup.procs" for folder in self._folders]
        self.enforces_memory = "memory" in cgroups
        self.enforces_cpu = "cpu" in cgroups
        self.mechanism = mechanism

    @property
    def weaker(self) -> list[str]:
        """A sentence for each limit that is weaker on this machine, with how to mend it."""
        return [*self._weaker, _WATCHDOG_BLIND] if self._probe.blind else list(self._weaker)

    def memory_used(self, pid: int) -> int:
        """Bytes that count against the limit. `pid` is the root of the sandbox's process tree."""
        if self._memory is None:
            return self._probe.measure(pid)
        try:
            return self._memory.memory_used()
        except OSError:
            return 0

    def set_memory(self, memory: int) -> None:
        """Raises OSError."""
        allowance = replace(self._allowance, memory=memory)
        if self._memory is not None:
            # In v1 the limit on memory may never be above that on memory and swap together.
            if memory > self._allowance.memory:
                self._memory.forbid_swap(allowance)
            self._memory.limit("memory", allowance)
            self._memory.forbid_swap(allowance)
        self._allowance = allowance

    def over_limit(self, pid: int) -> bool:
        """Whether the caller must kill the sandbox. Poll this when `enforces_memory` is false."""
        if self._memory is None and self._probe.measure(pid) > self._allowance.memory:
            self._ran_out = True
        return self.ran_out_of_memory()

    def ran_out_of_memory(self) -> bool:
        """Whether the kernel has killed for lack of memory, or `over_limit` has asked for a kill."""
        if self._memory is not None and not self._ran_out:
            with suppress(OSError):
                self._ran_out = self._memory.oom_kills() > 0
        return self._ran_out

    def release(self) -> None:
        """End whatever still runs in the cgroups, and remove them. May be called again."""
        self.ran_out_of_memory()
        if remove_cgroups(self._folders):
            self._folders = []


def confine(name: str, allowance: Allowance, ledger: Path) -> Confinement:
    """Prepare the limits for one sandbox. Where a cgroup cannot be had, the result says so instead.

    With cgroup v2, the first call can move the calling process into a systemd scope of its own.
    """
    own = own_cgroups()
    # Were a name ever used twice, one supervisor's ledger would lead to another's sandbox.
    folder_name = f"{PREFIX}{name[:100]}-{os.urandom(4).hex()}"
    cgroups: dict[str, Cgroup] = {}
    made: set[Path] = set()
    weaker = []
    mechanism = "watchdog"
    for controller in CONTROLLERS:
        try:
            parent, kind = _parent_for(controller, own, ledger)
            cgroup = Cgroup(parent.folder / folder_name, parent.version)
            # In v2, and for controllers that v1 mounts together, one folder serves several.
            if cgroup.folder not in made:
                make_cgroup(cgroup.folder, ledger)
                made.add(cgroup.folder)
            cgroup.limit(controller, allowance)
            if controller == "memory":
                if not cgroup.forbid_swap(allowance) and _has_swap():
                    weaker.append(_SWAP_UNCOUNTED)
                mechanism = kind
            cgroups[controller] = cgroup
        except (NotDelegated, OSError) as error:
            why = error if isinstance(error, NotDelegated) else NotDelegated.by(error)
            weaker.append(f"{_WITHOUT[controller]}, because {why.cause}; to mend that, {why.remedy}.")
    remove_cgroups(made - {cgroup.folder for cgroup in cgroups.values()})
    return Confinement(allowance, cgroups, mechanism, weaker)


def _parent_for(controller: str, own: dict[str, Path], ledger: Path) -> tuple[Cgroup, str]:
    """The cgroup under which a controller can be used, and the mechanism's name."""
    if os.environ.get("CELLWALL_CGROUPS") == "off":
        raise NotDelegated("CELLWALL_CGROUPS is off", "unset it")
    if controller in own:
        if not os.access(own[controller], os.W_OK):
            raise NotDelegated(
                f"this user may not make cgroups in {own[controller]}",
                "boot with cgroup v2 (systemd.unified_cgroup_hierarchy=1), or have that cgroup delegated",
            )
        return Cgroup(own[controller], 1), "cgroup v1"
    # Beside v1's memory controller, the unified tree is systemd's bookkeeping and not worth moving for.
    if UNIFIED not in own or "memory" in own:
        raise NotDelegated(f"no {controller} cgroup is mounted", "mount cgroup v2 at /sys/fs/cgroup")
    subtree = own_subtree(own[UNIFIED], ledger)
    if controller not in subtree.controllers():
        raise NotDelegated(
            f"the {controller} controller is not delegated to {subtree.folder}",
            "set `Delegate=cpu memory pids` with `systemctl edit user@.service` and log in again"
            if subtree.from_systemd and os.geteuid() != 0
            else "enable it in the kernel and in the cgroups above",
        )
    return Cgroup(subtree.folder, 2), "cgroup v2 (systemd)" if subtree.from_systemd else "cgroup v2"


def _has_swap() -> bool:
    try:
        return len(Path("/proc/swaps").read_text().splitlines()) > 1
    except OSError:
        return False
