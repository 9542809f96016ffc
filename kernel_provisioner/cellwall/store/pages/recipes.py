"""A recipe: which stored pages make up one file of a snapshot, in order.

It is a list of runs, each an address and a count. A positive count takes that many pages from consecutive
slots of one pack, and a negative one repeats a single page.
"""

import os
import struct
import zlib
from array import array
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Self

from cellwall.store.disk import NewerFormatError
from cellwall.store.pages.packs import PACK_PAGES

SUFFIX = ".recipe"
_MAGIC, _VERSION = b"CWRECIPE", 1
_HEADER = struct.Struct("<8sHQ")  # The magic, the version, and the size of the file that it makes.

Slots = dict[int, int]  # By the number of a pack, a mask of its slots.


class Recipe:
    def __init__(self, size: int) -> None:
        self.size = size
        self._runs = array("q")

    def __iter__(self) -> Iterator[tuple[int, int]]:
        numbers = iter(self._runs)
        return zip(numbers, numbers, strict=True)

    def add(self, address: int, count: int) -> None:
        runs = self._runs
        if (
            runs and count > 0 and runs[-1] > 0 and runs[-2] + runs[-1] == address and address % PACK_PAGES
        ) or (runs and count < 0 and runs[-1] < 0 and runs[-2] == address):
            runs[-1] += count
        else:
            runs.extend((address, count))

    def write(self, path: Path) -> None:
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
            file.write(_HEADER.pack(_MAGIC, _VERSION, self.size) + zlib.compress(self._runs, 1))

    @classmethod
    def read(cls, path: Path) -> Self:
        """Raises OSError, NewerFormatError, or ValueError if it is damaged."""
        data = path.read_bytes()
        try:
            magic, version, size = _HEADER.unpack_from(data)
            if magic != _MAGIC:
                raise ValueError(f"{path.name} is no recipe")
            if version > _VERSION:
                raise NewerFormatError(f"{path.name} has format {version}")
            recipe = cls(size)
            recipe._runs.frombytes(zlib.decompress(data[_HEADER.size :]))
        except (struct.error, zlib.error) as error:
            raise ValueError(f"{path.name} cannot be read: {error}") from None
        return recipe


def slots_used_by(snapshots: Iterable[Path]) -> Slots:
    """All that the recipes in these folders need. Raises as `Recipe.read` does."""
    used: Slots = {}
    for path in (path for snapshot in snapshots for path in snapshot.glob(f"*{SUFFIX}")):
        for address, count in Recipe.read(path):
            number, slot = divmod(address, PACK_PAGES)
            used[number] = used.get(number, 0) | ((1 << max(count, 1)) - 1) << slot
    return used
