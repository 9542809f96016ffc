"""Runs uv, for wheels only. It refuses a dependency by URL, so no wheel's metadata can name a source."""

import os
import re
import subprocess
import sys
import tomllib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from cellwall.backends.children import spawn
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.requirements import name_of
from cellwall.services.packages.index import Setup
from cellwall.services.packages.orders import unavailable, without_addresses

_LOOK_EVERY = 2
_NO_WHEEL = re.compile(
    r"Wheels are required for `([\w.-]+)`|(?<!\S)([A-Za-z0-9][\w.-]*)\S* ha(?:s|ve) no (?:usable )?wheels"
)


@dataclass(frozen=True)
class Wheel:
    name: str
    sha256: str  # Empty if the index gives none.
    size: int | None


@dataclass(frozen=True)
class Release:
    name: str
    version: str
    wheels: list[Wheel]  # Those that fit this machine.


class NoWheel(SandboxError):
    name: str
    said: str


def _explained(said: str) -> SandboxError:
    """The guest reads this, so it names no address of the index's, which may hold a password or a token."""
    text = " ".join(re.sub(r"[×╰─▶│├]", " ", re.sub(r"(?m)^(Using|warning:) .*", "", said)).split())
    if "URL dependenc" in text:
        text = "One of these packages depends on a URL. Install that one first, by its URL."
    text = without_addresses(text).removeprefix("error: ")
    if lacking := _NO_WHEEL.search(text):
        error = NoWheel(ErrorCode.PACKAGE_UNAVAILABLE, unavailable(text).message)
        error.name, error.said = name_of(next(filter(None, lacking.groups()))), text
        return error
    return unavailable(text)


class Uv:
    def __init__(
        self,
        setup: Setup,
        version: str,
        scratch: Path,
        watch: Callable[[], None],
        sources: Sequence[str] = (),
    ) -> None:
        """It chooses for this `version` of Python, which it never runs. `sources` are options that name more.

        `watch` is called now and then while uv runs, and raises to stop it.
        """
        from uv import find_uv_bin

        self._env = setup.env
        self._scratch = scratch
        self._watch = watch
        self._program = find_uv_bin()
        self._options = [
            *("--python", sys.executable, "--python-version", version, "--no-python-downloads"),
            *("--only-binary", ":all:", "--no-sources", *setup.options, *sources),
            *("--cache-dir", str(scratch / "cache"), "--color", "never"),
        ]

    def _run(self, action: str, *arguments: str | Path) -> str:
        command = [self._program, "pip", action, *self._options, *map(str, arguments)]
        with spawn(
            command,
            cwd="/",
            env=self._env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        ) as process:
            try:
                while True:
                    try:
                        said: str = process.communicate(timeout=_LOOK_EVERY)[0].decode(errors="replace")
                        break
                    except subprocess.TimeoutExpired:
                        self._watch()
            finally:
                process.kill()
        if process.returncode:
            raise _explained(said)
        return said

    def _listed(self, name: str, lines: Iterable[str]) -> Path:
        (path := self._scratch / f"{os.urandom(4).hex()}-{name}").write_text("\n".join(lines))
        return path

    def plan(
        self,
        wanted: list[str],
        bounds: list[str],
        present: Path,
        upgraded: list[str],
        *,
        is_alone: bool = False,
    ) -> list[str]:
        """What it would install, as name==version. `present` holds the records of what is there."""
        options = [f"--upgrade-package={each}" for each in upgraded] + ["--no-deps"] * is_alone
        files = ("-r", self._listed("wanted.txt", wanted), "-c", self._listed("bounds.txt", bounds))
        said = self._run("install", "--dry-run", "--target", present, *files, *options)
        return re.findall(r"(?m)^ [+~] ([A-Za-z0-9][\w.-]*==[\w.+!-]+)", said)

    def look_up(self, pins: list[str]) -> list[Release]:
        lock = self._scratch / f"pylock.{os.urandom(4).hex()}.toml"
        options = ("--no-deps", "--generate-hashes", "--format", "pylock.toml", "--quiet", "-o", lock)
        self._run("compile", self._listed("pins.txt", pins), *options)
        return [
            Release(each["name"], each["version"], list(map(_wheel, each.get("wheels", ()))))
            for each in tomllib.loads(lock.read_text())["packages"]
        ]

    def unpack(self, wheel: Release | Path, prefix: Path) -> None:
        """uv holds a release's wheel to its digest."""
        if isinstance(wheel, Path):
            line = wheel.as_uri()
        else:
            digests = "".join(f" --hash=sha256:{each.sha256}" for each in wheel.wheels if each.sha256)
            line = f"{wheel.name}=={wheel.version}{digests}"
        listed = self._listed("one.txt", [line])
        self._run("install", "--no-deps", "--link-mode", "hardlink", "--prefix", prefix, "-r", listed)


def wheel_name(entry: dict[str, Any]) -> str:
    """For an entry of a lock file."""
    place = entry.get("url") or entry["path"]
    return str(entry.get("name") or unquote(re.split("[?#]", place)[0].rpartition("/")[2]))


def _wheel(entry: dict[str, Any]) -> Wheel:
    return Wheel(wheel_name(entry), entry.get("hashes", {}).get("sha256", ""), entry.get("size"))
