"""What runs in place of a program that the host has and the sandbox lacks, and the trial of a sealed one."""

import os
import re
import subprocess
import sys
import tempfile

from cellwall_guest.kernel.ask_line import ask

_PATIENCE = 30
_LACKS_SOMETHING = re.compile(
    "error while loading shared|cannot open shared|Cannot find module|No module named|Can't locate"
    "|could not (find|open)|No such file or directory|not found",
    re.IGNORECASE,
)
_PROGRAMS = {
    "c": "#include <stdio.h>\nint main() {}",
    "c++": "#include <vector>\nint main() {}",
    "f95": "end",
}
_COMPILERS = {"cc": "c", "gcc": "c", "clang": "c", "gfortran": "f95"} | dict.fromkeys(
    ("c++", "g++", "clang++"), "c++"
)


def main(arguments: list[str]) -> None:
    if path := ask("tool", name := arguments[0]):
        os.execv(path, arguments)
    print(f"{name}: not in the sandbox. To allow it: cellwall allow tool {name}", file=sys.stderr)
    sys.exit(127)


def why_unusable(path: str) -> str:
    """Empty if it starts. One that merely has no --version is usable."""
    command, given = [path, "--version"], ""
    if language := _COMPILERS.get(os.path.basename(path)):
        command, given = [path, "-x", language, "-"], _PROGRAMS[language]
    try:
        with tempfile.TemporaryDirectory() as folder:
            done = subprocess.run(
                command, input=given.encode(), capture_output=True, cwd=folder, timeout=_PATIENCE
            )
    except subprocess.TimeoutExpired:
        return ""
    except OSError as error:
        return f"{error.strerror}, for it or for its interpreter"
    lines = (done.stderr + done.stdout).decode(errors="replace").splitlines()
    lacking = next(filter(_LACKS_SOMETHING.search, lines), "") if done.returncode else ""
    is_broken = done.returncode < 0 or done.returncode in (126, 127) or (done.returncode and language)
    return lacking or (f"it ended with status {done.returncode} {' '.join(lines[:1])}" if is_broken else "")
