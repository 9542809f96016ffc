"""Moves a snapshot's large files between the caller and a node, without the pages that the other side has.

A file goes in blocks. The sender describes a block by its pages' keys and one SHA-256. The receiver fills in
the pages that it finds under those keys, and asks for the rest. If the result fails the SHA-256, through a
collision or damage on its side, it asks for the whole block.
"""

import hashlib
import os
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from cellwall.store.pages.index import index_to_read
from cellwall.store.pages.packs import PAGE, Bytes, keys_of
from cellwall.store.pages.reader import PageReader

BLOCK = 16 << 20

Finder = Callable[[Sequence[int]], Iterator[Bytes | None]]  # For each key, a page that may be the one.


class Outline(NamedTuple):
    size: int
    keys: bytes
    sha256: str


def read_block(path: Path, offset: int) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return os.pread(file.fileno(), BLOCK, offset)


def outline_of(block: bytes) -> Outline:
    return Outline(len(block), array("q", keys_of(block)).tobytes(), hashlib.sha256(block).hexdigest())


def pages_of(block: bytes, numbers: Sequence[int]) -> bytes:
    view = memoryview(block)
    return b"".join(view[number * PAGE : (number + 1) * PAGE] for number in numbers)


class IncomingBlock:
    def __init__(self, outline: Outline, find: Finder) -> None:
        self.missing: list[int] = []
        self.data = bytearray(outline.size)
        self._sha256 = outline.sha256
        self._twins: list[tuple[int, int]] = []
        keys, first = array("q", outline.keys), dict[int, int]()
        for number, (key, page) in enumerate(zip(keys, find(keys), strict=True)):
            if page is not None and (number + 1) * PAGE <= outline.size:
                self.data[number * PAGE : (number + 1) * PAGE] = page
            elif first.setdefault(key, number) == number:
                self.missing.append(number)
            else:
                self._twins.append((number, first[key]))

    def complete(self, pages: bytes) -> bool:
        """Take the missing pages. If that does not make it whole, every page is missing from now on."""
        view, data = memoryview(pages), self.data
        for place, number in enumerate(self.missing):
            data[number * PAGE : (number + 1) * PAGE] = view[place * PAGE : (place + 1) * PAGE]
        for number, twin in self._twins:
            data[number * PAGE : (number + 1) * PAGE] = data[twin * PAGE : (twin + 1) * PAGE]
        self.missing, self._twins = list(range(-(-len(data) // PAGE))), []
        return hashlib.sha256(data).hexdigest() == self._sha256


@contextmanager
def finder_in_pools(pools: Sequence[Path]) -> Iterator[Finder]:
    """The caller's side. A pool that changes meanwhile only makes it find less."""
    with ExitStack() as stack:
        indexes = [stack.enter_context(index_to_read(pool)) for pool in pools]
        stack.callback((reader := PageReader(pools)).close)

        def find(keys: Sequence[int]) -> Iterator[Bytes | None]:
            found: dict[int, int] = {}
            for index in indexes:
                found |= index.find([key for key in keys if key not in found])
            return ((reader.pages_at(found[key])[:PAGE] or None) if key in found else None for key in keys)

        yield find


class FinderInFiles:
    """A node's side: it keeps whole files, those of templates and of each owner's latest snapshot."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._files = ExitStack()
        self._places: list[tuple[int, dict[int, int]]] = []
        for path in paths:
            with suppress(FileNotFoundError):
                file, offsets = self._files.enter_context(path.open("rb")), dict[int, int]()
                while len(block := file.read(BLOCK)) >= PAGE:
                    start, whole = file.tell() - len(block), memoryview(block)[: len(block) // PAGE * PAGE]
                    offsets.update(zip(keys_of(whole), range(start, start + len(whole), PAGE), strict=True))
                self._places.append((file.fileno(), offsets))

    def __call__(self, keys: Sequence[int]) -> Iterator[Bytes | None]:
        for key in keys:
            pages = (os.pread(fd, PAGE, offsets[key]) for fd, offsets in self._places if key in offsets)
            yield next(pages, None)

    def close(self) -> None:
        self._files.close()
