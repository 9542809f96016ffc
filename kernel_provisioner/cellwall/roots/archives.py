"""Reads a hostile tar file from start to end, whatever it is compressed with."""

import gzip
import importlib
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, cast

import zstandard
from isal import igzip, isal_zlib

PIECE = 1 << 20  # No header may be longer.
_DAMAGE: Any = (
    tarfile.TarError,
    EOFError,
    RecursionError,
    gzip.BadGzipFile,
    isal_zlib.error,
    zstandard.ZstdError,
    OverflowError,
)
with suppress(ImportError):
    _DAMAGE += (importlib.import_module("lzma").LZMAError,)
_OPTIONAL = {b"\xfd7zXZ\0": "lzma", b"BZh": "bz2"}  # Python is often built without these.


def decompressed(file: IO[bytes]) -> Any:
    head = file.read(6)
    file.seek(0)
    if head.startswith(b"\x1f\x8b"):
        return igzip.IGzipFile(fileobj=file)  # type: ignore[no-untyped-call]
    if head.startswith(b"\x28\xb5\x2f\xfd"):
        return zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
    for start, name in _OPTIONAL.items():
        if head.startswith(start):
            try:
                return importlib.import_module(name).open(file)
            except ImportError:
                raise ValueError(f"it needs the module {name}, which this Python was built without") from None
    return file


class _Forwards:
    """tarfile's own stream mode copies every byte several times, and would read a header of any length."""

    def __init__(self, source: IO[bytes]) -> None:
        self._source = source
        self._place = 0

    def read(self, size: int) -> bytes:
        if not 0 <= size <= PIECE:
            raise ValueError("it has a header of over 1 MiB")
        data = self._source.read(size)
        self._place += len(data)
        return data

    def tell(self) -> int:
        return self._place

    def seek(self, place: int) -> None:
        if place < self._place:
            raise ValueError("its entries overlap")
        while place > self._place and self.read(min(place - self._place, PIECE)):
            pass


class Archive:
    def __init__(self, file: IO[bytes]) -> None:
        self._stream: Any = _Forwards(decompressed(file))
        self._tar = tarfile.TarFile(fileobj=cast(Any, self._stream))

    def __iter__(self) -> Iterator[tarfile.TarInfo]:
        while member := self._tar.next():
            self._tar.members.clear()  # type: ignore[attr-defined]
            yield member

    def pieces(self, member: tarfile.TarInfo) -> Iterator[bytes]:
        """Of the one that was last given."""
        source = self._tar.extractfile(member) if member.issparse() else self._stream
        assert source is not None
        for start in range(0, member.size, PIECE):
            if len(piece := source.read(size := min(PIECE, member.size - start))) < size:
                raise EOFError("it is cut short")
            yield piece


@contextmanager
def reading() -> Iterator[None]:
    """Whatever is wrong with an archive becomes a ValueError."""
    try:
        yield
    except _DAMAGE as error:
        raise ValueError(f"it is not a whole tar file ({error})") from None
