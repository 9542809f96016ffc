"""Sends the caller's folders to a node by digest, and brings snapshots back."""

import hashlib
import os
import stat
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from io import BufferedReader
from pathlib import Path
from weakref import WeakValueDictionary

from cellwall.backends.protocol import Launch
from cellwall.backends.ray.listing import Entry, Listing, entry_of, list_tree
from cellwall.backends.ray.page_transfer import (
    BLOCK,
    Finder,
    IncomingBlock,
    finder_in_pools,
    outline_of,
    pages_of,
    read_block,
)
from cellwall.backends.ray.receiver import Change, Piece
from cellwall.backends.ray.remote import Remote
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.store.checkpoints.pools import paged_files
from cellwall.store.home import Home
from cellwall.store.shared import original_of

_BATCH = 4 << 20
_REMEMBERED = 200_000


def _open(path: str) -> BufferedReader:
    """It may have become a link or a pipe since it was listed."""
    fd = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    if not stat.S_ISREG(os.fstat(fd).st_mode):
        os.close(fd)
        raise FileNotFoundError(path)
    return open(fd, "rb")


def _batches(root: Path, files: Listing, digests: Mapping[str, str]) -> Iterator[tuple[list[Piece], bytes]]:
    """A file with no digest given may be changing, so it goes under the digest of what was read."""
    pieces: list[Piece] = []
    data = bytearray()
    for path, entry in files.items():
        try:
            file = _open(f"{root}/{path}")
        except (FileNotFoundError, NotADirectoryError):
            if path in digests:
                raise
            continue
        with file:
            read, left, is_last = hashlib.sha256(), entry.size, False
            while not is_last:
                block = file.read(min(left, _BATCH - len(data)))
                data += block
                left -= len(block)
                if path not in digests:
                    read.update(block)
                is_last = not left or not block
                pieces.append(
                    Piece(path, len(block), digests.get(path, read.hexdigest()) if is_last else None)
                )
                if len(data) == _BATCH:
                    yield pieces, bytes(data)
                    pieces, data = [], bytearray()
    if pieces:
        yield pieces, bytes(data)


class Shipper:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._digests: dict[Entry, str] = {}
        self._turns: WeakValueDictionary[tuple[str, object], threading.Semaphore] = WeakValueDictionary()
        self._lock = threading.Lock()

    def _turn(self, remote: Remote, contents: object) -> threading.Semaphore:
        """Sandboxes that start together on a node wait for one transfer, and then find it in the cache."""
        with self._lock:
            return self._turns.setdefault((remote.node_id, contents), threading.Semaphore())

    def _remember(self, entry: Entry, digest: str) -> str:
        if len(self._digests) > _REMEMBERED:
            self._digests = {}
        self._digests[entry] = digest
        return digest

    def _digest(self, path: str, entry: Entry) -> str:
        if known := self._digests.get(entry):
            return known
        with _open(path) as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
            return self._remember(entry, digest) if entry_of(os.fstat(file.fileno())) == entry else digest

    def send_stored(self, remote: Remote, tree: str) -> None:
        """An image or a runtime, unless the node has it."""
        with self._turn(remote, tree):
            if remote.call("has", tree):
                return
            root = original_of(self._home.path / tree)
            if not (listing := list_tree(root)):
                raise FileNotFoundError(f"{root} is gone")
            # The names under which they were sealed, so that the node also finds damage done here since.
            sealed = {each.inode(): each.name.removesuffix("x") for each in os.scandir(self._home.objects)}
            digests = {
                path: sealed.get(entry.inode[1]) or self._digest(f"{root}/{path}", entry)
                for path, entry in listing.items()
                if entry.kind == "file"
            }
            self._send(remote, tree, root, Change(None, listing, digests), digests)
            remote.call("publish", tree)

    def send_snapshot(self, remote: Remote, name: str, launch: Launch) -> None:
        """A template goes by digest. A checkpoint is verified at every restore, as it is locally."""
        root = launch.snapshot
        assert root is not None
        if launch.pool is None:
            return self._send_whole(remote, f"{name}/snapshot", root)
        if launch.template is not None:
            self._send_whole(remote, f"{name}/template", launch.template)
        with self._turn(remote, launch.pool):
            large = paged_files(root)
            self._send_whole(remote, f"{name}/snapshot", root, leaving=large)
            for path in large:
                _send_pages(remote, name, launch.pool, path)

    def _send_whole(self, remote: Remote, tree: str, root: Path, leaving: Sequence[Path] = ()) -> None:
        with self._turn(remote, root):
            listing = {
                path: each for path, each in (list_tree(root) or {}).items() if root / path not in leaving
            }
            digests = {path: self._digest(f"{root}/{path}", entry) for path, entry in listing.items()}
            is_checkpoint = root.parent != self._home.templates
            self._send(
                remote, tree, root, Change(None, listing, digests), digests, distrust_cache=is_checkpoint
            )

    def mirror(self, remote: Remote, tree: str, root: Path, before: Listing | None) -> Listing:
        """Send what has changed in a live folder since `before`, which the last call gave; else all of it."""
        listing, old = list_tree(root) or {}, before or {}
        entries, digests = {}, {}
        for path, entry in list(listing.items()):
            try:
                if old.get(path) != entry:
                    if entry.kind == "file":
                        digests[path] = self._digest(f"{root}/{path}", entry)
                    entries[path] = entry
            except OSError:
                del listing[path]  # What the user cannot read here is not in the guest either.
        removed = None if before is None else [path for path in old if path not in listing]
        if before is None or entries or removed:
            with self._turn(remote, hash(frozenset(digests.values()))):
                self._send(remote, tree, root, Change(removed, entries, digests), {})
        return listing

    def _send(
        self,
        remote: Remote,
        tree: str,
        root: Path,
        change: Change,
        fixed: Mapping[str, str],
        distrust_cache: bool = False,
    ) -> None:
        wanted = {path: change.entries[path] for path in remote.call("change", tree, change, distrust_cache)}
        # The next batch is read while the node writes the last.
        putting = None
        try:
            for pieces, data in _batches(root, wanted, fixed):
                if putting is not None:
                    remote.finish(putting)
                putting = remote.begin("put", tree, pieces, data)
        finally:
            if putting is not None:
                remote.finish(putting)
        if wanted:
            remote.call("settle", tree)

    def fetch_snapshot(self, remote: Remote, name: str, folder: Path, pools: Sequence[Path]) -> None:
        """Errors are half sentences."""
        digests: dict[str, str] = {}
        try:
            with finder_in_pools(pools) as find:
                for file, entry in remote.call("save", name).items():
                    _fetch_pages(remote, name, path := folder / os.path.basename(file), entry.size, find)
                    if not pools:
                        # A template. With the node's time and mode, a start there needs only a link.
                        os.utime(path, ns=(entry.modified, entry.modified))
                        digests[file] = self._digest(str(path), entry_of(path.stat()))
        except OSError as error:
            message = f"it could not be written ({error.strerror})"
            raise SandboxError(ErrorCode.CHECKPOINT_FAILED, message) from error
        finally:
            with suppress(SandboxError):
                remote.call("keep_saved", name, digests, pools[0].name if pools else None)


def _send_pages(remote: Remote, name: str, pool: str, path: Path) -> None:
    remote.call("expect", name, pool, path.name)
    for offset in range(0, path.stat().st_size, BLOCK):
        missing = remote.call("offer", name, outline_of(block := read_block(path, offset)))
        if (missing := remote.call("complete", name, pages_of(block, missing))) and remote.call(
            "complete", name, pages_of(block, missing)
        ):
            message = f"{path.name!r} failed its checksum when it reached the node."
            raise SandboxError(ErrorCode.BACKEND_UNAVAILABLE, message)
    remote.call("received", name, pool)


def _fetch_pages(remote: Remote, name: str, path: Path, size: int, find: Finder) -> None:
    def outline(offset: int) -> object:
        return remote.begin("outline", name, path.name, offset) if offset < size else None

    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        coming = outline(0)
        for offset in range(0, size, BLOCK):
            # The node describes the next block while this one is filled.
            present, coming = coming, outline(offset + BLOCK)
            block = IncomingBlock(remote.finish(present), find)
            for _ in range(2):
                pages = remote.call("fetch", name, path.name, offset, block.missing) if block.missing else b""
                if block.complete(pages):
                    break
            else:
                raise SandboxError(ErrorCode.CHECKPOINT_FAILED, "it was damaged on its way from the node")
            file.write(block.data)
