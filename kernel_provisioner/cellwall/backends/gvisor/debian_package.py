"""Debian's build of runsc."""

from pathlib import Path

from cellwall.backends.debian import debian_archives, private_apt, run_tool
from cellwall.model.errors import ProgramUnavailable
from cellwall.model.progress import Progress

# Debian 12's own package dates from 2022.
_SUITE_WITH_RUNSC = {"bookworm": "bookworm-backports"}


def fetch_debian_package(scratch: Path, progress: Progress) -> Path:
    """Unpack the package under `scratch`, and give the path of its runsc."""
    failures: list[str] = []
    for mirror, suite in debian_archives():
        folder = scratch / str(len(failures))
        try:
            return _fetch_from(mirror, _SUITE_WITH_RUNSC.get(suite, suite), folder, progress)
        except ProgramUnavailable as error:
            failures.append(str(error))
    raise ProgramUnavailable("; ".join(failures))


def _fetch_from(mirror: str, suite: str, folder: Path, progress: Progress) -> Path:
    apt = private_apt(mirror, suite, folder)
    progress(f"Reading Debian's package list ({suite})", 0, 0)
    run_tool([*apt, "update"], folder)
    progress("Downloading Debian's runsc package", 0, 0)
    run_tool([*apt, "download", "runsc"], folder)
    for package in folder.glob("runsc_*.deb"):
        run_tool(["dpkg-deb", "-x", str(package), "unpacked"], folder)
    binary = folder / "unpacked/usr/bin/runsc"
    if not binary.is_file():
        raise ProgramUnavailable(f"the package in {suite} has no /usr/bin/runsc")
    return binary
