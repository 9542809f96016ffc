"""Finds and downloads source archives, which uv cannot do without running their code."""

import hashlib
import logging
import os
import ssl
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import cast

import httpx2
from unearth import Link, Package, PackageFinder, TargetPython
from unearth.auth import MultiDomainBasicAuth
from unearth.fetchers import Fetcher, PyPIClient

from cellwall.services.packages.orders import unavailable, without_addresses
from cellwall.services.packages.shelf import Shelf

_PATIENCE = 60
_WATCH_EVERY = 32 << 20


@dataclass(frozen=True)
class Archive:
    name: str  # The package's. It and the version are empty where only a build can tell.
    version: str
    url: str
    digests: list[str]  # Of which it must have one, unless there are none.

    @property
    def is_wheel(self) -> bool:
        return Link(self.url).is_wheel


class Archives:
    def __init__(self, shelf: Shelf, indexes: Sequence[str | None], links: Sequence[str]) -> None:
        """`indexes` are in the order in which they count."""
        logging.getLogger("unearth").setLevel(logging.ERROR)  # Its warnings name addresses.
        env, public = shelf.setup.env, PackageFinder().sources[0]["url"]
        os.environ.update({name: value for name, value in env.items() if name.lower().endswith("_proxy")})
        context = ssl.create_default_context(cafile=env.get("SSL_CERT_FILE"))
        if own := env.get("SSL_CLIENT_CERT"):
            context.load_cert_chain(own)
        self._shelf = shelf
        self._indexes = [each or public for each in indexes]
        self._links = list(links)
        if shelf.setup.setting("offline") not in (None, False, "0", "false"):
            self._indexes, self._links = (
                [each for each in places if not each.startswith("http")] for places in (self._indexes, links)
            )
        self._session = PyPIClient(
            trusted_hosts=shelf.setup.insecure_hosts, verify=context, timeout=_PATIENCE, follow_redirects=True
        )
        self._session.auth = MultiDomainBasicAuth(prompting=False, index_urls=self._indexes)

    def _cutoff(self) -> datetime | None:
        if not (written := self._shelf.setup.setting("exclude-newer")):
            return None
        try:
            return datetime.fromisoformat(str(written)).astimezone(UTC)
        except ValueError:
            raise unavailable("To build a package, uv's `exclude-newer` must be a date.") from None

    def candidates(self, requirement: str) -> list[Package]:
        """The files that would do, the best first. As in uv, a later index counts only if asked to."""
        major, minor = map(int, self._shelf.target.release.split("."))
        is_joined = self._shelf.setup.setting("index-strategy") == "unsafe-best-match"
        groups = [self._indexes] if is_joined or not self._indexes else [[each] for each in self._indexes]
        for indexes in groups if self._indexes or self._links else ():
            finder = PackageFinder(
                cast(Fetcher, self._session),
                index_urls=indexes,
                find_links=self._links,
                target_python=TargetPython((major, minor)),
                exclude_newer_than=self._cutoff(),
            )
            try:
                if (found := finder.find_best_match(requirement)).candidates:
                    return list(found.applicable)
            except (httpx2.HTTPError, ValueError) as error:
                raise unavailable(f"The index could not be read: {without_addresses(str(error))}") from None
        return []

    def download(self, archive: Archive) -> Path:
        link, digest, watched = Link(archive.url), hashlib.sha256(), 0
        # A page of an index may link to a file of the host's.
        if link.is_file and not any(map(link.file_path.resolve().is_relative_to, self._local_folders())):
            raise unavailable(f"The index names a file of this machine's for {archive.name}.")
        path = self._shelf.new_folder() / (os.path.basename(link.filename).lstrip(".") or "source")
        try:
            with self._session.get_stream(link.url_without_fragment) as response, path.open("wb") as file:
                if response.status_code != 200:
                    raise unavailable(f"{path.name} could not be fetched: status {response.status_code}.")
                for data in response.iter_bytes():
                    digest.update(data)
                    if (watched := watched + file.write(data)) > _WATCH_EVERY:
                        watched = 0
                        self._shelf.watch()
        except httpx2.HTTPError as error:
            raise unavailable(f"{path.name} could not be fetched: {without_addresses(str(error))}") from None
        if archive.digests and digest.hexdigest() not in archive.digests:
            raise unavailable(
                f"{path.name} has the hash {digest.hexdigest()}, which is not one that is named."
            )
        return path

    def _local_folders(self) -> list[Path]:
        links = (Link(each) if "://" in each else Link.from_path(each) for each in self._links)
        # An index's pages lie beside its files.
        indexes = (each.file_path.resolve().parent for each in map(Link, self._indexes) if each.is_file)
        return [*(each.file_path.resolve() for each in links if each.is_file), *indexes]


def archive_of(found: Package, digests: Collection[str]) -> Archive:
    own = (found.link.hash_option or {}).get("sha256", [])
    return Archive(found.name, found.version or "", found.link.url, list(digests or own))
