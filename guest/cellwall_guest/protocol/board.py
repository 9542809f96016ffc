"""Some memory on which the agent and the kernel leave each other notes. Reading it wakes nobody."""

import json
import mmap
import os
from collections.abc import Iterator
from contextlib import suppress

from cellwall_guest.protocol.frames import Lane
from cellwall_guest.protocol.framing import MAX_PARTS

_SIZE = 3 * 4096
_CWD_SIZE, _CWD, _ELDERS = slice(512, 514), 514, 8192
_HAS_CHANNEL, _FILES_CHANGED, _LIMIT, _MUTED_SIZE, _MUTED = 0, 1, slice(8, 16), 16, 17
_NEWS = slice(4, 8)
_TEXT_PIECE = 256 * 1024


class Board:
    def __init__(self, fd: int) -> None:
        self._page = mmap.mmap(fd, _SIZE)

    @staticmethod
    def create(path: str) -> int:
        fd = os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
        os.ftruncate(fd, _SIZE)
        return fd

    @property
    def has_channel(self) -> bool:
        """Whether the kernel reads its own channel."""
        return bool(self._page[_HAS_CHANNEL])

    def announce_channel(self) -> None:
        self._page[_HAS_CHANNEL] = True

    @property
    def files_changed(self) -> bool:
        """Whether the agent knows of a change that the host has not asked about."""
        return bool(self._page[_FILES_CHANGED])

    @files_changed.setter
    def files_changed(self, value: bool) -> None:
        self._page[_FILES_CHANGED] = value

    @property
    def next_cwd(self) -> str:
        """After a change of mounts: the folder that the kernel must enter again before its next cell."""
        return os.fsdecode(self._page[_CWD : _CWD + int.from_bytes(self._page[_CWD_SIZE])])

    @next_cwd.setter
    def next_cwd(self, folder: str) -> None:
        path = os.fsencode(folder)[: _ELDERS - _CWD]
        self._page[_CWD : _CWD + len(path)] = path
        self._page[_CWD_SIZE] = len(path).to_bytes(2)

    @property
    def elders(self) -> list[int]:
        """The processes that were there when the kernel's present cell began."""
        return [int(each) for each in self._page[_ELDERS:].partition(b"\0")[0].split() if each.isdigit()]

    def set_elders(self, pids: list[str]) -> None:
        text = " ".join(pids).encode()[: _SIZE - _ELDERS - 1] + b"\0"
        self._page[_ELDERS : _ELDERS + len(text)] = text

    @property
    def news(self) -> int:
        """How often the gate's openings or the packages have changed."""
        return int.from_bytes(self._page[_NEWS])

    def add_news(self) -> None:
        self._page[_NEWS] = (self.news + 1).to_bytes(4)

    def set_limit(self, size: int) -> None:
        self._page[_LIMIT] = size.to_bytes(8)

    def mute(self, request: str) -> None:
        # With its quotes, as it stands in a header, so that muting id 1 does not mute id 10.
        text = json.dumps(request, ensure_ascii=False).encode(errors="replace")[:255] if request else b""
        self._page[_MUTED_SIZE : _MUTED + len(text)] = bytes([len(text)]) + text

    def fit(self, lane: Lane, parts: list[bytes]) -> Iterator[list[bytes]]:
        """One of the kernel's messages, as the messages that the host will take: none, one or several."""
        limit = int.from_bytes(self._page[_LIMIT])
        if lane is Lane.IOPUB and b'"stream"' in parts[0]:
            if (size := self._page[_MUTED_SIZE]) and self._page[_MUTED : _MUTED + size] in parts[1]:
                return
            if len(parts[3]) > _TEXT_PIECE:
                yield from _pieces(parts, limit)
                return
        if sum(map(len, parts)) > limit or len(parts) > MAX_PARTS:
            # Empty content tells the host that something was left out.
            parts = [parts[0], parts[1], b"{}", b""]
        yield parts


def _pieces(parts: list[bytes], limit: int) -> Iterator[list[bytes]]:
    with suppress(ValueError, KeyError, TypeError):
        content = json.loads(parts[3])
        text = content["text"][: limit + 1]
        for start in range(0, len(text), _TEXT_PIECE):
            piece = {"name": content["name"], "text": text[start : start + _TEXT_PIECE]}
            yield [*parts[:3], json.dumps(piece, ensure_ascii=False).encode(errors="replace")]
