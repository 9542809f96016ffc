"""Stores the image that an OCI layout or a `docker save` archive holds. Every blob is verified."""

import hashlib
import json
import os
import stat
import tarfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from cellwall.model.progress import Progress
from cellwall.model.roots import DIGEST, in_registry
from cellwall.roots import manifests
from cellwall.roots.archives import PIECE, decompressed, reading
from cellwall.roots.disk import Bounds
from cellwall.roots.manifests import Blob, Manifest, digest_of, verified
from cellwall.store.home import Home
from cellwall.store.roots import Root, keep_root, link_layer, open_root

Opener = Callable[[str], IO[bytes]]
_NAMES = ("org.opencontainers.image.ref.name", "io.containerd.image.name")
_MOST_IN_ARCHIVE = 20_000


def opener_of(folder: Path) -> Opener:
    def opened(name: str) -> IO[bytes]:
        if not (path := (folder / name).resolve()).is_relative_to(folder.resolve()):
            raise ValueError(f"its {name} leads out of it")
        if not stat.S_ISREG(path.stat().st_mode):
            raise ValueError(f"its {name} is not a file")
        return path.open("rb")

    return opened


def _small(opened: Opener, name: str) -> bytes:
    with opened(name) as file:
        if len(data := file.read(manifests.LONGEST + 1)) > manifests.LONGEST:
            raise ValueError(f"its {name[:100]!a} is too long")
    return data


def _path(blob: Blob) -> str:
    return f"blobs/sha256/{blob.sha256}"


def _chosen(images: list[tuple[list[str], Any]], tag: str) -> Any:
    """Each comes with its names."""

    def is_meant(name: str) -> bool:
        return tag in (name, name.rpartition(":")[2]) or (
            ":" in name and in_registry(name) == in_registry(tag)
        )

    found = [image for names, image in images if not tag or any(map(is_meant, names))]
    if len(found) != 1:
        known = ", ".join(ascii(names[0][:100]) for names, _ in images[:20] if names) or "none"
        problem = f"has no one image named {tag!r}" if tag else "does not hold just one image, so add :TAG"
        raise ValueError(f"it {problem}. Its names are {known}")
    return found[0]


class Importing:
    def __init__(self, home: Home, scratch: Path, bounds: Bounds, progress: Progress) -> None:
        self._home = home
        self._scratch = scratch
        self._bounds = bounds
        self._progress = progress
        self._done = self._total = 0
        self._draft = scratch / "root"
        self._draft.mkdir()

    def _copy(self, source: IO[bytes], size: int) -> str:
        """Gives its SHA-256, under which it is now in the draft."""
        digest = hashlib.sha256()
        with source, open(copy := self._scratch / "layer", "wb") as file:
            while file.tell() <= size and (piece := source.read(PIECE)):
                digest.update(piece)
                self._done += file.write(piece)
                self._progress("Storing the image", self._done, self._total)
        if not (target := self._draft / digest.hexdigest()).exists():
            link_layer(self._home, target.name, target) or copy.rename(target)
        return target.name

    def take(self, digest: str, manifest: Manifest, opened: Opener) -> Root:
        config = manifests.read_config(verified(_small(opened, _path(manifest.config)), manifest.config))
        self._total = sum(each.size for each in manifest.layers)
        for each in dict.fromkeys(manifest.layers):
            is_known = link_layer(self._home, each.sha256, self._draft / each.sha256)
            if not is_known and self._copy(opened(_path(each)), each.size) != each.sha256:
                raise ValueError(f"its layer {each.sha256[:12]} does not match its digest")
        return keep_root(self._home, self._draft, digest, [each.sha256 for each in manifest.layers], config)

    def from_layout(self, opened: Opener, tag: str) -> Root:
        listed = json.loads(_small(opened, "index.json"))["manifests"]
        images = [
            ([each["annotations"][key] for key in _NAMES if key in each.get("annotations", {})], each)
            for each in listed
            if manifests.is_for_here(each.get("platform", {}))
        ]
        blob = manifests.blob_of(_chosen(images, tag))
        data = verified(_small(opened, _path(blob)), blob)
        manifest = manifests.read_manifest(data, lambda each: _small(opened, _path(each)), self._bounds)
        return open_root(self._home, digest_of(data)) or self.take(digest_of(data), manifest, opened)

    def from_archive(self, path: Path, tag: str) -> Root:
        """Its digest is that of its configuration, which Docker shows as the image's id."""
        with self._members_of(path) as (sizes, opened):
            if "manifest.json" not in sizes:
                return self.from_layout(opened, tag)
            listed = json.loads(_small(opened, "manifest.json"))
            image = _chosen([(each.get("RepoTags") or [], each) for each in listed], tag)
            config = manifests.read_config(data := _small(opened, image["Config"]))
            named = Path(image["Config"]).name.removesuffix(".json").removeprefix(DIGEST)
            if len(named) == len(digest := digest_of(data)) - len(DIGEST):
                verified(data, Blob(named, len(data)))
            if known := open_root(self._home, digest):
                return known
            lengths = [sizes[os.path.normpath(each)] for each in image["Layers"]]
            manifests.check_layers(lengths, self._bounds)
            self._total, layers = sum(lengths), []
            for name, size, wanted in zip(
                image["Layers"], lengths, json.loads(data)["rootfs"]["diff_ids"], strict=True
            ):
                layers.append(found := self._copy(opened(name), size))
                if DIGEST + found != wanted and self._digest_unpacked(self._draft / found) != wanted:
                    raise ValueError(f"its layer {name[:100]!a} does not match its digest")
        return keep_root(self._home, self._draft, digest, layers, config)

    def _digest_unpacked(self, layer: Path) -> str:
        digest = hashlib.sha256()
        with layer.open("rb") as file, decompressed(file) as source:
            while piece := source.read(PIECE):
                digest.update(piece)
                self._bounds.check(source.tell())
        return DIGEST + digest.hexdigest()

    @contextmanager
    def _members_of(self, path: Path) -> Iterator[tuple[dict[str, int], Opener]]:
        with ExitStack() as stack, reading():
            file = stack.enter_context(opener_of(path.resolve().parent)(path.resolve().name))
            if (source := decompressed(file)) is not file:
                file = stack.enter_context(open(self._scratch / "archive", "w+b"))
                while piece := source.read(PIECE):
                    self._bounds.check(file.tell() + file.write(piece))
                file.seek(0)
            tar, members = stack.enter_context(tarfile.TarFile(fileobj=file)), {}
            for count, member in enumerate(tar):
                if count > _MOST_IN_ARCHIVE:
                    raise ValueError("it holds too many files for a saved image")
                members[os.path.normpath(member.name)] = member
            # Docker stores a layer that occurs twice as a link.
            for name, member in members.items():
                led_to = os.path.normpath(os.path.join(os.path.dirname(name), member.linkname))
                members[name] = members.get(led_to, member) if member.issym() else member

            def opened(name: str) -> IO[bytes]:
                member = members.get(os.path.normpath(name))
                if member is None or not member.isreg() or (found := tar.extractfile(member)) is None:
                    raise ValueError(f"it has no {name[:100]!a}, so it is not what `docker save` writes")
                return found

            yield {name: each.size for name, each in members.items()}, opened
