"""Makes a wheel from a path, a URL or a repository, inside the sandbox and with no more than its grants."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import urllib.request
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from cellwall_guest.protocol import building, paths

_LAST_LINES = 25


class Unmade(Exception):
    pass


def _run(command: list[str], what: str, **options: Any) -> str:
    env = os.environ | {"GIT_TERMINAL_PROMPT": "0"}
    streams: dict[str, Any] = {
        "stdin": subprocess.DEVNULL,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.STDOUT,
    }
    done = subprocess.run(command, env=env, errors="replace", **streams, **options)
    if done.returncode:
        raise Unmade("\n".join([f"{what}:", *done.stdout.splitlines()[-_LAST_LINES:]]))
    return str(done.stdout.strip())


class Making:
    """One source. Its methods raise Unmade."""

    def __init__(self, told: dict[str, Any], scratch: Path) -> None:
        self._is_editable: bool = told["is_editable"]
        self._scratch = scratch
        self.identity = ""  # What a wheel that was made before must have been made from.
        place, _, fragment = (
            told["place"].partition("#") if "://" in told["place"] else (told["place"], "", "")
        )
        try:
            self._path, self.origin = self._obtain(place)
        except OSError as error:
            raise Unmade(f"{place} cannot be fetched: {error}") from None
        if self._path.is_file():
            with self._path.open("rb") as file:
                self.identity = hashlib.file_digest(file, "sha256").hexdigest()
        if told["hashes"] and self.identity not in told["hashes"]:
            raise Unmade(f"{place} does not have one of the hashes that are named for it.")
        if inner := parse_qs(fragment).get("subdirectory"):
            self._path, self.origin["subdirectory"] = self._path / inner[0], inner[0]

    def _obtain(self, place: str) -> tuple[Path, dict[str, Any]]:
        url = urlsplit(place)
        plain = url._replace(netloc=url.netloc.rpartition("@")[2])
        if url.scheme.startswith("git+"):
            path, _, revision = url.path.partition("@")
            address, folder = url._replace(scheme=url.scheme[4:], path=path), str(self._scratch / "clone")
            what = f"{plain.geturl()} cannot be cloned"
            _run(["git", "clone", "--quiet", "--", address.geturl(), folder], what)
            _run(["git", "checkout", "--quiet", unquote(revision) or "HEAD", "--"], what, cwd=folder)
            if os.path.exists(f"{folder}/.gitmodules"):
                _run(["git", "submodule", "update", "--quiet", "--init", "--recursive"], what, cwd=folder)
            self.identity, self._is_editable = _run(["git", "rev-parse", "HEAD"], what, cwd=folder), False
            known = {"vcs": "git", "commit_id": self.identity}
            return Path(folder), {"url": address._replace(netloc=plain.netloc).geturl(), "vcs_info": known}
        if url.scheme in ("http", "https"):
            target = self._scratch / (os.path.basename(unquote(url.path)) or "source")
            with urllib.request.urlopen(place) as response, target.open("wb") as file:
                shutil.copyfileobj(response, file)
            return target, {"url": plain.geturl(), "archive_info": {}}
        found = Path(unquote(url.path) if url.scheme == "file" else place).expanduser()
        # Through /workspace/.. too, which leads to the project only once that has been resolved.
        if not (found := found.resolve()).exists():
            raise Unmade(f"There is no {place}.")
        kind = {"dir_info": {"editable": self._is_editable}} if found.is_dir() else {"archive_info": {}}
        return found, {"url": found.as_uri(), **kind}

    def build(self, sites: list[str] | None, given: list[str]) -> Path | list[str]:
        """Gives the wheel, or all that it needs first. Without `sites`, it uses what is installed."""
        if self._path.suffix == ".whl":
            return self._path
        (out := self._scratch / os.urandom(4).hex()).mkdir()
        own = [each for each in sys.path if re.search(r"-packages$", each) or each == paths.PACKAGES]
        is_isolated = sites is not None
        task = building.Task(
            str(self._path),
            sites if sites is not None else own,
            given if is_isolated else None,
            self._is_editable,
            str(out),
        )
        command = [sys.executable, "-I", "-S", f"{paths.PROGRAM}/cellwall_guest/builder.py", task.to_json()]
        _run(command, f"The build of {self.origin['url']} failed. It had no network, and ended with")
        if (answer := out / building.ANSWER).exists():
            return list(json.loads(answer.read_bytes())["needs"])
        return next(out.glob("*.whl"))
