"""Getting runsc, for `cellwall setup`: where it may come from, and which is tried first."""

from collections.abc import Callable, Iterator
from datetime import date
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
from cellwall.backends.gvisor.upstream_release import fetch_release, find_release
from cellwall.model.errors import ErrorCode, ProgramUnavailable, SandboxError
from cellwall.model.progress import Progress
from cellwall.store.disk import locked, partial_folder, remove_abandoned_partials, runtimes_locked
from cellwall.store.home import Home

Source = Literal["auto", "path", "debian", "release"]
# Raises ProgramUnavailable unless a sandbox works under this runsc.
Trial = Callable[[Runtime], None]
_DEBIANS = "0.0~"  # How the versions of Debian's builds begin.


def install_runtime(
    home: Home,
    progress: Progress,
    trial: Trial,
    *,
    source: Source = "auto",
    renew: bool = False,
    on_passed_over: Callable[[str], None] = lambda why: None,
) -> Runtime:
    """Get a runsc that passes the trial, and choose it for new sandboxes.

    Earlier copies stay, for their checkpoints. `on_passed_over` hears why a newer one was not taken.
    With `renew`, Debian's package is fetched even if a copy of it is at hand.
    """
    failures: list[str] = []
    passed_over: list[str] = []
    rejected: set[str] = set()
    # Clean-up takes the two locks in this order, and a trial needs the first.
    with locked(home.common.locks / "store", shared=True), runtimes_locked(home):
        remove_abandoned_partials(home)
        for runtime in _Candidates(home, progress, failures, passed_over).of(source, renew):
            if runtime.digest in rejected:
                continue
            try:
                trial(runtime)
            except ProgramUnavailable as error:
                why = f"runsc {runtime.version}, from {runtime.source}, does not work here. {error}"
                rejected.add(runtime.digest)
                passed_over.append(why)
                failures.append(f"  {why}")
                continue
            for why in passed_over:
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


class _Candidates:
    def __init__(self, home: Home, progress: Progress, failures: list[str], passed_over: list[str]) -> None:
        self._home = home
        self._progress = progress
        self._failures = failures
        self._passed_over = passed_over
        chosen = chosen_runtime(home)
        self._installed = chosen if chosen and is_whole(chosen) else None

    def of(self, source: Source, renew: bool) -> Iterator[Runtime]:
        """The best first. Debian's package is fetched only when the others have failed."""
        if source == "path":
            yield from self._tried("This machine", self._from_path)
        elif source == "release":
            yield from self._tried("gVisor's release", self._from_release)
        else:
            found = self._at_hand()
            if source == "auto":
                found += (newest := self._tried("gVisor's release", self._from_release))
                if not newest:
                    self._passed_over.append(f"Using an older runsc. {self._failures[-1].strip()}")
            else:
                found = [each for each in found if each.version.startswith(_DEBIANS) and not renew]
            # A build from source has no date. Whoever put one on PATH has chosen it.
            yield from sorted(found, key=lambda each: each.released or date.max, reverse=True)
            yield from self._tried("Debian's package", self._from_debian)

    def _tried(self, name: str, route: Callable[[], Runtime]) -> list[Runtime]:
        try:
            return [route()]
        except (ProgramUnavailable, OSError) as error:
            self._failures.append(f"  {name}: {error}")
            return []

    def _at_hand(self) -> list[Runtime]:
        on_path = self._tried("This machine", self._from_path)
        if (installed := self._installed) is None:
            return on_path
        return [*(each for each in on_path if not is_part_of(each, installed)), installed]

    def _from_path(self) -> Runtime:
        self._progress("Looking for runsc", 0, 0)
        return copy_from_path(self._home)

    def _from_debian(self) -> Runtime:
        with partial_folder(self._home) as scratch:
            return keep_copy(
                self._home, fetch_debian_package(scratch, self._progress), source="Debian's package"
            )

    def _from_release(self) -> Runtime:
        release = find_release()
        source = f"gVisor's release (SHA-512 {release.checksum[:16]})"
        if self._installed and self._installed.source == source:
            return self._installed
        with partial_folder(self._home) as scratch:
            return keep_copy(self._home, fetch_release(release, scratch, self._progress), source=source)
