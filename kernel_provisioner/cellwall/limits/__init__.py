"""Limits that the host puts on a sandbox's processes: cgroups where it can have them, else a watchdog."""

from cellwall.limits.cgroup import Allowance
from cellwall.limits.confinement import Confinement, confine

__all__ = ["Allowance", "Confinement", "confine"]
