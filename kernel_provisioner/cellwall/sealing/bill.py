"""An image's bill of materials, in CycloneDX."""

import platform
import re
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any
from urllib.parse import quote, urlencode

from cellwall.sealing.conda import conda_packages
from cellwall.sealing.debian import DebianPackages
from cellwall.sealing.environment import Environment


def component(kind: str, name: str, release: str, purl: str) -> dict[str, str]:
    return {"type": kind, "bom-ref": purl, "name": name, "version": release, "purl": purl}


def python_packages(release: str, packages: Mapping[str, str]) -> Iterator[dict[str, str]]:
    yield component("platform", "python", release, f"pkg:generic/python@{release}")
    named = {re.sub(r"[-_.]+", "-", name): release for name, release in packages.items()}
    for name, release in sorted(named.items()):
        at = f"@{quote(release, safe='')}" if release else ""
        yield component("library", name, release, f"pkg:pypi/{quote(name)}{at}")


def _conda_packages(environment: Environment) -> Iterator[dict[str, str]]:
    for each in conda_packages(environment.base_prefix):
        qualifiers = {"build": each.build, "channel": each.channel, "subdir": each.subdir}
        query = urlencode({key: value for key, value in qualifiers.items() if value}, quote_via=quote)
        purl = f"pkg:conda/{quote(each.name)}@{quote(each.version, safe='')}?{query}".removesuffix("?")
        yield component("library", each.name, each.version, purl)


def _debian_packages(debian: DebianPackages, host_files: Iterable[str]) -> Iterator[dict[str, str]]:
    """Those that have a file in the image."""
    # dpkg may know a file of a merged /usr by either of its paths.
    sealed = {f" {start}{path.removeprefix('/usr')}" for path in host_files for start in ("", "/usr")}
    system: dict[str, str] = {}
    with suppress(OSError):
        system = platform.freedesktop_os_release()
    vendor = system.get("ID", "debian")
    distro = f"&distro={vendor}-{system['VERSION_ID']}" if "VERSION_ID" in system else ""
    for each in debian.all:
        if not sealed.isdisjoint(each.listing.splitlines()):
            release = f"{quote(each.name)}@{quote(each.version, safe=':')}"
            purl = f"pkg:deb/{vendor}/{release}?arch={each.architecture}{distro}"
            yield component("library", each.name, each.version, purl)


def with_packages(bill: dict[str, Any], added: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """`added` are the summaries of wheels that a sandbox has besides its image."""
    components = []
    for each in added:
        purl = f"pkg:pypi/{quote(each['name'])}@{quote(each['version'], safe='')}"
        purl += f"?file_name={quote(each['wheel'], safe='')}"
        hashes = {"hashes": [{"alg": "SHA-256", "content": each["sha256"]}]} if each["sha256"] else {}
        components.append({**component("library", each["name"], each["version"], purl), **hashes})
    return bill | {"serialNumber": uuid.uuid4().urn, "components": [*bill["components"], *components]}


def bill_of_materials(
    digest: str, environment: Environment, debian: DebianPackages, host_files: Iterable[str]
) -> dict[str, Any]:
    components = [
        *python_packages(".".join(map(str, environment.version)), environment.packages),
        *_conda_packages(environment),
        *_debian_packages(debian, host_files),
    ]
    return document("cellwall-image", digest, components)


def document(name: str, digest: str, components: list[dict[str, str]]) -> dict[str, Any]:
    image = {"type": "container", "bom-ref": digest, "name": name, "version": f"sha256:{digest}"}
    return {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "serialNumber": uuid.uuid4().urn,
        "version": 1,
        "metadata": {
            "timestamp": datetime.now(UTC).isoformat(timespec="seconds"),
            "tools": {
                "components": [{"type": "application", "name": "cellwall", "version": version("cellwall")}]
            },
            "component": image,
        },
        "components": components,
        # Libraries inside wheels, and those of other package managers, are not seen.
        "compositions": [{"aggregate": "incomplete", "assemblies": [digest]}],
    }
