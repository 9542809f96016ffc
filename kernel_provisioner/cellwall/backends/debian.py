"""Getting Debian's packages without installing them.

apt does the fetching, so the machine's proxy and credentials apply and the archive's signature is checked.
Its source list, indexes and cache are private ones, so it needs no privilege and changes nothing.
"""

import os
import platform
import shutil
import subprocess
from pathlib import Path

from cellwall.model.errors import ProgramUnavailable

KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")

_TIMEOUT = 900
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


def _codename() -> str:
    try:
        system = platform.freedesktop_os_release()
    except OSError:
        system = {}
    codename = system.get("DEBIAN_CODENAME") or (
        system.get("ID") == "debian" and system.get("VERSION_CODENAME")
    )
    if not codename:
        raise ProgramUnavailable("this system is not Debian")
    if not shutil.which("apt-get"):
        raise ProgramUnavailable("this system has no apt-get on PATH")
    return codename


def debian_archives() -> list[tuple[str, str]]:
    """The configured mirrors and suites that may be Debian's; the signature check has the last word."""
    codename = _codename()
    # Without release information apt answers from the source files, even if it has never fetched a list.
    listing = run_tool(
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
        raise ProgramUnavailable(f"apt's sources name no mirror of Debian {codename}")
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


def run_tool(command: list[str], folder: Path | None = None) -> str:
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
        raise ProgramUnavailable(f"{command[0]} did not finish in {_TIMEOUT // 60} minutes") from error
    if result.returncode != 0:
        lines = result.stderr.strip().splitlines()
        errors = [line.removeprefix("E: ") for line in lines if line.startswith("E: ")] or lines[-1:]
        raise ProgramUnavailable(f"{command[0]} failed: {' '.join(errors) or f'status {result.returncode}'}")
    return result.stdout
