"""Turns a file into a recipe, and stores those of its pages that no pool has yet.

Most of a snapshot lies in the same order as in an earlier one. So once a page has been found, what follows
it is compared in bulk, and only where that ends is a key worked out and looked up. Two pages are shared
only if their bytes are equal, so neither a collision that a guest made nor a damaged pack can get into a
new snapshot.
"""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

from cellwall.store.disk import sync_path
from cellwall.store.pages.index import PageIndex, index_to_change, index_to_read
from cellwall.store.pages.packs import (
    PACK_PAGES,
    PAGE,
    keys_of,
    name_of,
    new_number,
    squeezed_size,
    write_pack,
)
from cellwall.store.pages.reader import PageReader
from cellwall.store.pages.recipes import Recipe

_BLOCK_PAGES = 512
_PACKS_UNDER_WAY = 4
_SAMPLES = 400


class PageWriter:
    def __init__(
        self, pool: Path, indexes: Sequence[PageIndex], reader: PageReader, threads: ThreadPoolExecutor
    ) -> None:
        self.added = 0  # Bytes of the packs that are finished.
        self._pool = pool
        self._indexes = indexes  # The pool's own comes first.
        self._reader = reader
        self._threads = threads
        self._writing: dict[int, Future[int]] = {}
        self._begin_pack()

    def _begin_pack(self) -> None:
        self._number = new_number()
        self._pages = memoryview(bytearray(PACK_PAGES * PAGE))
        self._keys: list[int] = []
        self._unindexed: dict[int, int] = {}

    def add(self, path: Path) -> Recipe:
        block = bytearray(_BLOCK_PAGES * PAGE)
        with open(path, "rb") as file:
            self._recipe = Recipe(os.fstat(file.fileno()).st_size)
            self._last = 0  # The address of the page before this one.
            self._ahead = 1  # How many pages to look up at once. It grows while none is found.
            while size := file.readinto(block):
                if size < len(block):
                    block = block[:size] + bytes(-size % PAGE)
                self._add_block(block)
        return self._recipe

    def _add_block(self, block: bytearray) -> None:
        start = 0
        while start < len(block):
            count = self._last and (self._share(self._last + 1, block, start) or self._repeat(block, start))
            if count:
                self._ahead = 1
            start += (count or self._look_up(block, start)) * PAGE

    def _pages_at(self, address: int) -> memoryview:
        number, slot = divmod(address, PACK_PAGES)
        if number == self._number:
            return self._pages[slot * PAGE : len(self._keys) * PAGE]
        if number in self._writing:
            self.added += self._writing.pop(number).result()
        return self._reader.pages_at(address)

    def _share(self, address: int, block: bytearray, start: int) -> int:
        """Take as many pages as equal those from `address` on, and give their number."""
        stored = self._pages_at(address)[: len(block) - start]
        size = len(stored)
        if not block.startswith(stored, start):
            size = 0
            while block.startswith(stored[size : size + PAGE], start + size):
                size += PAGE
        if count := size // PAGE:
            self._recipe.add(address, count)
            self._last = address + count - 1
        return count

    def _repeat(self, block: bytearray, start: int) -> int:
        page, end = memoryview(block)[start - PAGE : start] if start else self._pages_at(self._last), start
        while page and block.startswith(page[:PAGE], end):
            end += PAGE
        if count := (end - start) // PAGE:
            self._recipe.add(self._last, -count)
        return count

    def _look_up(self, block: bytearray, start: int) -> int:
        """Store new pages up to the first that is known, and share that. Gives how many were dealt with."""
        room = PACK_PAGES - len(self._keys)
        pages = memoryview(block)[start : start + min(self._ahead, room) * PAGE]
        keys = keys_of(pages)
        found = {key: self._unindexed[key] for key in self._unindexed.keys() & keys}
        for index in self._indexes:
            if missing := [key for key in keys if key not in found] if found else keys:
                found |= index.find(missing)
        if keys[0] in found and (count := self._share(found[keys[0]], block, start)):
            self._ahead = 1
            return count
        count = len(keys)
        if found or len(set(keys)) < count:
            seen = set(found)
            for count, key in enumerate(keys):
                if count and key in seen:
                    break
                seen.add(key)
            else:
                count = len(keys)
        self._ahead = min(2 * count, _BLOCK_PAGES)
        self._store(pages[: count * PAGE], keys[:count])
        return count

    def _store(self, pages: memoryview, keys: list[int]) -> None:
        slot = len(self._keys)
        first = self._number * PACK_PAGES + slot
        self._pages[slot * PAGE : slot * PAGE + len(pages)] = pages
        self._keys += keys
        self._unindexed.update(zip(keys, range(first, first + len(keys)), strict=True))
        self._recipe.add(first, len(keys))
        self._last = first + len(keys) - 1
        if len(self._keys) == PACK_PAGES:
            self._end_pack()
            self._begin_pack()

    def _end_pack(self) -> None:
        while len(self._writing) >= _PACKS_UNDER_WAY:
            self.added += self._writing.pop(next(iter(self._writing))).result()
        path, pages = self._pool / name_of(self._number), self._pages[: len(self._keys) * PAGE]
        self._writing[self._number] = self._threads.submit(write_pack, path, pages, self._keys)
        self._indexes[0].add(self._number * PACK_PAGES, self._keys)

    def finish(self) -> None:
        if self._keys:
            self._end_pack()
        while self._writing:
            self.added += self._writing.popitem()[1].result()
        for folder in (self._pool, self._pool.parent):
            sync_path(folder)


@contextmanager
def page_writer(pool: Path, base: Path | None = None) -> Iterator[PageWriter]:
    """What was added is on the disk once this ends. The caller holds the pool's lock."""
    pool.mkdir(mode=0o700, exist_ok=True)
    with ExitStack() as stack:
        indexes = [stack.enter_context(index_to_change(pool))]
        indexes += [stack.enter_context(index_to_read(base))] if base else []
        stack.callback((reader := PageReader([pool, base] if base else [pool])).close)
        writer = PageWriter(pool, indexes, reader, stack.enter_context(ThreadPoolExecutor(_PACKS_UNDER_WAY)))
        yield writer
        writer.finish()


def share_left(path: Path, pools: Sequence[Path]) -> float:
    """Roughly how much of this file's size it would take as pages, by a sample of them."""
    with open(path, "rb") as file, ExitStack() as stack:
        count = os.fstat(file.fileno()).st_size // PAGE
        pages = [
            os.pread(file.fileno(), PAGE, each * PAGE) for each in range(0, count, count // _SAMPLES + 1)
        ]
        keys = keys_of(b"".join(pages))
        new = dict(zip(keys, pages, strict=True))
        for pool in pools:
            for key in stack.enter_context(index_to_read(pool)).find(list(new)):
                del new[key]
    return sum(map(squeezed_size, new.values())) / (len(pages) * PAGE)
