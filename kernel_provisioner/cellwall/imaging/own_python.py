"""Runs the host's sealed Python inside an image, which may have another C library or none.

The sealed tree is mounted in the kit. Its own loader starts its Python, and is told where the libraries are.
No path in that command says "python", so that an agent's `pkill python` spares the sandbox.
"""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path

from cellwall.sealing.contents import guest_path
from cellwall.sealing.environment import Environment
from cellwall.sealing.libraries import read_linkage
from cellwall.store.images import Image
from cellwall_guest.protocol import kit, paths

_OWN = f"{paths.PROGRAM}/own"  # A virtual environment on it.
_TRIPLET = f"{os.uname().machine}-linux-gnu"
_USUAL = (f"/usr/lib/{_TRIPLET}", f"/lib/{_TRIPLET}", "/usr/lib64", "/lib64", "/usr/local/lib", "/usr/lib")


def _sealed(path: str) -> str:
    return kit.SEALED + guest_path(os.path.realpath(path))


@dataclass(frozen=True)
class OwnPython:
    image: Image
    environment: Environment

    @property
    def _libraries(self) -> list[str]:
        named = self.image.env.get("LD_LIBRARY_PATH", "").split(":")
        base = guest_path(os.path.realpath(f"{self.environment.base_prefix}/lib"))
        folders = dict.fromkeys([*filter(None, named), base, *map(os.path.realpath, _USUAL)])
        return [each for each in folders if os.path.isdir(f"{self.image.root}{each}")]

    @property
    def _loading(self) -> list[str]:
        folders = ":".join(f"{_OWN}/libraries/{number}" for number in range(len(self._libraries)))
        return [f"{_OWN}/loader", "--inhibit-cache", "--library-path", folders]

    @property
    def command(self) -> list[str]:
        return [*self._loading, f"{_OWN}/bin/cellwall"]

    @property
    def shell(self) -> list[str]:
        return [*self._loading, _sealed("/bin/bash")]

    def write(self, program: Path) -> None:
        """`program` is the kit's folder."""
        own, environment = program / Path(_OWN).name, self.environment
        for folder in ("libraries", "bin", environment.site):
            (own / folder).mkdir(parents=True)
        for number, folder in enumerate(self._libraries):
            (own / "libraries" / str(number)).symlink_to(kit.SEALED + folder)
        linkage = read_linkage(real := os.path.realpath(environment.executable))
        assert linkage is not None and linkage.loader is not None
        (own / "loader").symlink_to(_sealed(linkage.loader))
        (own / "bin" / "cellwall").symlink_to(_sealed(real))
        (own / "pyvenv.cfg").write_text(f"home = {_sealed(f'{environment.base_prefix}/bin')}\n")
        stdlib = os.path.realpath(environment.stdlib)
        added = [
            _sealed(each)
            for each in environment.path
            if each.endswith("-packages") or not Path(os.path.realpath(each)).is_relative_to(stdlib)
        ]
        (own / environment.site / "sealed.pth").write_text(
            f"import site, sys; sys.executable = '{paths.PROGRAM}/bin/python'; "
            f"list(map(site.addsitedir, {added!a}))\n"
        )


def script(command: list[str]) -> str:
    return f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n'
