"""Makes name look-ups and package installs say why they fail. The sandbox is what makes them fail."""

import functools
import os
import shlex
import socket
import sys
from pathlib import Path
from typing import Any

from cellwall_guest.protocol import paths
from cellwall_guest.protocol.sealed import install_advice

NO_NETWORK = "this kernel runs in a Cellwall sandbox, which has no network"


def _no_install() -> str:
    return (
        f"Packages cannot be downloaded: {NO_NETWORK}. {install_advice()}, or set the kernel's `wheelhouse` "
        "to a folder of approved wheels."
    )


def install(shell: Any) -> None:
    from IPython.core.error import UsageError

    for name in ("getaddrinfo", "gethostbyname", "gethostbyname_ex"):
        setattr(socket, name, _explained(getattr(socket, name)))

    def pip(line: str) -> None:
        """Run pip in the sandbox. It installs only from the kernel's wheelhouse.

        Usage: %pip install package
        """
        if _needs_network(line.split()):
            raise UsageError(_no_install())
        shell.system(f"{shlex.quote(paths.PROGRAM)}/bin/pip {line}")

    def download(line: str) -> None:
        """Not available: the sandbox has no network."""
        raise UsageError(_no_install())

    shell.register_magic_function(pip, "line", "pip")
    for name in ("conda", "mamba", "micromamba", "uv"):
        shell.register_magic_function(download, "line", name)


def _explained(look_up: Any) -> Any:
    @functools.wraps(look_up)
    def explained(*arguments: Any, **options: Any) -> Any:
        try:
            return look_up(*arguments, **options)
        except socket.gaierror as error:
            raise socket.gaierror(error.errno, f"{error.strerror} ({NO_NETWORK})") from None

    return explained


def _needs_network(arguments: list[str]) -> bool:
    return bool({"install", "download"} & set(arguments)) and not os.path.ismount(paths.WHEELHOUSE)


def main(arguments: list[str]) -> None:
    """The sandbox's `pip` command."""
    import importlib.util

    if _needs_network(arguments):
        sys.exit(_no_install())
    command = ["-m", "pip"]
    if importlib.util.find_spec("pip") is None:
        # Environments made by uv have no pip, but pip runs from its wheel.
        places = (Path(paths.WHEELHOUSE), Path(os.__file__).parent / "ensurepip" / "_bundled")
        wheels = [wheel for place in places for wheel in place.glob("pip-*.whl")]
        if not wheels:
            sys.exit(
                f"This environment has no pip. {install_advice('pip')}, or put its wheel in the wheelhouse."
            )
        command = [f"{wheels[0]}/pip"]
    os.execv(sys.executable, [sys.executable, "-P", *command, *arguments])
