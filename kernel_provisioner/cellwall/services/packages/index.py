"""Where packages come from: the index, proxy and credentials that the user has set for uv or for pip.

uv reads and merges its own files. One is replaced by a copy only to leave out what could make uv build a
package or install elsewhere, or because it lies in the project's folder, where a clone could plant it.
"""

import configparser
import json
import os
import re
import sys
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.services.packages.logins import use_authorities, use_keyring, with_login, with_stored_login

_SOURCES = ("index", "index-url", "extra-index-url", "find-links", "no-index")
_KEPT_FOR_PIP = (*_SOURCES, "index-strategy", "keyring-provider", "exclude-newer")  # In its table `pip`.
_LEFT_OUT = re.compile(
    r"(no-binary|upgrade|reinstall).*|.*(override|constraint|exclude)-dependencies|required-version|no-cache"
    r"|compile-bytecode"
)
_SOURCE_VARIABLES = ("UV_INDEX", "UV_DEFAULT_INDEX", "UV_INDEX_URL", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS")
_KEPT_VARIABLES = (
    *_SOURCE_VARIABLES,
    *(
        "UV_NATIVE_TLS",
        "UV_SYSTEM_CERTS",
        "UV_INSECURE_HOST",
        "UV_KEYRING_PROVIDER",
        "UV_HTTP_",
        "UV_OFFLINE",
    ),
    *("UV_EXCLUDE_NEWER", "UV_CREDENTIALS_DIR", "UV_CONFIG_FILE", "UV_NO_CONFIG", "UV_NO_SYSTEM_CONFIG"),
)
_TRUE = ("1", "true", "yes", "on", "y", "t")


def _unreadable(path: Path, error: Exception) -> SandboxError:
    # A parser's message may quote a line, and that line a password.
    why = error.strerror if isinstance(error, OSError) else "its syntax or its encoding is wrong"
    return SandboxError(ErrorCode.PACKAGE_UNAVAILABLE, f"{path} cannot be read: {why}.")


def _is_planted(path: Path, project: Path | None) -> bool:
    return project is not None and (path.is_relative_to(project) or path.resolve().is_relative_to(project))


def _files(candidates: Iterable[str | None]) -> list[Path]:
    paths = (Path(each).expanduser() for each in candidates if each)
    return [path for path in paths if path.is_absolute() and path.is_file()]


def _config_folders() -> tuple[list[str], str]:
    system = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")
    return system, os.environ.get("XDG_CONFIG_HOME") or "~/.config"


def _uv_files() -> dict[str, Path]:
    """Those that uv will read, each by the variable that leads it there."""
    system, user = _config_folders()
    places = {
        "XDG_CONFIG_DIRS": [*(f"{each}/uv/uv.toml" for each in system), "/etc/uv/uv.toml"],
        "XDG_CONFIG_HOME": [f"{user}/uv/uv.toml", "~/.config/uv/uv.toml"][: 1 if os.path.isabs(user) else 2],
    }
    if chosen := os.environ.get("UV_CONFIG_FILE"):
        places = {"UV_CONFIG_FILE": [os.path.join("/", chosen)]}
    elif os.environ.get("UV_NO_CONFIG", "").lower() in _TRUE:
        places = {}
    return {variable: found[0] for variable, each in places.items() if (found := _files(each))}


def _vetted(
    variable: str, path: Path, project: Path | None, scratch: Path, env: dict[str, str]
) -> dict[str, Any]:
    """Gives the settings that count. If any are left out, `env` is made to lead to a copy."""
    try:
        written = {} if _is_planted(path, project) else tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise _unreadable(path, error) from None
    kept = {key: value for key, value in written.items() if not _LEFT_OUT.fullmatch(key)}
    if isinstance(pip := kept.get("pip"), dict):
        kept["pip"] = {key: value for key, value in pip.items() if key in _KEPT_FOR_PIP}
    if kept != written or not written:
        (copy := scratch / variable / "uv/uv.toml").parent.mkdir(parents=True)
        copy.write_text("".join(f"{json.dumps(key)} = {_toml(value)}\n" for key, value in kept.items()))
        env[variable] = str(copy if variable == "UV_CONFIG_FILE" else scratch / variable)
        if variable == "XDG_CONFIG_HOME" and written:  # keyring has its settings there too.
            for other in set(path.parents[1].iterdir()) - {path.parent}:
                (scratch / variable / other.name).symlink_to(other)
    return kept | (kept["pip"] if isinstance(pip, dict) else {})


def _pip_settings(python: str | None, project: Path | None) -> dict[str, str]:
    (system, user), chosen = _config_folders(), os.environ.get("PIP_CONFIG_FILE")
    settings: dict[str, str] = {}
    users = [] if chosen and os.path.exists(chosen) else ["~/.pip/pip.conf", f"{user}/pip/pip.conf"]
    own = python and str(Path(python).parent.parent / "pip.conf")
    candidates = [*(f"{each}/pip/pip.conf" for each in system), "/etc/pip.conf", *users, own, chosen]
    parser = configparser.RawConfigParser(strict=False)
    files = [each for each in _files(candidates) if not _is_planted(each, project)]
    for path in () if chosen == os.devnull else files:
        try:
            parser.read_string(path.read_text("utf-8-sig"))
        except (OSError, ValueError, configparser.Error) as error:
            raise _unreadable(path, error) from None
    for section in filter(parser.has_section, ("global", "install")):
        settings |= {key.replace("_", "-").lstrip("-"): value for key, value in parser.items(section)}
    variables = (name for name in os.environ if name.startswith("PIP_") and os.environ[name])
    return settings | {name[4:].lower().replace("_", "-"): os.environ[name] for name in variables}


def _from_pip(pip: Mapping[str, str]) -> dict[str, str]:
    """As variables, since an address may hold a password, and anyone can read a program's arguments."""
    variables = {"UV_INDEX_URL": pip.get("index-url", "")}
    for key, name, between in (
        ("extra-index-url", "UV_EXTRA_INDEX_URL", " "),
        ("find-links", "UV_FIND_LINKS", ","),
    ):
        places = map(os.path.expanduser, pip.get(key, "").split())
        # pip passes over a folder that is not there, and uv would fail.
        usable = (each for each in places if "://" in each.removeprefix("file://") or _is_there(each))
        variables[name] = between.join(usable)
    return {name: value for name, value in variables.items() if value}


def _is_there(place: str) -> bool:
    return (path := place.removeprefix("file://")).startswith("/") and os.path.exists(path)


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {_toml(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False, default=str)


@dataclass(frozen=True)
class Setup:
    options: list[str]
    env: dict[str, str]  # For uv, which is run in `/`.
    files: list[dict[str, Any]]  # What uv's files say, the user's first.

    def _listed(self, variable: str, key: str, between: str | None = None) -> list[str]:
        return [*filter(None, self.env.get(variable, "").split(between))] + [
            each for settings in self.files for each in settings.get(key, ())
        ]

    def setting(self, key: str) -> Any:
        variable = self.env.get(f"UV_{key.upper().replace('-', '_')}")
        return variable or next((each[key] for each in self.files if key in each), None)

    def _with_login(self, address: str, name: str = "") -> str:
        if named := re.fullmatch(r"([\w.-]+)=(.+)", address):
            name, address = named.groups()
        start = f"UV_INDEX_{re.sub('[^A-Z0-9]', '_', name.upper())}_"
        login = [self.env.get(start + each, "") for each in ("USERNAME", "PASSWORD")]
        address = with_login(address, *login) if any(login) else address
        return (
            with_stored_login(address, self.env)
            if self.setting("keyring-provider") == "subprocess"
            else address
        )

    @cached_property
    def indexes(self) -> list[str | None]:
        """In uv's order. None is the public one."""
        if "--no-index" in self.options or self.setting("no-index"):
            return []
        tables = [each for settings in self.files for each in settings.get("index", ())]
        named = [(self._with_login(each["url"], each.get("name", "")), each) for each in tables]
        first = [*self.env.get("UV_INDEX", "").split()]
        first += [url for url, each in named if not (each.get("default") or each.get("explicit"))]
        last = self.env.get("UV_DEFAULT_INDEX") or self.env.get("UV_INDEX_URL")
        last = last or next((url for url, each in named if each.get("default")), self.setting("index-url"))
        found = [*first, *self._listed("UV_EXTRA_INDEX_URL", "extra-index-url"), last]
        return [each and self._with_login(each) for each in found]

    @property
    def links(self) -> list[str]:
        return self._listed("UV_FIND_LINKS", "find-links", ",")

    @property
    def insecure_hosts(self) -> list[str]:
        return self._listed("UV_INSECURE_HOST", "allow-insecure-host")


def without_project(project: Path | None) -> dict[str, str]:
    """This process's variables, with no folder of the project's on PATH."""
    folders = (each for each in os.get_exec_path() if each.startswith("/"))
    own = os.path.dirname(sys.executable)
    kept = (each for each in folders if each == own or not _is_planted(Path(each), project))
    return dict(os.environ, PATH=os.pathsep.join(kept))


def uv_setup(python: str | None, project: Path | None, scratch: Path) -> Setup:
    """pip's sources count only if uv has none. `python` is one whose pip.conf can be trusted."""
    env = {
        name: value
        for name, value in without_project(project).items()
        if name.startswith(_KEPT_VARIABLES) or not name.startswith(("UV_", "PYTHON", "VIRTUAL_ENV", "CONDA_"))
    }
    files = [_vetted(*each, project, scratch, env) for each in _uv_files().items()][::-1]
    keys = {key for each in files for key in each}
    pip, options = _pip_settings(python, project), []
    if keys.isdisjoint(_SOURCES) and env.keys().isdisjoint(_SOURCE_VARIABLES):
        env |= _from_pip(pip)
        if "index-strategy" not in keys:
            env.setdefault("UV_INDEX_STRATEGY", "unsafe-best-match")  # As pip chooses between indexes.
        if pip.get("no-index", "").lower() in _TRUE:
            options.append("--no-index")
        if pip.get("keyring-provider") != "disabled" and "keyring-provider" not in keys:
            use_keyring(env, python)
    if pip.get("trusted-host") and "allow-insecure-host" not in keys:
        env.setdefault("UV_INSECURE_HOST", " ".join(pip["trusted-host"].split()))
    for key, names in {"client-cert": ["SSL_CLIENT_CERT"], "proxy": ["HTTP_PROXY", "HTTPS_PROXY"]}.items():
        for name in names if pip.get(key) else ():
            env.setdefault(name, os.path.expanduser(pip[key]))
    use_authorities(env, pip.get("cert"), scratch / "authorities.pem")
    return Setup(options, env, files)
