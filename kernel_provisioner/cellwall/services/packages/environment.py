"""What a resolver must know of a sealed image."""

import json
import os
from dataclasses import dataclass
from functools import lru_cache

from cellwall.model.requirements import name_of
from cellwall.sealing.contents import guest_path
from cellwall.store.disk import read_record
from cellwall.store.home import Home
from cellwall.store.images import BILL, FORMAT, environment_record, open_image


@dataclass(frozen=True)
class Sealed:
    python: str  # Such as 3.11.7.
    versions: dict[str, str]
    sites: list[str]  # The image's folders that may hold packages.
    platform: str = ""  # See `Target`.

    @property
    def kind(self) -> str:
        return f"{self.python.rpartition('.')[0]} {self.platform}".strip()

    @staticmethod
    def of(home: Home, image: str, python: str, tools: list[str]) -> "Sealed":
        """Raises OSError or ValueError."""
        return _read(home, image, python, tuple(tools))


@lru_cache(2)
def _read(home: Home, digest: str, python: str, tools: tuple[str, ...]) -> Sealed:
    image = open_image(home, digest)
    versions = {name_of(name): version for name, version in image.packages.items()}
    if image.oci and image.oci.platform:
        return Sealed(image.oci.python_version, versions, [], image.oci.platform)
    if image.oci:
        return _read(home, image.oci.sealed, python, tools)
    components = json.loads((image.root.parent / BILL).read_bytes())["components"]
    folders = read_record(environment_record(home, python, tools), FORMAT)["watch"]["folders"]
    return Sealed(
        next(each["version"] for each in components if each["type"] == "platform"),
        versions,
        [f"{image.root}{guest_path(os.path.realpath(each))}" for each in folders],
    )
