"""Keeps the sandbox out of reach of the SIGTERM that VS Code sends to all of a kernel's descendants."""

import os
import re

_CONNECTION_FILE = re.compile(r"kernel-v\d[0-9a-f-]{20,}\.json")


def is_vscode(connection_file: str) -> bool:
    return _CONNECTION_FILE.fullmatch(os.path.basename(connection_file)) is not None


def leave_process_tree() -> tuple[int, int]:
    """Go on as a process that is no descendant of VS Code's, so that its SIGTERM spares the sandbox.

    A shell stays behind under the original process id, for VS Code to watch and to signal, and exits when
    the supervisor does. Gives the shell's id and VS Code's. When either ends, the supervisor shuts down in
    good order, so that it loses no file and keeps last-session.
    """
    front, editor = os.getpid(), os.getppid()
    ours, _ = os.pipe()
    if child := os.fork():
        os.waitpid(child, 0)
        os.dup2(ours, 0)
        os.execv("/bin/sh", ["cellwall-kernel", "-c", "read line; exit 1"])
    if os.fork():
        os._exit(0)
    os.setsid()
    os.close(ours)  # The other end stays open, and closes when this process ends.
    return front, editor
