"""File calls and shell commands for the control API. They run in the kernel, with its rights alone."""

import errno
import os
import shutil
import signal
import stat
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from typing import Any

from cellwall_guest.protocol import paths

_MAX_LISTED = 100_000


def _describe(name: str, status: os.stat_result) -> dict[str, Any]:
    kinds = {stat.S_IFREG: "file", stat.S_IFDIR: "dir", stat.S_IFLNK: "link"}
    kind = kinds.get(stat.S_IFMT(status.st_mode), "other")
    return {"name": name, "type": kind, "size": status.st_size, "modified": status.st_mtime}


def _stat(path: str) -> dict[str, Any]:
    return _describe(os.path.basename(path), os.stat(path))


def _list(path: str) -> list[dict[str, Any]]:
    with os.scandir(path) as entries:
        found = [
            _describe(each.name, each.stat(follow_symlinks=False)) for each in islice(entries, _MAX_LISTED)
        ]
    return sorted(found, key=lambda each: each["name"])


def _read(path: str, offset: int, size: int) -> bytes:
    fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        if not stat.S_ISREG(os.fstat(fd).st_mode):
            raise OSError(errno.EINVAL, "Not a regular file")
        return os.pread(fd, size, offset)
    finally:
        os.close(fd)


def _write(path: str, upload: str, offset: int, last: bool, data: bytes = b"") -> None:
    """The file appears whole, with the last piece."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    draft = os.path.join(os.path.dirname(path), paths.UPLOAD_PREFIX + upload)
    try:
        with open(draft, "r+b" if offset else "wb") as file:
            file.seek(offset)
            file.write(data)
        if last:
            os.replace(draft, path)
    except OSError:
        with suppress(OSError):
            os.unlink(draft)
        raise


def _remove(path: str) -> None:
    (shutil.rmtree if os.path.isdir(path) and not os.path.islink(path) else os.unlink)(path)


def _rename(path: str, target: str) -> None:
    os.lstat(path)
    target = os.path.join(paths.WORKSPACE, target)
    os.makedirs(os.path.dirname(target), exist_ok=True)
    shutil.move(path, target)


def _run(path: str, command: str, most: int) -> dict[str, Any]:
    """`path` is the working directory. Output goes to files, so a background child cannot hold this up."""
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        arguments = ["/bin/bash", "-c", command]
        process = subprocess.Popen(
            arguments, cwd=path, stdin=subprocess.DEVNULL, stdout=out, stderr=err, process_group=0
        )
        try:
            process.wait()
        except KeyboardInterrupt:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        stdout, stderr = (os.pread(each.fileno(), most + 1, 0) for each in (out, err))
    return {
        "stdout": stdout[:most].decode(errors="replace"),
        "stderr": stderr[:most].decode(errors="replace"),
        "exit_code": process.returncode,
        "truncated": max(len(stdout), len(stderr)) > most,
    }


_SERVICES: dict[str, Callable[..., Any]] = {
    "stat": _stat,
    "list": _list,
    "read": _read,
    "write": _write,
    "remove": _remove,
    "rename": _rename,
    "make_dir": lambda path: os.makedirs(path, exist_ok=True),
    "run": _run,
}


def serve(name: str, arguments: dict[str, Any], buffers: list[Any]) -> tuple[dict[str, Any], list[bytes]]:
    """Gives the reply's content and buffers. A relative path starts at the workspace."""
    arguments = arguments | {"path": os.path.join(paths.WORKSPACE, arguments["path"])}
    try:
        result = _SERVICES[name](**arguments, **({"data": buffers[0]} if buffers else {}))
    except OSError as error:
        return {"errno": error.errno, "failure": error.strerror or str(error)}, []
    except (ValueError, KeyboardInterrupt) as error:
        return {"errno": None, "failure": str(error) or "it was interrupted"}, []
    return ({}, [result]) if isinstance(result, bytes) else ({"result": result}, [])
