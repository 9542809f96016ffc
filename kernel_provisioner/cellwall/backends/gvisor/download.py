"""Getting runsc, for `cellwall setup`: the routes, and the order in which they are tried."""

from collections.abc import Callable
from typing import Literal

from cellwall.backends.gvisor.debian_package import fetch_debian_package
from cellwall.backends.gvisor.runtime import (
    Runtime,
    choose,
    chosen_runtime,
    copy_from_path,
    is_part_of,
    is_whole,
    keep_copy,
)
from cellwall.backends.gvisor.upstream_release import fetch_release
from cellwall.model.errors import ErrorCode, ProgramUnavailable, SandboxError
from cellwall.model.progress import Progress
from cellwall.store.disk import locked, partial_folder, remove_abandoned_partials, runtimes_locked
from cellwall.store.home import Home

Source = Literal["auto", "path", "debian", "release"]
# Raises ProgramUnavailable unless a sandbox works under this runsc.
Trial = Callable[[Runtime], None]


def install_runtime(
    home: Home,
    progress: Progress,
    trial: Trial,
    *,
    source: Source = "auto",
    on_passed_over: Callable[[str], None] = lambda why: None,
) -> Runtime:
    """Get a runsc that passes the trial, and choose it for new sandboxes.

    Earlier copies stay, for their checkpoints. `on_passed_over` hears why each before it failed.
    """
    failures: list[str] = []
    rejected: dict[str, str] = {}
    # Clean-up takes the two locks in this order, and a trial needs the first.
    with locked(home.common.locks / "store", shared=True), runtimes_locked(home):
        remove_abandoned_partials(home)
        for name, route in _ROUTES[source].items():
            try:
                if (runtime := route(home, progress)) is None or runtime.digest in rejected:
                    continue
            except (ProgramUnavailable, OSError) as error:
                failures.append(f"  {name}: {error}")
                continue
            try:
                trial(runtime)
            except ProgramUnavailable as error:
                why = f"runsc {runtime.version}, from {runtime.source}, does not work here. {error}"
                rejected[runtime.digest] = why
                failures.append(f"  {name}: {why}")
                continue
            for why in rejected.values():
                on_passed_over(why)
            return choose(home, runtime)
        earlier = chosen_runtime(home)
    raise SandboxError(
        ErrorCode.BACKEND_UNAVAILABLE,
        "Cellwall could not get a working runsc, "
        + (f"so runsc {earlier.version} stays in use.\n" if earlier else "and changed nothing.\n")
        + "\n".join(failures)
        + "\nInstall gVisor as https://gvisor.dev/docs/user_guide/install/ describes, or set "
        "CELLWALL_RUNSC_URL to a mirror of its releases, and run `cellwall setup` again.",
    )


def _from_path(home: Home, progress: Progress) -> Runtime:
    progress("Looking for runsc", 0, 0)
    return copy_from_path(home)


def _installed(home: Home, progress: Progress) -> Runtime | None:
    chosen = chosen_runtime(home)
    return chosen if chosen and is_whole(chosen) else None


def _upgrade_from_path(home: Home, progress: Progress) -> Runtime | None:
    """None if it is no upgrade. Otherwise a plain `setup` would undo one that the user asked for."""
    on_path = _from_path(home, progress)
    if (installed := _installed(home, progress)) is None or installed.digest == on_path.digest:
        return on_path
    is_older = installed.released and on_path.released and installed.released > on_path.released
    return None if is_older or is_part_of(on_path, installed) else on_path


def _from_debian(home: Home, progress: Progress) -> Runtime:
    with partial_folder(home) as scratch:
        return keep_copy(home, fetch_debian_package(scratch, progress), source="Debian's package")


def _from_release(home: Home, progress: Progress) -> Runtime:
    with partial_folder(home) as scratch:
        return keep_copy(home, fetch_release(scratch, progress), source="gVisor's release")


_ROUTES: dict[Source, dict[str, Callable[[Home, Progress], Runtime | None]]] = {
    "auto": {
        "This machine": _upgrade_from_path,
        "Cellwall's copy": _installed,
        "Debian's package": _from_debian,
        "gVisor's release": _from_release,
    },
    "path": {"This machine": _from_path},
    "debian": {"Debian's package": _from_debian},
    "release": {"gVisor's release": _from_release},
}
