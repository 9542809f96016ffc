"""Copies folders into a sandbox and out of it. The image needs no tar, and its names are hostile."""

import os
import posixpath
import shlex
import stat
from pathlib import Path

from cellwall.integrations.usual import as_os_errors
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.sdk import AsyncSandbox
from cellwall.sdk.files import AsyncFiles

_MOST_FILES = 100_000


async def upload(sandbox: AsyncSandbox, source: Path, target: str, user: str) -> None:
    """A file or a folder. A link in it is copied as a link."""
    files = sandbox.files.as_user(user)
    if not source.is_dir():
        with source.open("rb") as file:
            return await files.write(target, file, stat.S_IMODE(os.fstat(file.fileno()).st_mode))
    await files.make_dir(target)
    for path in sorted(source.iterdir()):
        place = posixpath.join(target, path.name)
        if path.is_symlink():
            line = shlex.join(["ln", "-sfn", "--", os.readlink(path), place])
            if (done := await sandbox.commands.run(line, user=user)).exit_code:
                raise OSError(f"{place} could not be made: {done.stderr}")
        elif path.is_dir() or path.is_file():
            await upload(sandbox, path, place, user)
    return None


class Download:
    """It brings only folders and plain files, up to `room` bytes: a sparse file may be of any size."""

    def __init__(self, files: AsyncFiles, room: int) -> None:
        self._files = files
        self._room = room
        self._count = 0

    def _take(self, size: int) -> None:
        self._room, self._count = self._room - size, self._count + (not size)
        if self._room < 0 or self._count > _MOST_FILES:
            message = f"The files are larger than the sandbox's `disk`, or more than {_MOST_FILES:,}."
            raise SandboxError(ErrorCode.QUOTA_EXCEEDED, message)

    async def file(self, source: str, target: Path) -> None:
        with as_os_errors(source):
            pieces = await self._files.read(source, "stream")
            target.parent.mkdir(parents=True, exist_ok=True)
            with open(
                os.open(target, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_NOFOLLOW, 0o666), "wb"
            ) as file:
                async for piece in pieces:
                    self._take(file.write(piece))

    async def folder(self, source: str, target: Path) -> None:
        with as_os_errors(source):
            listed = await self._files.list(source)
        target.mkdir(parents=True, exist_ok=True)
        for each in listed:
            self._take(0)
            is_plain = each.name not in ("", ".", "..") and "/" not in each.name
            if is_plain and each.type in ("dir", "file") and not (target / each.name).is_symlink():
                await (self.folder if each.type == "dir" else self.file)(each.path, target / each.name)
