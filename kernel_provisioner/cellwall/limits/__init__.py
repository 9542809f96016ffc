"""Limits that the host puts on a sandbox's processes: cgroups where it can have them, else a watchdog."""

from cellwall.limits.cgroup import Allowance
from cellwall.limits.confinement import Confinement, confine
from cellwall.limits.ledger import release_ledger

__all__ = ["Allowance", "Confinement", "confine", "release_ledger"]
