"""Makes an environment.yml's environment with the user's conda, mamba or micromamba.

On the host that tool only solves and downloads. Linking runs the packages' own scripts and Python, so it is
done in a workshop.
"""

import json
import os
import re
import shutil
import subprocess
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import yaml
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from cellwall.model.units import counted
from cellwall.sandbox.job import say
from cellwall.sealing.environment import OLDEST_RELEASE
from cellwall.services.environments.plan import Plan, ProjectFiles
from cellwall.services.environments.pythons import allows_a_usable_python, too_old
from cellwall.services.packages.index import without_project
from cellwall.services.packages.orders import unavailable
from cellwall.services.packages.shelf import Shelf

_CHANNEL = re.compile(r"[A-Za-z0-9][\w./-]*|https?://[\w.:@%/-]+")
_SPEC = re.compile(r"(?:(.+)::)?([A-Za-z0-9_][\w.-]*)([\w.*<>=!~|,+ -]*)")
_MOST_SPECS = 2000


def _check_python(versions: str) -> None:
    """`python=3.9` and `python 3.9` mean any 3.9."""
    loose = re.match(r"\s*=?\s*(\d+(?:\.\d+){0,2})", versions)
    try:
        wanted = SpecifierSet(f"=={loose[1]}.*" if loose else versions)
    except InvalidSpecifier:
        return  # The solver will tell.
    if not allows_a_usable_python(wanted):
        raise too_old(f"it asks for python{versions}")


def read_file(plan: Plan, files: ProjectFiles, name: str) -> list[str]:
    """Gives the lines that are for pip."""
    try:
        written = (
            yaml.load(files.text(plan.folder / name), yaml.BaseLoader) or {}
        )  # All as text: 3.10 is not 3.1.
    except yaml.YAMLError as error:
        raise ValueError(f"it is not valid YAML: {error}") from None
    listed, for_pip = written.get("dependencies") or [], []
    if not isinstance(listed, list) or len(listed) > _MOST_SPECS:
        raise ValueError(f"`dependencies` must be a list of at most {_MOST_SPECS}")
    channels = written.get("channels") or []
    plan.channels = [
        each for each in ([channels] if isinstance(channels, str) else channels) if each != "nodefaults"
    ]
    for each in listed:
        if isinstance(each, dict) and "pip" in each:
            for_pip += [line for line in each["pip"] or () if isinstance(line, str)]
        elif isinstance(each, str) and (spec := _SPEC.fullmatch(each.strip())):
            plan.conda.append(spec[0])
            plan.channels += [spec[1]] if spec[1] and spec[1] not in plan.channels else []
            if spec[2].lower() == "python":
                _check_python(spec[3])
        else:
            raise ValueError(
                f"{ascii(each)[:100] if isinstance(each, str) else 'an entry'} is not a conda package"
            )
    for each in plan.channels:
        if not isinstance(each, str) or not _CHANNEL.fullmatch(each) or ".." in each:
            raise ValueError("a channel must be a name, or an address on the web")
    plan.conda.append(f"python>={OLDEST_RELEASE}")
    plan.version = f"{OLDEST_RELEASE}.0"  # Until it is solved.
    if not isinstance(variables := written.get("variables") or {}, dict):
        raise ValueError("`variables` must give a value for each name")
    for variable, value in variables.items():
        if (
            not re.fullmatch(r"[A-Za-z_]\w*", variable, re.ASCII)
            or not isinstance(value, str)
            or "\0" in value
        ):
            raise ValueError(f"{ascii(variable)[:100]} is not a variable with one value")
    plan.variables = variables
    return for_pip


def _empty(prefix: Path) -> Path:
    """An environment to install into. `create` would add it to the user's own list."""
    (prefix / "conda-meta").mkdir(parents=True)
    (prefix / "conda-meta/history").touch()
    return prefix


def _last_words(done: "subprocess.CompletedProcess[str]") -> str:
    """A channel's address may hold a password or a token."""
    lines = re.sub(r"(?<=://)[^/\s]*@|/t/[^/\s]+", "", done.stderr.strip() or done.stdout).splitlines()[-30:]
    return "\n".join("".join(filter(str.isprintable, line)) for line in lines)[-2500:]


@dataclass(frozen=True)
class Tool:
    path: str
    env: dict[str, str]

    @staticmethod
    def find(project: Path) -> "Tool":
        env = without_project(project)
        named = (env.get("MAMBA_EXE"), "micromamba", "mamba", env.get("CONDA_EXE"), "conda")
        found = (shutil.which(each, path=env["PATH"]) for each in named if each)
        if (path := next(filter(None, found), None)) is None:
            raise ValueError("it needs conda, mamba or micromamba, and none is on Jupyter's PATH")
        return Tool(os.path.realpath(path), env)

    def _run(self, *arguments: str, **variables: str) -> "subprocess.CompletedProcess[str]":
        streams: dict[str, Any] = {"stdin": subprocess.DEVNULL, "capture_output": True, "errors": "replace"}
        return subprocess.run([self.path, *arguments], cwd="/", env=self.env | variables, **streams)

    def own_channels(self) -> list[str]:
        answers = (self._run("config", verb, "channels", "--json") for verb in ("list", "--show"))
        return next(
            (json.loads(each.stdout).get("channels", []) for each in answers if not each.returncode), []
        )

    def solve(self, plan: Plan, shelf: Shelf) -> list[str]:
        """Downloads the packages too. Gives each one's URL with its digest, in the order of linking."""
        cache, name = shelf.home.conda, os.path.basename(self.path)
        channels = [f"--channel={each}" for each in plan.channels]
        command = ["install", "--yes", f"--prefix={_empty(shelf.new_folder())}", *channels, *plan.conda]
        run = partial(
            self._run, *command, *["--override-channels"] * bool(channels), CONDA_PKGS_DIRS=str(cache)
        )
        say(f"{name}: solving")
        if (done := run("--dry-run", "--json")).returncode:
            done = run("--dry-run")  # It explains itself only in words.
            raise unavailable(f"{name} could not solve it:\n{_last_words(done)}")
        linked = json.loads(done.stdout)["actions"]["LINK"]
        shelf.check_policy(each["name"] for each in linked)
        say(f"{name}: downloading {counted(len(linked), 'package')}")
        if (done := run("--download-only")).returncode:
            raise unavailable(f"{name} could not download it:\n{_last_words(done)}")
        os.utime(cache)
        records = (
            each
            if "url" in each
            else json.loads((cache / each["dist_name"] / "info/repodata_record.json").read_bytes())
            for each in linked
        )
        return [f"{each['url']}#{each['md5']}" if each.get("md5") else each["url"] for each in records]

    def link(self, urls: list[str], prefix: Path, shelf: Shelf) -> None:
        say(f"{os.path.basename(self.path)}: installing {counted(len(urls), 'package')} in a sandbox")
        (listing := shelf.new_folder() / "explicit.txt").write_text("\n".join(["@EXPLICIT", *urls, ""]))
        own = Path(self.path).parent.parent
        parts = ("bin", "lib", "condabin", "share") if (own / "conda-meta").is_dir() else ()
        env = {"CONDA_PKGS_DIRS": f"/tmp/pkgs,{shelf.home.conda}", "MAMBA_ROOT_PREFIX": "/tmp/root"}
        with shelf.counting(_empty(prefix)):
            outcome = shelf.workshop.run(
                [
                    self.path,
                    "install",
                    "--yes",
                    "--quiet",
                    "--offline",
                    f"--prefix={prefix}",
                    f"--file={listing}",
                ],
                shown=[self.path, str(listing), str(shelf.home.conda), *(str(own / part) for part in parts)],
                writable=[str(prefix)],
                env=env,
            )
        if outcome.status:
            raise unavailable(
                f"The conda packages could not be installed. It ended with:\n{outcome.last_words}"
            )
