"""An image that is being built: its layers so far, and the cache of the steps that add one."""

import hashlib
import json
import os
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, replace

from cellwall.imaging.bench import Bench, Result, Work
from cellwall.imaging.kit import look_at
from cellwall.imaging.layers import NewLayer
from cellwall.model.roots import DIGEST
from cellwall.roots.archives import PIECE
from cellwall.roots.disk import Disk
from cellwall.roots.getting import bounds_of
from cellwall.store import roots
from cellwall.store.images import key_of
from cellwall.store.roots import Config, Name, Root


class Draft:
    def __init__(self, bench: Bench, base: Root | None, files: ExitStack) -> None:
        self.config = base.config if base else Config()
        self.steps: list[str] = []  # Their keys in the cache.
        self._bench = bench
        self._home = bench.home
        self._bounds = bounds_of(bench.settings.policy)
        self.root = base
        self._path = bench.scratch / os.urandom(8).hex()
        self._disk = Disk(files.enter_context(open(self._path, "w+b", PIECE)), self._bounds)  # noqa: SIM115
        self._merged = 0

    @property
    def layers(self) -> list[str]:
        return self.root.layers if self.root else []

    @property
    def disk(self) -> Disk:
        """Layers are merged only when a step is not in the cache, and each only once."""
        if self.root and self._merged < len(self.layers):
            self._disk.merge(replace(self.root, layers=self.layers[self._merged :]))
            self._merged = len(self.layers)
        return self._disk

    def stored(self, added: NewLayer | None = None) -> Root:
        (folder := self._bench.scratch / os.urandom(8).hex()).mkdir()
        for each in {*self.layers}:
            assert self.root is not None
            os.link(self.root.folder / each, folder / each)
        layers = self.layers
        if added is not None:
            layers = [*layers, (file := added.close()).name]
            self.disk.add(file)
            self._merged += 1
            if not (
                (folder / file.name).exists() or roots.link_layer(self._home, file.name, folder / file.name)
            ):
                file.rename(folder / file.name)
        digest = hashlib.sha256(
            json.dumps([layers, asdict(self.config)], sort_keys=True).encode()
        ).hexdigest()
        self.root = roots.keep_root(self._home, folder, DIGEST + digest, layers, self.config)
        return self.root

    def step(self, depends_on: object, make: Callable[[NewLayer], None], *, anew: bool) -> bool:
        """Gives whether the cache had it."""
        self.steps.append(key := key_of("step", self.layers, depends_on))
        if not anew and (cached := roots.named_root(self._home, key)):
            self.root = cached
            return True
        make(layer := NewLayer(self._bench.scratch / "layer", self._bounds))
        roots.write_name(self._home, key, Name("", self.stored(layer).digest))
        return False

    def in_sandbox(self, work: Work[Result]) -> Result:
        """As root. The disk is lent to the store meanwhile, under a name that nobody else knows."""
        facts = look_at(self.disk, self.config, "0:0")
        self.disk.finish(facts.ids)
        os.link(self._path, lent := self._home.disks / self._path.name)
        try:
            root = Root(self.root.digest if self.root else DIGEST, [], self.config, self._path)
            return self._bench.in_image(root, lent.name, facts, work, is_online=True)
        finally:
            lent.unlink()
