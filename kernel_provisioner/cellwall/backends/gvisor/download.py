"""Getting runsc, for `cellwall setup`: the routes, and the order in which they are tried."""

from collections.abc import Callable
from typing import Literal

from cellwall.backends.gvisor.debian_package import fetch_debian_package
from cellwall.backends.gvisor.runtime import (
    Runtime,
    choose,
    chosen_runtime,
    copy_from_path,
    is_whole,
    keep_copy,
    runtimes_locked,
)
from cellwall.backends.gvisor.upstream_release import fetch_release
from cellwall.errors import ErrorCode, ProgramUnavailable, SandboxError
from cellwall.progress import Progress
from cellwall.store.disk import partial_folder, remove_abandoned_partials
from cellwall.store.home import Home

Source = Literal["auto", "path", "debian", "release"]


def install_runtime(home: Home, progress: Progress, *, source: Source = "auto") -> Runtime:
    """Get a usable runsc and choose it for new sandboxes. Earlier copies stay, for their checkpoints."""
    failures = []
    with runtimes_locked(home):
        remove_abandoned_partials(home)
        for name, route in _ROUTES[source].items():
            try:
                return choose(home, route(home, progress))
            except (ProgramUnavailable, OSError) as error:
                failures.append(f"  {name}: {error}")
    raise SandboxError(
        ErrorCode.BACKEND_UNAVAILABLE,
        "Cellwall could not get gVisor's runsc, and changed nothing.\n"
        + "\n".join(failures)
        + "\nInstall it as https://gvisor.dev/docs/user_guide/install/ describes, or set "
        "CELLWALL_RUNSC_URL to a mirror of its releases, and run `cellwall setup` again.",
    )


def _from_path(home: Home, progress: Progress) -> Runtime:
    progress("Looking for runsc", 0, 0)
    return copy_from_path(home)


def _from_this_machine(home: Home, progress: Progress) -> Runtime:
    chosen = chosen_runtime(home)
    installed = chosen if chosen and is_whole(chosen) else None
    try:
        on_path = _from_path(home, progress)
    except (ProgramUnavailable, OSError):
        if installed is None:
            raise
        return installed
    # Otherwise the next plain `setup` would undo an upgrade that the user asked for.
    if installed and installed.released and on_path.released and installed.released > on_path.released:
        return installed
    return on_path


def _from_debian(home: Home, progress: Progress) -> Runtime:
    with partial_folder(home) as scratch:
        return keep_copy(home, fetch_debian_package(scratch, progress), source="Debian's package")


def _from_release(home: Home, progress: Progress) -> Runtime:
    with partial_folder(home) as scratch:
        return keep_copy(home, fetch_release(scratch, progress), source="gVisor's release")


_ROUTES: dict[Source, dict[str, Callable[[Home, Progress], Runtime]]] = {
    "auto": {
        "This machine": _from_this_machine,
        "Debian's package": _from_debian,
        "gVisor's release": _from_release,
    },
    "path": {"This machine": _from_path},
    "debian": {"Debian's package": _from_debian},
    "release": {"gVisor's release": _from_release},
}
