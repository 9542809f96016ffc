"""Gives the backend that a profile names."""

from typing import TYPE_CHECKING

from cellwall.backends.protocol import Backend
from cellwall.model.settings import Settings
from cellwall.store.home import Home

if TYPE_CHECKING:
    from cellwall.workspace.inbound.file_system import Source


def backend_for(
    settings: Settings, home: Home, source: "Source | None" = None, *, may_fork: bool = False
) -> Backend:
    """Each is imported when it is asked for, so that none slows the start of another."""
    profile = settings.profile
    if profile.backend == "microvm":
        from cellwall.backends.microvm.backend import MicrovmBackend

        return MicrovmBackend(home, profile.accel, settings.limits.memory, source)
    if profile.backend == "ray":
        from cellwall.backends.ray.backend import RayBackend

        return RayBackend(settings, home)
    from cellwall.backends.gvisor.backend import GvisorBackend

    return GvisorBackend(home, source, may_fork=may_fork)
