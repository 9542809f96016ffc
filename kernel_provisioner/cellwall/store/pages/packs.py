"""A pack: one file that holds up to 2,048 pages of snapshots, and describes itself.

A page's address is its pack's number and its slot there, and never changes. Each 64 slots make a frame,
which is compressed and checksummed as one. The frames come first, then a table with a row for each frame
and a key for each page, then a footer. A pack is never edited: compaction writes another of the same name,
with some slots left out.
"""

import os
import struct
import threading
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import xxhash
import zstandard

PAGE = 4096
FRAME_PAGES = 64
PACK_PAGES = 2048
SUFFIX = ".pack"

_MAGIC, _VERSION = b"CWPACK", 1
_ROW = struct.Struct("<QIQ")  # The slots that are filled, as bits; the stored length; its checksum.
_FOOTER = struct.Struct("<6sHIIQ")  # The magic, the version, how many frames and pages, the table's checksum.
_WHOLE_FRAME = (1 << FRAME_PAGES) - 1
_SAMPLE = 2 * PAGE
_WORTH_IT = 0.85

Bytes = bytes | bytearray | memoryview


class DamagedPack(ValueError):
    """A pack is missing, or fails a checksum, or lacks a page that it should have."""


def keys_of(pages: Bytes) -> list[int]:
    """A key only says where to look. A guest can make keys collide, so pages are compared before sharing."""
    view, digest = memoryview(pages), xxhash.xxh3_64_intdigest
    return [digest(view[start : start + PAGE]) >> 1 for start in range(0, len(view), PAGE)]


def new_number() -> int:
    return int.from_bytes(os.urandom(6)) + 1


def name_of(number: int) -> str:
    return f"{number:013x}{SUFFIX}"


def numbers_in(folder: Path) -> list[int]:
    return [int(path.stem, 16) for path in folder.glob(f"{'[0-9a-f]' * 13}{SUFFIX}")]


def slots_in(mask: int) -> list[int]:
    return [slot for slot, bit in enumerate(reversed(f"{mask:b}")) if bit == "1"]


class _Codec(threading.local):
    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(level=1, write_content_size=True).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_codec = _Codec()


def squeezed_size(page: Bytes) -> int:
    return min(len(page), len(_codec.compress(page)))


def _squeezed(pages: Bytes) -> Bytes:
    # Most of a large heap is often numbers that hardly compress, and a sample finds that out cheaply.
    view = memoryview(pages)
    sample = b"".join(view[start : start + _SAMPLE // 4] for start in range(0, len(view), len(view) // 4))
    if squeezed_size(sample) > len(sample) * _WORTH_IT:
        return pages
    squeezed = _codec.compress(pages)
    return squeezed if len(squeezed) < len(pages) * _WORTH_IT else pages


def _write(path: Path, frames: Iterator[tuple[int, Bytes]], keys: Sequence[int]) -> int:
    """Gives the file's size, once it is on the disk."""
    rows, parts = [], []
    for mask, stored in frames:
        rows.append(_ROW.pack(mask, len(stored), xxhash.xxh3_64_intdigest(stored)))
        parts.append(stored)
    table = b"".join(rows) + array("q", keys).tobytes()
    parts += [table, _FOOTER.pack(_MAGIC, _VERSION, len(rows), len(keys), xxhash.xxh3_64_intdigest(table))]
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.writelines(parts)
        file.flush()
        os.fsync(file.fileno())
        return file.tell()


def write_pack(path: Path, pages: Bytes, keys: Sequence[int]) -> int:
    view, step = memoryview(pages), FRAME_PAGES * PAGE
    frames = (view[start : start + step] for start in range(0, len(view), step))
    return _write(path, (((1 << len(each) // PAGE) - 1, _squeezed(each)) for each in frames), keys)


@dataclass(frozen=True)
class Frame:
    mask: int
    pages: bytes

    def from_slot(self, slot: int) -> memoryview:
        """The page in this slot of the pack and those that follow it without a gap. Empty if it has none."""
        slot %= FRAME_PAGES
        above = self.mask >> slot
        start = (self.mask.bit_count() - above.bit_count()) * PAGE
        return memoryview(self.pages)[start : start + ((above + 1 & ~above).bit_length() - 1) * PAGE]


class Pack:
    """An open pack. It stays whole even if the file is compacted or removed meanwhile."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            self._fd = os.open(path, os.O_RDONLY)
        except FileNotFoundError:
            raise DamagedPack(f"{path.name} is missing") from None
        try:
            self._read_table()
        except BaseException:
            self.close()
            raise

    def _read_table(self) -> None:
        self.size = os.fstat(self._fd).st_size
        footer = os.pread(self._fd, _FOOTER.size, max(0, self.size - _FOOTER.size)).ljust(_FOOTER.size)
        magic, version, frames, pages, checksum = _FOOTER.unpack(footer)
        length = frames * _ROW.size + pages * 8
        start = self.size - _FOOTER.size - length
        is_sound = (magic, version) == (_MAGIC, _VERSION) and start >= 0
        table = os.pread(self._fd, length, start) if is_sound else b""
        if not is_sound or xxhash.xxh3_64_intdigest(table) != checksum:
            raise DamagedPack(f"the table of {self.path.name} fails its checksum")
        self._keys = table[frames * _ROW.size :]
        self._rows: list[tuple[int, int, int, int]] = []
        self.mask = offset = 0  # A bit for each slot that is filled.
        for number, (mask, stored, digest) in enumerate(_ROW.iter_unpack(table[: frames * _ROW.size])):
            self._rows.append((mask, offset, stored, digest))
            self.mask |= mask << number * FRAME_PAGES
            offset += stored

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        os.close(self._fd)

    def keys(self) -> dict[int, int]:
        """By slot."""
        return dict(zip(slots_in(self.mask), array("q", self._keys), strict=True))

    def frame(self, number: int) -> Frame:
        mask, offset, length, checksum = self._rows[number] if number < len(self._rows) else (0, 0, 0, 0)
        if not mask:
            return Frame(0, b"")
        stored, size = os.pread(self._fd, length, offset), mask.bit_count() * PAGE
        if xxhash.xxh3_64_intdigest(stored) != checksum:
            raise DamagedPack(f"part {number} of {self.path.name} fails its checksum")
        return Frame(mask, stored if length == size else _codec.decompress(stored))

    def sound_slots(self) -> int:
        """The mask of those that can be read."""
        sound = 0
        for number, (mask, offset, length, checksum) in enumerate(self._rows):
            if xxhash.xxh3_64_intdigest(os.pread(self._fd, length, offset)) == checksum:
                sound |= mask << number * FRAME_PAGES
        return sound

    def compact(self, kept: int) -> None:
        """Replace the file, in one step, by one with only the slots of the mask `kept`."""

        def frames() -> Iterator[tuple[int, Bytes]]:
            for number in range(len(self._rows)):
                if not (mask := kept >> number * FRAME_PAGES & _WHOLE_FRAME):
                    yield 0, b""
                elif mask == (frame := self.frame(number)).mask:
                    yield mask, os.pread(self._fd, self._rows[number][2], self._rows[number][1])
                else:
                    yield mask, _squeezed(b"".join(frame.from_slot(slot)[:PAGE] for slot in slots_in(mask)))

        kept &= self.mask
        keys, shorter = self.keys(), self.path.with_suffix(".shorter")
        try:
            _write(shorter, frames(), [keys[slot] for slot in slots_in(kept)])
            shorter.replace(self.path)
        finally:
            shorter.unlink(missing_ok=True)
