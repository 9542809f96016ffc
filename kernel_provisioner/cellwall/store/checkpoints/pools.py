"""Pools of pages. Each owner has one, and each template has a base that its owners' snapshots lie over.

The recipes in an owner's checkpoints are the only record of which pages are needed. There is no count to
keep right: a sweep reads the recipes and frees the rest. Saves and sweeps take turns under the pool's lock,
and a restore needs none.

The modules that read and write packs are imported on use, since many supervisors never need them.
"""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cellwall.store.checkpoints.manifests import CheckpointFolder, refuse_later_format
from cellwall.store.disk import discard, locked, partial_folder, sync_path, try_lock
from cellwall.store.home import Home
from cellwall.store.images import key_of
from cellwall.store.templates import Template

BASE_PREFIX = "template-"
# A smaller file of a snapshot is kept as it is.
LEAST_PAGED = 64 << 10
# The share of a pack that may be unused before a hasty sweep compacts it.
_SLACK = 0.25


def paged_files(snapshot: Path) -> list[Path]:
    return sorted(path for path in snapshot.iterdir() if path.stat().st_size >= LEAST_PAGED)


def base_name(template: Template) -> str:
    return BASE_PREFIX + template.identity


def build_base(home: Home, name: str, template: Path) -> None:
    from cellwall.store.pages.writer import page_writer

    with locked(home.locks / "bases"):
        if not (home.pages / name).exists():
            with partial_folder(home) as partial:
                with page_writer(partial / name) as writer:
                    for path in paged_files(template):
                        writer.add(path)
                (partial / name).rename(home.pages / name)
            sync_path(home.pages)


def size_of(pool: Path) -> int:
    size = 0
    with suppress(FileNotFoundError), os.scandir(pool) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):
                size += entry.stat().st_size
    return size


class Pool:
    def __init__(self, home: Home, key: str) -> None:
        """`key` names the owner's folder of checkpoints, which is also what the lock is on."""
        self.path = home.pages / key
        self._home = home
        self._checkpoints = home.checkpoints / key

    @classmethod
    def of(cls, home: Home, owner: str) -> "Pool":
        return cls(home, key_of(owner))

    def over(self, base: str | None) -> list[Path]:
        """The folders in which the pages of a snapshot over this base lie."""
        return [self.path, self._home.pages / base] if base else [self.path]

    @contextmanager
    def locked(self, *, wait: bool = True, shared: bool = False) -> Iterator[bool]:
        """Without `wait`, it gives False if another process has the lock."""
        self._checkpoints.mkdir(mode=0o700, exist_ok=True)
        lock = try_lock(self._checkpoints, wait=wait, shared=shared)
        try:
            yield lock is not None
        finally:
            if lock is not None:
                os.close(lock)

    def _users(self, adding: CheckpointFolder | None, dropping: Collection[str] = ()) -> list[Path]:
        folders = [each for each in self._checkpoints.glob("*") if each.name not in dropping]
        for folder in folders:
            refuse_later_format(folder)  # A later release may say in another way which pages it needs.
        return [CheckpointFolder(each).snapshot for each in folders] + ([adding.snapshot] if adding else [])

    def remove_if_unused(self) -> bool:
        """The caller holds the lock."""
        if is_unused := not any(self._checkpoints.iterdir()):
            discard(self._home, self.path)
        return is_unused

    def sweep(self, adding: CheckpointFolder | None = None, *, hasty: bool = False) -> None:
        """Free the pages that no checkpoint needs, nor the draft `adding`. The caller holds the lock.

        Whole packs go first, which needs no room. A `hasty` sweep leaves alone a pack that is mostly in use.
        """
        if not self.path.exists() or (adding is None and self.remove_if_unused()):
            return
        from cellwall.store.pages.index import index_to_change
        from cellwall.store.pages.packs import DamagedPack, Pack, name_of, numbers_in
        from cellwall.store.pages.recipes import slots_used_by

        try:
            used = slots_used_by(self._users(adding))
        except (OSError, ValueError):
            return  # What cannot be read may need any page.
        for path in self.path.glob("*.shorter"):
            path.unlink()
        with index_to_change(self.path, rebuild=False) as index:
            for number in sorted(numbers_in(self.path), key=used.__contains__):
                path, kept = self.path / name_of(number), used.get(number, 0)
                with suppress(DamagedPack, OSError), Pack(path) as pack:
                    unused = pack.mask & ~kept
                    if unused.bit_count() > (_SLACK if hasty else 0) * pack.mask.bit_count():
                        if kept:
                            pack.compact(kept)
                        index.remove(number, [key for slot, key in pack.keys().items() if unused >> slot & 1])
                if not kept:
                    path.unlink()

    def size_without(self, dropping: Collection[str], adding: CheckpointFolder | None) -> int:
        """Roughly what a sweep would leave, once the checkpoints with these ids had gone."""
        from cellwall.store.pages.packs import DamagedPack, Pack, name_of, numbers_in
        from cellwall.store.pages.recipes import slots_used_by

        size = size_of(self.path)
        with suppress(OSError, ValueError):
            used = slots_used_by(self._users(adding, dropping))
            for number in numbers_in(self.path):
                with suppress(DamagedPack), Pack(self.path / name_of(number)) as pack:
                    size -= (
                        pack.size * (pack.mask & ~used.get(number, 0)).bit_count() // pack.mask.bit_count()
                    )
        return size
