"""Downloading gVisor's own release, checked against the SHA-512 that is published beside it.

Since mid-2026 a release is one archive that holds runsc and its sidecars. Earlier ones, which a mirror
may still serve, are a bare runsc.
"""

import hashlib
import http.client
import os
import platform
import re
import shutil
import tarfile
import urllib.error
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from cellwall.backends.gvisor.runtime import SIDECARS
from cellwall.model.errors import ProgramUnavailable
from cellwall.model.progress import Progress

DEFAULT_URL = "https://storage.googleapis.com/gvisor/releases/release/latest"
SIZE_LIMIT = 2 << 30

_FIRST_PATIENCE = 3
_ARCHIVE = "gvisor.tar.bz2"
_ARCHITECTURES = ("x86_64", "aarch64")
_PROGRAM_FILE = re.compile(rf"(?:\./)?(runsc|{SIDECARS}/\w[\w.-]*)")


class _NotPublished(ProgramUnavailable):
    """The server has no such file."""


class Release(NamedTuple):
    url: str
    checksum: str


def find_release() -> Release:
    """It gives up soon on a network that drops packets."""
    machine = platform.machine()
    if machine not in _ARCHITECTURES:
        raise ProgramUnavailable(f"gVisor is built for {' and '.join(_ARCHITECTURES)}, and this is {machine}")
    base = f"{(os.environ.get('CELLWALL_RUNSC_URL') or DEFAULT_URL).rstrip('/')}/{machine}"
    if not base.startswith(("https://", "http://", "file://")):
        raise ProgramUnavailable("CELLWALL_RUNSC_URL must start with https://, http:// or file://")
    try:
        return Release(url := f"{base}/{_ARCHIVE}", _published_checksum(url))
    except _NotPublished as no_archive:
        try:
            return Release(url := f"{base}/runsc", _published_checksum(url))
        except _NotPublished:
            raise no_archive from None


def fetch_release(release: Release, scratch: Path, progress: Progress) -> Path:
    """Put it under `scratch`, and give the path of its runsc."""
    _download(*release, fetched := scratch / release.url.rpartition("/")[2], progress)
    if fetched.name == _ARCHIVE:
        _unpack(fetched, scratch, progress)
    return scratch / "runsc"


@contextmanager
def _opened(url: str, patience: float = 60) -> Iterator[http.client.HTTPResponse]:
    try:
        with urllib.request.urlopen(url, timeout=patience) as response:
            yield response
    except urllib.error.HTTPError as error:
        error.close()
        # Object stores answer 403 for a missing file when they may not be listed.
        kind = _NotPublished if error.code in (403, 404) else ProgramUnavailable
        raise kind(f"{url} answered {error.code} {error.reason}") from error
    except urllib.error.URLError as error:
        kind = _NotPublished if isinstance(error.reason, FileNotFoundError) else ProgramUnavailable
        raise kind(f"{url} could not be reached ({error.reason})") from error
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise ProgramUnavailable(f"{url} could not be downloaded ({error})") from error


def _published_checksum(url: str) -> str:
    with _opened(f"{url}.sha512", _FIRST_PATIENCE) as response:
        found = re.match(rb"\s*([0-9a-fA-F]{128})\b", response.read(4096))
    if found is None:
        raise ProgramUnavailable(f"{url}.sha512 holds no checksum")
    return found[1].decode().lower()


def _download(url: str, checksum: str, target: Path, progress: Progress) -> None:
    digest = hashlib.sha512()
    with _opened(url) as response, target.open("wb") as file:
        total = int(response.headers.get("Content-Length", 0))
        while chunk := response.read(1 << 18):
            digest.update(chunk)
            file.write(chunk)
            if file.tell() > SIZE_LIMIT:
                raise ProgramUnavailable(f"{url} is far larger than a release")
            progress("Downloading gVisor", file.tell(), total)
        if file.tell() < total:
            raise ProgramUnavailable(f"{url} broke off after {file.tell()} of {total} bytes")
    if digest.hexdigest() != checksum:
        raise ProgramUnavailable(f"{url} does not match its published SHA-512, so it was thrown away")


def _unpack(archive: Path, folder: Path, progress: Progress) -> None:
    """Take out the regular files that runsc needs. No other name or kind of member reaches the disk."""
    size = 0
    try:
        with archive.open("rb") as packed, tarfile.open(fileobj=packed, mode="r:bz2") as members:
            for member in members:
                progress("Unpacking gVisor", packed.tell(), archive.stat().st_size)
                size += member.size
                if size > SIZE_LIMIT:
                    raise ProgramUnavailable(f"{archive.name} unpacks to far more than a release")
                wanted = _PROGRAM_FILE.fullmatch(member.name)
                if wanted and member.isfile() and (content := members.extractfile(member)):
                    target = folder / wanted[1]
                    target.parent.mkdir(exist_ok=True)
                    with target.open("wb") as file:
                        shutil.copyfileobj(content, file)
    except (tarfile.TarError, EOFError) as error:
        raise ProgramUnavailable(f"{archive.name} could not be unpacked ({error})") from error
    if not (folder / "runsc").is_file():
        raise ProgramUnavailable(f"{archive.name} holds no runsc")
