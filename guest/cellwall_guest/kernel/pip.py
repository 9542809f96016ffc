"""The sandbox's `pip`, `uv` and their magics. An install is the host's work, and this is its terminal.

Lines of JSON pass each way. The host reads the arguments, and asks for any file that they name.
For a path, a URL or a repository it has this side make the wheel, which then follows its line.
"""

import base64
import importlib.util
import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from cellwall_guest.protocol import outside, paths
from cellwall_guest.protocol.sealed import install_advice

_MOST_READ = 1 << 20
_ONLY_PIP = "Only `pip install` can fetch packages in a Cellwall sandbox. Use `%pip install NAME`."


def _file(path: str) -> dict[str, str]:
    try:
        with open(os.path.expanduser(path), "rb") as file:
            return {"data": base64.b64encode(file.read(_MOST_READ + 1)).decode()}
    except OSError as error:
        return {"error": error.strerror or ""}


def _send(desk: socket.socket, told: dict[str, Any]) -> None:
    desk.sendall(json.dumps(told).encode() + b"\n")


def _ask_host(arguments: list[str]) -> str | None:
    """Gives why it failed. Hanging up, as an interrupt does, stops the host's work."""
    from cellwall_guest.kernel.sources import Making, Unmade

    with socket.socket(socket.AF_UNIX) as desk, tempfile.TemporaryDirectory() as scratch:
        desk.connect(outside.PACKAGE_DESK)
        _send(desk, {"install": arguments})
        with desk.makefile("rb") as lines:
            for told in map(json.loads, lines):
                try:
                    if "say" in told:
                        print(told["say"], flush=True)
                    elif "read" in told:
                        _send(desk, _file(told["read"]))
                    elif "obtain" in told:
                        making = Making(told["obtain"], Path(tempfile.mkdtemp(dir=scratch)))
                        _send(desk, {"identity": making.identity, "origin": making.origin})
                    elif "build" not in told:
                        return str(told["failure"]) if told["failure"] else None
                    elif isinstance(made := making.build(**told["build"]), list):
                        _send(desk, {"needs": made})
                    else:
                        _send(desk, {"wheel": made.name, "size": made.stat().st_size})
                        with made.open("rb") as wheel, suppress(ConnectionError):  # The host then says why.
                            while data := wheel.read(1 << 18):
                                desk.sendall(data)
                except Unmade as error:
                    _send(desk, {"error": str(error)})
    return "The install was cut off. Run it again."


def _own_pip() -> list[str] | None:
    """Environments made by uv have no pip, but pip runs from its wheel."""
    if importlib.util.find_spec("pip") is not None:
        return [sys.executable, "-P", "-m", "pip"]
    places = (Path(paths.WHEELHOUSE), Path(os.__file__).parent / "ensurepip" / "_bundled")
    wheels = [wheel for place in places for wheel in place.glob("pip-*.whl")]
    return [sys.executable, "-P", f"{wheels[0]}/pip"] if wheels else None


def _run(arguments: list[str], call: Callable[[list[str]], int]) -> str | int | None:
    """Gives why it failed, or the status of the environment's own pip."""
    action = next((each for each in arguments if not each.startswith("-")), None)
    has_wheelhouse = os.path.ismount(paths.WHEELHOUSE)
    if action == "download" and not has_wheelhouse:
        return _ONLY_PIP
    if action != "install" or has_wheelhouse or {"-h", "--help"} & set(arguments):
        if (command := _own_pip()) is None:
            return (
                f"This environment has no pip. {install_advice('pip')}, or put its wheel in the wheelhouse."
            )
        if (status := call([*command, *arguments])) == 0 or action != "install":
            return status
    arguments.remove(action)
    failure = _ask_host(arguments)
    if failure and has_wheelhouse:
        print(failure, file=sys.stderr)
        return status
    return failure


def install(shell: Any, after_install: Callable[[], None]) -> None:
    from IPython.core.error import UsageError
    from IPython.utils._process_posix import system

    def pip(line: str) -> None:
        """Install packages into this sandbox, with variables kept. A person may have to allow it first.

        Usage: %pip install package
        """
        try:
            arguments = shlex.split(re.sub(r"(^|\s)#.*", "", line))
        except ValueError as error:
            raise UsageError(f"{error} in {line!r}.") from None
        if "install" not in arguments and "download" not in arguments:
            shell.system(f"{paths.PROGRAM}/bin/pip {line}")
        elif isinstance(failure := _run(arguments, lambda command: system(shlex.join(command))), str):
            raise UsageError(failure)
        after_install()

    def uv(line: str) -> None:
        """The same as %pip.

        Usage: %uv pip install package
        """
        if line.split()[:1] != ["pip"]:
            raise UsageError(_ONLY_PIP)
        pip(line.strip().removeprefix("pip"))

    def conda(line: str) -> None:
        """Not available in a sandbox. Use %pip."""
        raise UsageError(f"{_ONLY_PIP} Or else: {install_advice()}.")

    for name, magic in {"pip": pip, "uv": uv, "conda": conda, "mamba": conda, "micromamba": conda}.items():
        shell.register_magic_function(magic, "line", name)


def main(arguments: list[str]) -> None:
    """The first argument is the name of the command."""
    program, *arguments = arguments
    if program == "uv":
        others = [each for each in os.get_exec_path() if each != f"{paths.PROGRAM}/bin"]
        if arguments[:2] != ["pip", "install"] and (real := shutil.which("uv", path=":".join(others))):
            os.execv(real, [real, *arguments])
        if not arguments or arguments.pop(0) != "pip":
            sys.exit(_ONLY_PIP)
    sys.exit(_run(arguments, subprocess.call))
