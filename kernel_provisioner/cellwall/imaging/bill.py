"""An OCI image's bill of materials, by the word of its own package manager."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from cellwall.model.roots import DIGEST
from cellwall.roots.disk import Disk
from cellwall.sealing.bill import component, document, python_packages
from cellwall.store.roots import Root

# Each database, with its fields for a package's name and version.
_DATABASES = {
    "deb": ("/var/lib/dpkg/status", "Package", "Version"),
    "apk": ("/lib/apk/db/installed", "P", "V"),
}


def system_packages(disk: Disk) -> list[dict[str, str]]:
    vendor = re.search(r"(?m)^ID=\"?([\w.-]{1,50})", disk.text("/etc/os-release"))
    found = []
    for kind, (path, *keys) in _DATABASES.items():
        for record in disk.text(path).split("\n\n"):
            fields = dict(re.findall(r"(?m)^(\w+): ?(.{1,200})", record))
            name, version = map(fields.get, keys)
            if name and version and fields.get("Status", " installed").endswith(" installed"):
                release = f"{quote(name)}@{quote(version, safe=':')}"
                purl = f"pkg:{kind}/{vendor[1] if vendor else 'unknown'}/{release}"
                found.append(component("library", name, version, purl))
    return found


def bill_of(
    root: Root, system: list[dict[str, str]], python: str, packages: Mapping[str, str]
) -> dict[str, Any]:
    listed = [*(python_packages(python, packages) if python else ()), *system]
    return document("oci-image", root.digest.removeprefix(DIGEST), listed)
