"""Pulls an image with skopeo, which knows the user's logins, proxy, mirrors and certificates."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from cellwall.model.addresses import address_of
from cellwall.model.progress import Progress
from cellwall.model.roots import DIGEST
from cellwall.model.units import format_size
from cellwall.roots import manifests
from cellwall.roots.disk import Bounds
from cellwall.roots.local import Importing, opener_of
from cellwall.store.home import Home
from cellwall.store.roots import Root, link_layer, open_root
from cellwall_guest import linux
from cellwall_guest.protocol import outside

_LOOK_EVERY = 0.2
_KILL = 9


def _skopeo(arguments: list[str], watch: Callable[[], None] = lambda: None) -> bytes:
    # A relative entry of PATH would mean the working folder, which may be a project's.
    folders = [os.path.dirname(sys.executable), *filter(os.path.isabs, os.get_exec_path())]
    if (program := shutil.which("skopeo", path=os.pathsep.join(folders))) is None:
        raise ValueError("pulling needs skopeo. Install it, with apt, dnf or conda-forge's package")
    with subprocess.Popen(
        [program, *arguments],
        cwd="/",
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: linux.prctl(linux.PR_SET_PDEATHSIG, _KILL),
    ) as process:
        try:
            while True:
                with suppress(subprocess.TimeoutExpired):
                    output, errors = process.communicate(timeout=_LOOK_EVERY)
                    break
                watch()
        finally:
            process.kill()
    if process.returncode:
        said = errors.decode(errors="replace").strip().rpartition("\n")[2]
        said = found[1].replace('\\"', '"') if (found := re.search(r'msg="(.*)"', said)) else said
        hint = ". `skopeo login` or `docker login` signs you in" * bool(re.search("unauthor|denied", said))
        raise ValueError("".join(filter(str.isprintable, said))[:600] + hint)
    return output


def _is_on_this_machine(reference: str) -> bool:
    """Docker too lets such a registry do without TLS."""
    host = outside.split(reference.partition("/")[0])[0]
    return host == "localhost" or bool((address := address_of(host)) and address.is_loopback)


def _size_of(folder: Path) -> int:
    size = 0
    for path in folder.rglob("*"):
        with suppress(OSError):
            size += (status := path.stat()).st_size * (status.st_nlink == 1)
    return size


def pull(home: Home, scratch: Path, reference: str, bounds: Bounds, progress: Progress) -> Root:
    """The tag is asked for once, and all else by digest."""
    repository, _, pinned = reference.partition("@")
    repository = repository if pinned else repository.rpartition(":")[0]
    verifies = ["tls-verify=false"] * _is_on_this_machine(reference)

    def read(name: str) -> bytes:
        return _skopeo(["inspect", "--raw", *(f"--{each}" for each in verifies), f"docker://{name}"])

    progress(f"Looking up {reference}", 0, 0)
    digest = manifests.digest_of(data := read(reference))
    if pinned not in ("", digest):
        raise ValueError("its manifest does not match its digest")
    if known := open_root(home, digest):
        return known
    manifest = manifests.read_manifest(data, lambda blob: read(f"{repository}@{DIGEST}{blob.sha256}"), bounds)
    (blobs := scratch / "pulled" / "blobs" / "sha256").mkdir(parents=True)
    layers = dict.fromkeys(manifest.layers)
    total = sum(each.size for each in layers if not link_layer(home, each.sha256, blobs / each.sha256))

    def watch() -> None:
        if (size := _size_of(blobs.parents[1])) > total + 4 * manifests.LONGEST:
            raise ValueError("the registry sends more than its manifest says")
        progress(f"Pulling {format_size(total)} of {reference}", min(size, total), total)

    watch()
    options = [*(f"--src-{each}" for each in verifies), "--dest-oci-accept-uncompressed-layers"]
    source, target = f"docker://{repository}@{manifest.digest}", f"oci:{blobs.parents[1]}:pulled"
    _skopeo(["copy", "--quiet", "--retry-times=2", "--remove-signatures", *options, source, target], watch)
    # skopeo has verified the configuration, and may have put Docker's form of it into OCI's.
    opened = opener_of(blobs.parents[1])
    with opened("index.json") as index:
        written = manifests.blob_of(json.load(index)["manifests"][0])
    config = manifests.blob_of(json.loads((blobs / written.sha256).read_bytes())["config"])
    taken = manifests.Manifest(manifest.digest, config, manifest.layers)
    return Importing(home, scratch, bounds, progress).take(digest, taken, opened)
