"""A sandbox's files. Every path is the guest's, and a relative one starts at its working folder."""

import builtins
import os
import posixpath
from collections.abc import AsyncIterable, AsyncIterator, Iterable
from dataclasses import dataclass
from functools import partial
from typing import IO, Literal, overload

from cellwall.client.calls import FILE_PIECE, Calls
from cellwall.model import control_calls as api
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.units import format_size

# A sparse file costs the guest nothing, whatever its size.
_MAX_IN_MEMORY = 1 << 30

GuestPath = str | os.PathLike[str]
Piece = str | bytes | bytearray | memoryview
Contents = Piece | IO[bytes] | IO[str] | Iterable[Piece] | AsyncIterable[Piece]
Format = Literal["text", "bytes", "stream"]


@dataclass(frozen=True)
class FileInfo:
    name: str
    path: str
    type: str  # file, dir, link or other.
    size: int
    modified: float  # Seconds since the epoch, by the guest's word.
    mode: int | None = None  # The permission bits. None in a sandbox from a checkpoint of the first release.


def guest_path(path: GuestPath) -> str:
    if not isinstance(text := os.fspath(path) if isinstance(path, os.PathLike) else path, str) or not text:
        raise SandboxError(ErrorCode.INVALID_ARGUMENT, f"{path!r} is not a path.")
    return text


def _not_contents(data: object) -> SandboxError:
    hint = " To copy a host file, open it: path.open('rb')." if isinstance(data, os.PathLike) else ""
    message = (
        f"A file is written from text, bytes, an open file or pieces of those, not {type(data).__name__}."
    )
    return SandboxError(ErrorCode.INVALID_ARGUMENT, message + hint)


def as_bytes(piece: object) -> bytes:
    if not isinstance(piece, Piece):
        raise _not_contents(piece)
    return piece.encode() if isinstance(piece, str) else bytes(piece)


async def _pieces(data: Contents) -> AsyncIterator[bytes]:
    if isinstance(data, Piece):
        whole = as_bytes(data)
        for start in range(0, len(whole), FILE_PIECE):
            yield whole[start : start + FILE_PIECE]
    elif isinstance(data, AsyncIterable):
        async for piece in data:
            yield as_bytes(piece)
    elif hasattr(data, "read"):
        while block := data.read(FILE_PIECE):
            yield as_bytes(block)
    elif isinstance(data, Iterable) and not hasattr(data, "keys"):
        for each in data:
            yield as_bytes(each)
    else:
        raise _not_contents(data)


class AsyncFiles:
    def __init__(self, control: Calls, user: str | None = None) -> None:
        self._control = control
        self._user = user
        self._call = partial(api.File, user=user)

    def as_user(self, user: str | int | None) -> "AsyncFiles":
        """The same calls, with the rights of another of the image's users."""
        return AsyncFiles(self._control, None if user is None else str(user))

    @overload
    async def read(self, path: GuestPath, format: Literal["text"] = "text") -> str: ...
    @overload
    async def read(self, path: GuestPath, format: Literal["bytes"]) -> bytes: ...
    @overload
    async def read(self, path: GuestPath, format: Literal["stream"]) -> AsyncIterator[bytes]: ...
    async def read(self, path: GuestPath, format: Format = "text") -> str | bytes | AsyncIterator[bytes]:
        """Text is UTF-8. A stream holds 4 MiB in memory at a time. Otherwise a file may have 1 GiB."""
        if format not in ("text", "bytes", "stream"):
            message = f"format is 'text', 'bytes' or 'stream', not {format!r}."
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, message)
        path = guest_path(path)
        if format == "stream":
            # So that a missing file raises here, and not in the loop that reads it.
            await self._control.call(self._call(action="stat", path=path))
            return self._control.read_file(path, self._user)
        contents = bytearray()
        async for piece in self._control.read_file(path, self._user):
            contents += piece
            if len(contents) > _MAX_IN_MEMORY:
                message = (
                    f"{path!r} is larger than {format_size(_MAX_IN_MEMORY)}. Read it with format='stream'."
                )
                raise SandboxError(ErrorCode.INVALID_ARGUMENT, message)
        try:
            return contents.decode() if format == "text" else bytes(contents)
        except UnicodeDecodeError as error:
            message = f"{path!r} is not UTF-8 text (see byte {error.start}). Read it with format='bytes'."
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, message, reason="not_text") from None

    async def write(self, path: GuestPath, data: Contents, mode: int | None = None) -> None:
        """The file appears whole or not at all, and the folders above it are made.

        It writes through a link, and a file that is there keeps its mode unless one is given.
        """
        if mode is not None and (type(mode) is not int or not 0 <= mode <= 0o7777):
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, f"mode is a number such as 0o755, not {mode!r}.")
        await self._control.write_file(guest_path(path), _pieces(data), mode, self._user)

    async def stat(self, path: GuestPath) -> FileInfo:
        """It follows a link."""
        entry = await self._control.call(self._call(action="stat", path=(text := guest_path(path))))
        path = posixpath.normpath(text)
        return FileInfo(**entry | {"path": path, "name": posixpath.basename(path)})

    async def list(self, path: GuestPath = ".") -> builtins.list[FileInfo]:
        folder = guest_path(path)
        return [
            FileInfo(path=posixpath.normpath(posixpath.join(folder, each["name"])), **each)
            for each in await self._control.call(self._call(action="list", path=folder))
        ]

    async def exists(self, path: GuestPath) -> bool:
        try:
            await self._control.call(self._call(action="stat", path=guest_path(path)))
        except SandboxError as error:
            if error.code != ErrorCode.FILE_NOT_FOUND:
                raise
            return False
        return True

    async def remove(self, path: GuestPath) -> None:
        """A folder goes with all that is in it."""
        await self._control.call(self._call(action="remove", path=guest_path(path)))

    async def rename(self, old_path: GuestPath, new_path: GuestPath) -> None:
        await self._control.call(
            self._call(action="rename", path=guest_path(old_path), target=guest_path(new_path))
        )

    async def make_dir(self, path: GuestPath) -> None:
        """Makes the folders above it too. One that is there already is no error."""
        await self._control.call(self._call(action="make_dir", path=guest_path(path)))
