"""The Ray actor: one reservation on a node, and the sandbox that runs in it.

During a restore it holds two for a moment, the old and the new, so that a full cluster can still rewind.
Only Cellwall's own values are pickled. What the guest wrote travels as `bytes`, which Ray leaves as they are.
"""

import asyncio
import os
import subprocess
import sys
import threading
from collections.abc import Coroutine, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import ray

from cellwall.backends.children import spawn
from cellwall.backends.protocol import Ending, Enforcement, Launch
from cellwall.backends.ray import node
from cellwall.backends.ray.listing import Entry, entry_of
from cellwall.backends.ray.node_snapshots import IncomingFile, keep_as_latest
from cellwall.backends.ray.page_transfer import Outline, outline_of, pages_of, read_block
from cellwall.backends.ray.receiver import Change, Piece, Receiver, keep
from cellwall.backends.ray.tenant import Tenant
from cellwall.roots.disk import Bounds, restore_disk
from cellwall.store.checkpoints.pools import paged_files
from cellwall.store.disk import locked, remove_tree
from cellwall.store.home import Home
from cellwall.store.images import open_image
from cellwall.store.kits import note_use
from cellwall.store.node_cache import node_cache, sweep_if_due
from cellwall.store.running import RunFolder, reap_abandoned

Result = TypeVar("Result")
THREADS = 12


class Sandbox:
    """A tree is in `images/`, `roots/` or `runtimes/`, which the node keeps, or one of a tenant's:
    `<name>/snapshot`, `<name>/template`, `<name>/inputs` and `<name>/mounts/<key>`.
    """

    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()
        self._tenants: dict[str, Tenant] = {}
        self._trees: dict[str, Receiver] = {}
        self._incoming: dict[str, IncomingFile] = {}

    def _on_loop(self, work: Coroutine[Any, Any, Result]) -> Result:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def where(self) -> str:
        return str(ray.get_runtime_context().get_node_id())

    def move_in(self) -> None:
        self._cache = node_cache(Home.current())
        self._run = RunFolder(self._cache)
        # Cleans up if this process is killed. Ray kills a worker's children, so the shell disowns it.
        reap = [sys.executable, "-P", "-m", "cellwall.store.running", str(self._run.path)]
        self._keeper = spawn(
            ["/bin/sh", "-c", 'exec 3<&0; (read line <&3 || exec "$@") &', "cellwall-keeper", *reap],
            cwd="/",
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self._keeper.wait()
        threading.Thread(target=self._tidy, daemon=True).start()

    def _tidy(self) -> None:
        with suppress(OSError):
            reap_abandoned(self._cache)
            sweep_if_due(self._cache)

    def move_out(self) -> None:
        self._run.close()
        assert self._keeper.stdin is not None
        with suppress(OSError):
            os.write(self._keeper.stdin.fileno(), b"\n")

    def has(self, tree: str) -> bool:
        """Whether the cache has this image or runtime. Either way it is pinned from now on."""
        with locked(self._cache.locks / "store", shared=True), suppress(FileNotFoundError):
            self._run.pin(os.path.basename(tree))
            os.utime(self._cache.path / tree)
            return True
        return False

    def change(self, tree: str, change: Change, distrust_cache: bool) -> list[str]:
        if tree not in self._trees:
            root = self._run.path / tree
            self._trees[tree] = Receiver(self._cache.objects, root, editable=root.name == "inputs")
        return self._trees[tree].change(change, distrust_cache)

    def put(self, tree: str, pieces: list[Piece], data: bytes) -> None:
        self._trees[tree].put(pieces, data)

    def settle(self, tree: str) -> None:
        self._trees[tree].settle()

    def publish(self, tree: str) -> None:
        """Give a whole image or runtime to the cache."""
        del self._trees[tree]
        place = self._cache.path / tree
        place.parent.mkdir(mode=0o700, exist_ok=True)
        try:
            (self._run.path / tree).rename(place)
        except OSError:
            if not place.exists():
                raise

    def make_disk(self, digest: str) -> None:
        """For an image with an OCI root, from that one's layers. The caller has held them to its policy."""
        image = open_image(self._cache, digest)
        with locked(self._cache.locks / "store", shared=True):
            self._run.pin(image.oci.disk if image.oci else digest)
        restore_disk(self._cache, image, Bounds(sys.maxsize, sys.maxsize))
        note_use(self._cache, image)

    def expect(self, name: str, pool: str, file: str) -> None:
        """A large file of the tenant's snapshot comes next, in the way of `page_transfer`."""
        own = self._run.path / name
        self._incoming[name] = IncomingFile(
            self._cache.objects, pool, own / "snapshot" / file, own / "template"
        )

    def offer(self, name: str, outline: Outline) -> list[int]:
        return self._incoming[name].offer(outline)

    def complete(self, name: str, pages: bytes) -> list[int]:
        return self._incoming[name].complete(pages)

    def received(self, name: str, pool: str) -> None:
        (incoming := self._incoming.pop(name)).close()
        keep_as_latest(self._cache.objects, pool, [incoming.path])

    def start(self, name: str, launch: Launch) -> Enforcement:
        """`launch` has the caller's paths, and the trees that they stand for have come."""
        own = self._run.path / name
        here = replace(
            launch,
            snapshot=launch.snapshot and own / "snapshot",
            folder=self._run.path,
            inputs=own / "inputs",
            mounts={key: source and str(own / "mounts" / key) for key, source in launch.mounts.items()},
        )

        async def begin() -> Tenant:
            return Tenant(self._cache, here)

        self._tenants[name] = self._on_loop(begin())
        return self._tenants[name].instance.enforcement

    def write(self, name: str, data: bytes) -> None:
        if tenant := self._tenants.get(name):
            tenant.write(data)

    def read(self, name: str) -> Iterator[bytes | int]:
        tenant = self._tenants.get(name)
        yield from tenant.read() if tenant else [b""]

    def _saved(self, name: str) -> Path:
        return self._run.path / name / "saved"

    def save(self, name: str) -> dict[str, Entry]:
        """Take a snapshot, and give its files. `outline` and `fetch` read them until `keep_saved`."""
        remove_tree(folder := self._saved(name))
        folder.mkdir()
        self._on_loop(self._tenants[name].instance.snapshot(folder, ()))
        node.record_features(folder, node.features())
        for path in folder.iterdir():
            path.chmod(0o600)
        return {path.name: entry_of(path.stat()) for path in folder.iterdir()}

    def outline(self, name: str, file: str, offset: int) -> Outline:
        return outline_of(read_block(self._saved(name) / file, offset))

    def fetch(self, name: str, file: str, offset: int, pages: list[int]) -> bytes:
        return pages_of(read_block(self._saved(name) / file, offset), pages)

    def keep_saved(self, name: str, digests: dict[str, str], pool: str | None) -> None:
        """Cache a template's files by their digests, or a checkpoint's as the latest of its pool."""
        folder = self._saved(name)
        with suppress(OSError):
            keep(self._cache.objects, [(digest, str(folder / file)) for file, digest in digests.items()])
            if pool is not None:
                keep_as_latest(self._cache.objects, pool, paged_files(folder))
        remove_tree(folder)

    def destroy(self, name: str) -> Ending:
        tenant = self._tenants.pop(name, None)
        ending = self._on_loop(tenant.end()) if tenant else Ending(False, "")
        if incoming := self._incoming.pop(name, None):
            incoming.close()
        for tree in [each for each in self._trees if each.startswith(name)]:
            del self._trees[tree]
        remove_tree(self._run.path / name)
        return ending
