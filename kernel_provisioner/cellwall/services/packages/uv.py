"""Runs uv, for wheels only. It refuses a dependency by URL, so no wheel's metadata can name a source."""

import re
import subprocess
import tomllib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.requirements import name_of
from cellwall.services.packages.index import uv_setup

_LOOK_EVERY = 2
_MOST_SAID = 1200
_NO_WHEEL = re.compile(r"Wheels are required for `([\w.-]+)`|([\w.-]+)\S* ha(?:s|ve) no (?:usable )?wheels")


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


def _explained(said: str) -> SandboxError:
    """The guest reads this, so it names no address of the index's, which may hold a password or a token."""
    text = " ".join(re.sub(r"[×╰─▶│├]", " ", re.sub(r"(?m)^(Using|warning:) .*", "", said)).split())
    if "URL dependenc" in text:
        text = "One of these packages depends on a URL, and packages come only by name, from the index."
    elif lacking := _NO_WHEEL.search(text):
        text = (
            f"{lacking[1] or lacking[2]} has no wheel for this Python and machine, and building one would "
            "run its code on the host. Choose a version that has one, or install it on the host if you "
            "trust it."
        )
    text = re.sub(r"\b[a-z+]+://[^\s`)]*", "the index", text).removeprefix("error: ")
    return SandboxError(ErrorCode.PACKAGE_UNAVAILABLE, f"Nothing was installed. {text[:_MOST_SAID]}")


class Uv:
    def __init__(self, python: str, project: Path | None, scratch: Path, watch: Callable[[], None]) -> None:
        """`watch` is called now and then while uv runs, and raises to stop it."""
        from uv import find_uv_bin

        options, self._env = uv_setup(python, project, scratch)
        self._scratch = scratch
        self._watch = watch
        self._program = find_uv_bin()
        self._options = [
            *("--python", python, "--no-python-downloads", "--only-binary", ":all:", "--no-sources"),
            *(*options, "--cache-dir", str(scratch / "cache"), "--color", "never"),
        ]

    def _run(self, action: str, *arguments: str | Path) -> str:
        command = [self._program, "pip", action, *self._options, *arguments]
        with subprocess.Popen(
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
        (path := self._scratch / name).write_text("\n".join(lines))
        return path

    def plan(self, wanted: list[str], bounds: list[str], present: Path, upgrade: bool) -> list[str]:
        """What it would install, as name==version. `present` holds the records of what is there."""
        upgraded = [f"--upgrade-package={name_of(each)}" for each in wanted] if upgrade else []
        files = ("-r", self._listed("wanted.txt", wanted), "-c", self._listed("bounds.txt", bounds))
        said = self._run("install", "--dry-run", "--target", present, *files, *upgraded)
        return re.findall(r"(?m)^ [+~] ([A-Za-z0-9][\w.-]*==[\w.+!-]+)", said)

    def look_up(self, pins: list[str]) -> list[Release]:
        lock = self._scratch / "pylock.toml"
        options = ("--no-deps", "--generate-hashes", "--format", "pylock.toml", "--quiet", "-o", lock)
        self._run("compile", self._listed("pins.txt", pins), *options)
        return [
            Release(each["name"], each["version"], list(map(_wheel, each.get("wheels", ()))))
            for each in tomllib.loads(lock.read_text())["packages"]
        ]

    def unpack(self, release: Release, target: Path) -> None:
        """uv holds the wheel to its digest."""
        digests = "".join(f" --hash=sha256:{each.sha256}" for each in release.wheels if each.sha256)
        listed = self._listed("one.txt", [f"{release.name}=={release.version}{digests}"])
        self._run("install", "--no-deps", "--link-mode", "hardlink", "--target", target, "-r", listed)


def _wheel(entry: dict[str, Any]) -> Wheel:
    name = entry.get("name") or unquote(
        (entry.get("url") or entry["path"]).partition("?")[0].rpartition("/")[2]
    )
    return Wheel(name, entry.get("hashes", {}).get("sha256", ""), entry.get("size"))
