"""Reads stored pages: one at a time by address, or as the whole file that a recipe describes."""

import os
from array import array
from collections import OrderedDict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from cellwall.store.pages.packs import FRAME_PAGES, PACK_PAGES, PAGE, DamagedPack, Frame, Pack, name_of
from cellwall.store.pages.recipes import Recipe, Slots

_PACKS_OPEN = 64
_FRAMES_KEPT = 96
_THREADS = 4
_ZEROS = bytes(PAGE)


def open_pack(pools: Sequence[Path], number: int) -> Pack:
    paths = [pool / name_of(number) for pool in pools]
    return Pack(next((path for path in paths if path.exists()), paths[0]))


class PageReader:
    """For finding pages to share. One that is gone or damaged is simply not there."""

    def __init__(self, pools: Sequence[Path]) -> None:
        self._pools = pools
        self._packs: OrderedDict[int, Pack] = OrderedDict()
        self._frames: OrderedDict[int, Frame] = OrderedDict()

    def pages_at(self, address: int) -> memoryview:
        """The page at this address, and some that follow it."""
        place = address // FRAME_PAGES
        if (frame := self._frames.get(place)) is None:
            frame = Frame(0, b"")
            with suppress(DamagedPack):
                frame = self._pack(address // PACK_PAGES).frame(address % PACK_PAGES // FRAME_PAGES)
            self._frames[place] = frame
            if len(self._frames) > _FRAMES_KEPT:
                self._frames.popitem(last=False)
        else:
            self._frames.move_to_end(place)
        return frame.from_slot(address)

    def _pack(self, number: int) -> Pack:
        if number not in self._packs:
            self._packs[number] = open_pack(self._pools, number)
            if len(self._packs) > _PACKS_OPEN:
                self._packs.popitem(last=False)[1].close()
        return self._packs[number]

    def close(self) -> None:
        while self._packs:
            self._packs.popitem()[1].close()


def assemble(recipe: Recipe, pools: Sequence[Path], target: int) -> None:
    """Write the file into an empty one, checking all that is read. Raises DamagedPack or OSError."""
    wanted: dict[int, array[int]] = {}  # For each pack: a slot, a count and a page of the file, and so on.
    position = 0
    for address, count in recipe:
        number, slot = divmod(address, PACK_PAGES)
        wanted.setdefault(number, array("q")).extend((slot, count, position))
        position += abs(count)
    with ThreadPoolExecutor(min(_THREADS, len(os.sched_getaffinity(0)))) as threads:
        try:
            list(threads.map(lambda number: _copy(pools, number, wanted[number], target), wanted))
        finally:
            threads.shutdown(cancel_futures=True)
    os.ftruncate(target, recipe.size)


def _copy(pools: Sequence[Path], number: int, runs: "array[int]", target: int) -> None:
    pieces = []
    for slot, count, position in zip(runs[::3], runs[1::3], runs[2::3], strict=True):
        while count > (room := FRAME_PAGES - slot % FRAME_PAGES):
            pieces.append((slot, room, position))
            slot, count, position = slot + room, count - room, position + room
        pieces.append((slot, count, position))
    with open_pack(pools, number) as pack:
        present, frame = -1, Frame(0, b"")
        for slot, count, position in sorted(pieces):
            if slot // FRAME_PAGES != present:
                frame = pack.frame(present := slot // FRAME_PAGES)
            size = max(count, 1) * PAGE
            if len(pages := frame.from_slot(slot)[:size]) < size:
                raise DamagedPack(f"{pack.path.name} lacks a page")
            if count > 0:
                _write(target, pages, position)
            elif (page := bytes(pages)) != _ZEROS:  # A hole reads as zeros.
                many = memoryview(page * min(-count, FRAME_PAGES))
                for done in range(0, -count, FRAME_PAGES):
                    _write(target, many[: (-count - done) * PAGE], position + done)


def _write(target: int, pages: memoryview, position: int) -> None:
    done = 0
    while done < len(pages):
        done += os.pwrite(target, pages[done:], position * PAGE + done)


def unsound(pools: Sequence[Path], slots: Slots, known: dict[Path, Slots]) -> bool:
    """Whether any of these cannot be read. `known` remembers the packs that were checked."""
    sound = known.setdefault(pools[0], {})
    for number in slots.keys() - sound.keys():
        sound[number] = 0
        with suppress(DamagedPack), open_pack(pools, number) as pack:
            sound[number] = pack.sound_slots()
    return any(mask & ~sound[number] for number, mask in slots.items())
