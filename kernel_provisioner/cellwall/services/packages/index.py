"""Where packages come from: the index, proxy and credentials that the user has set for uv or for pip.

uv is given these settings and no others, since another could make it build a package. None is read from the
project's folder, where a clone or an export could plant one.
"""

import configparser
import json
import os
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from cellwall.model.errors import ErrorCode, SandboxError

_SOURCES = ("index", "index-url", "extra-index-url", "find-links", "no-index")
_SHARED = (*_SOURCES, "index-strategy", "keyring-provider", "exclude-newer")
_TOP_ONLY = (
    "native-tls",
    "system-certs",
    "allow-insecure-host",
    "offline",
    "http-proxy",
    "https-proxy",
    "no-proxy",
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
    *("UV_EXCLUDE_NEWER", "UV_CREDENTIALS_DIR"),
)
_TRUE = ("1", "true", "yes", "on", "y", "t")


def _unreadable(path: Path, error: Exception) -> SandboxError:
    # A parser's message may quote a line, and that line a password.
    why = error.strerror if isinstance(error, OSError) else "its syntax or its encoding is wrong"
    return SandboxError(ErrorCode.PACKAGE_UNAVAILABLE, f"{path} cannot be read: {why}.")


def _files(candidates: list[str | None], project: Path | None) -> Iterator[Path]:
    for path in (Path(each).expanduser() for each in candidates if each):
        is_planted = project is not None and (
            path.is_relative_to(project) or path.resolve().is_relative_to(project)
        )
        if path.is_absolute() and path.is_file() and not is_planted:
            yield path


def _config_folders() -> tuple[list[str], str]:
    system = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")
    return system, os.environ.get("XDG_CONFIG_HOME") or "~/.config"


def _uv_settings(project: Path | None) -> dict[str, Any]:
    system, user = _config_folders()
    settings: dict[str, Any] = {}
    usual = ["/etc/uv/uv.toml", *(f"{each}/uv/uv.toml" for each in (*system, user))]
    chosen = os.environ.get("UV_CONFIG_FILE")
    is_off = os.environ.get("UV_NO_CONFIG", "").lower() in _TRUE
    for path in _files([chosen] if chosen or is_off else list(usual), project):
        try:
            written = tomllib.loads(path.read_text("utf-8-sig"))
        except (OSError, ValueError) as error:
            raise _unreadable(path, error) from None
        for table, keys in ((written, (*_SHARED, *_TOP_ONLY)), (written.get("pip", {}), _SHARED)):
            settings |= {key: table[key] for key in keys if key in table}
    return settings


def _pip_settings(python: str, project: Path | None) -> dict[str, str]:
    (system, user), chosen = _config_folders(), os.environ.get("PIP_CONFIG_FILE")
    settings: dict[str, str] = {}
    users = [] if chosen and os.path.exists(chosen) else ["~/.pip/pip.conf", f"{user}/pip/pip.conf"]
    own = str(Path(python).parent.parent / "pip.conf")
    candidates = [*(f"{each}/pip/pip.conf" for each in system), "/etc/pip.conf", *users, own, chosen]
    parser = configparser.RawConfigParser(strict=False)
    for path in () if chosen == os.devnull else _files(candidates, project):
        try:
            parser.read_string(path.read_text("utf-8-sig"))
        except (OSError, ValueError, configparser.Error) as error:
            raise _unreadable(path, error) from None
    for section in filter(parser.has_section, ("global", "install")):
        settings |= {key.replace("_", "-").lstrip("-"): value for key, value in parser.items(section)}
    variables = (name for name in os.environ if name.startswith("PIP_") and os.environ[name])
    return settings | {name[4:].lower().replace("_", "-"): os.environ[name] for name in variables}


def _from_pip(pip: Mapping[str, str]) -> dict[str, Any]:
    settings: dict[str, Any] = {"index-strategy": "unsafe-best-match"}  # As pip chooses between indexes.
    if pip.get("index-url"):
        settings["index-url"] = pip["index-url"]
    if pip.get("no-index", "").lower() in _TRUE:
        settings["no-index"] = True
    for key in ("extra-index-url", "find-links"):
        places = map(os.path.expanduser, pip.get(key, "").split())
        # pip passes over a folder that is not there, and uv would fail.
        settings[key] = [each for each in places if "://" in each.removeprefix("file://") or _is_there(each)]
    return settings


def _is_there(place: str) -> bool:
    return (path := place.removeprefix("file://")).startswith("/") and os.path.exists(path)


def _toml(value: object) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {_toml(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return json.dumps(value, ensure_ascii=False, default=str)


def uv_setup(python: str, project: Path | None) -> tuple[str, dict[str, str]]:
    """The text of a uv.toml, and the variables to run uv with. pip's sources count only if uv has none."""
    settings, pip = _uv_settings(project), _pip_settings(python, project)
    env = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(_KEPT_VARIABLES) or not name.startswith(("UV_", "PYTHON", "VIRTUAL_ENV", "CONDA_"))
    }
    if not (settings.keys() & _SOURCES or env.keys() & _SOURCE_VARIABLES):
        settings = _from_pip(pip) | settings
    if hosts := pip.get("trusted-host", "").split():
        settings.setdefault("allow-insecure-host", hosts)
    for key, names in {
        "cert": ["SSL_CERT_FILE"],
        "client-cert": ["SSL_CLIENT_CERT"],
        "proxy": ["HTTP_PROXY", "HTTPS_PROXY"],
    }.items():
        for name in names if pip.get(key) else ():
            env.setdefault(name, os.path.expanduser(pip[key]))
    return "".join(f"{key} = {_toml(value)}\n" for key, value in settings.items()), env
