"""Unpacking Debian's runsc package without installing it.

apt does the fetching, so the machine's proxy and credentials apply and the archive's signature is checked.
Its source list, indexes and cache are private ones, so it needs no privilege and changes nothing.
"""

import os
import platform
import shutil
import subprocess
from pathlib import Path

from cellwall.backends.gvisor.runtime import RunscUnavailable
from cellwall.progress import Progress

KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")

_TIMEOUT = 900
# Debian 12's own package dates from 2022.
_SUITE_WITH_RUNSC = {"bookworm": "bookworm-backports"}
# Hooks would refresh the system's software catalogues, and the other indexes are large and of no use here.
_PRIVATE_SETTINGS = """
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
#clear APT::Architectures;
#clear APT::Default-Release;
#clear Acquire::IndexTargets::deb::DEP-11;
#clear Acquire::IndexTargets::deb::DEP-11-icons-small;
#clear Acquire::IndexTargets::deb::DEP-11-icons;
#clear Acquire::IndexTargets::deb::Contents-deb;
Acquire::Languages "none";
Acquire::AllowInsecureRepositories "false";
Acquire::AllowWeakRepositories "false";
APT::Get::AllowUnauthenticated "false";
APT::Update::Error-Mode "any";
Dir::Cache::pkgcache "";
Dir::Cache::srcpkgcache "";
"""


def fetch_debian_package(scratch: Path, progress: Progress) -> Path:
    """Unpack the package under `scratch`, and give the path of its runsc."""
    failures: list[str] = []
    for mirror, suite in debian_archives():
        folder = scratch / str(len(failures))
        try:
            return _fetch_from(mirror, _SUITE_WITH_RUNSC.get(suite, suite), folder, progress)
        except RunscUnavailable as error:
            failures.append(str(error))
    raise RunscUnavailable("; ".join(failures))


def _codename() -> str:
    try:
        system = platform.freedesktop_os_release()
    except OSError:
        system = {}
    codename = system.get("DEBIAN_CODENAME") or (
        system.get("ID") == "debian" and system.get("VERSION_CODENAME")
    )
    if not codename:
        raise RunscUnavailable("this system is not Debian")
    if not shutil.which("apt-get"):
        raise RunscUnavailable("this system has no apt-get on PATH")
    return codename


def debian_archives() -> list[tuple[str, str]]:
    """The configured mirrors and suites that may be Debian's; the signature check has the last word."""
    codename = _codename()
    # Without release information apt answers from the source files, even if it has never fetched a list.
    listing = _run(
        ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI) $(RELEASE) $(COMPONENT)"]
    )
    archives = []
    for line in listing.splitlines():
        match line.split():
            case [mirror, suite, "main"] if suite in (codename, "stable", "oldstable", "oldoldstable"):
                archives.append((mirror, codename))
            case [mirror, suite, "main"] if suite in ("testing", "unstable", "sid"):
                archives.append((mirror, suite))
    if not archives:
        raise RunscUnavailable(f"apt's sources name no mirror of Debian {codename}")
    return list(dict.fromkeys(archives))


def private_apt(mirror: str, suite: str, folder: Path) -> list[str]:
    """An apt-get command that knows only this suite, and keeps all its state in `folder`."""
    for name in ("lists/partial", "cache/archives/partial", "empty"):
        (folder / name).mkdir(parents=True)
    (folder / "sources.list").write_text(f"deb [signed-by={KEYRING}] {mirror} {suite} main\n")
    (folder / "apt.conf").write_text(_PRIVATE_SETTINGS)
    (folder / "none").touch()
    apt = ["apt-get", "-q", "-c", str(folder / "apt.conf")]
    for option, name in {
        "Dir::Etc::sourcelist": "sources.list",
        "Dir::Etc::sourceparts": "empty",
        "Dir::Etc::preferences": "none",
        "Dir::Etc::preferencesparts": "empty",
        "Dir::State::lists": "lists",
        "Dir::State::status": "none",
        "Dir::Cache": "cache",
    }.items():
        apt += ["-o", f"{option}={folder / name}"]
    return apt


def _fetch_from(mirror: str, suite: str, folder: Path, progress: Progress) -> Path:
    apt = private_apt(mirror, suite, folder)
    progress(f"Reading Debian's package list ({suite})", 0, 0)
    _run([*apt, "update"], folder)
    progress("Downloading Debian's runsc package", 0, 0)
    _run([*apt, "download", "runsc"], folder)
    for package in folder.glob("runsc_*.deb"):
        _run(["dpkg-deb", "-x", str(package), "unpacked"], folder)
    binary = folder / "unpacked/usr/bin/runsc"
    if not binary.is_file():
        raise RunscUnavailable(f"the package in {suite} has no /usr/bin/runsc")
    return binary


def _run(command: list[str], folder: Path | None = None) -> str:
    try:
        result = subprocess.run(
            command,
            cwd=folder,
            env={**os.environ, "LC_ALL": "C.UTF-8"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_TIMEOUT,
        )
    except subprocess.TimeoutExpired as error:
        raise RunscUnavailable(f"{command[0]} did not finish in {_TIMEOUT // 60} minutes") from error
    if result.returncode != 0:
        lines = result.stderr.strip().splitlines()
        errors = [line.removeprefix("E: ") for line in lines if line.startswith("E: ")] or lines[-1:]
        raise RunscUnavailable(f"{command[0]} failed: {' '.join(errors) or f'status {result.returncode}'}")
    return result.stdout
