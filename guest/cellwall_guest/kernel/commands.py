"""Shell commands for the control API. They run in the kernel's process, with its rights and its variables."""

import os
import signal
import subprocess
import tempfile
from typing import Any

from cellwall_guest.protocol import paths


def _run(path: str, command: str, most: int) -> dict[str, Any]:
    """`path` is the working directory. Output goes to files, so a background child cannot hold this up."""
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        arguments = ["/bin/bash", "-c", command]
        process = subprocess.Popen(
            arguments,
            cwd=os.path.join(paths.WORKSPACE, path),
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=err,
            process_group=0,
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


def serve(arguments: dict[str, Any]) -> dict[str, Any]:
    """Gives the reply's content. A relative path starts at the workspace."""
    try:
        return {"result": _run(**arguments)}
    except OSError as error:
        return {"errno": error.errno, "failure": error.strerror or str(error)}
    except (ValueError, KeyboardInterrupt) as error:
        return {"errno": None, "failure": str(error) or "it was interrupted"}
