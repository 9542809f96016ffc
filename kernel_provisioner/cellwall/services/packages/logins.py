"""Has uv trust the authorities, and ask the keyring, that the user's pip would."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit

from cellwall.model.locations import SYSTEM_AUTHORITIES

_BUNDLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
_PATIENCE = 60


def with_login(address: str, user: str, password: str) -> str:
    url = urlsplit(address)
    login = f"{quote(user, safe='')}:{quote(password, safe='')}"
    return url._replace(netloc=f"{login}@{url.netloc.rpartition('@')[2]}").geturl()


def use_authorities(env: dict[str, str], chosen: str | None, bundle: Path) -> None:
    """uv reads one file, so `bundle` is given all that are named, or else the system's."""
    named = [Path(each).expanduser() for each in (*map(env.get, _BUNDLES), chosen) if each]
    files = [each for path in named for each in (path.glob("*.0") if path.is_dir() else [path])]
    files = list(filter(Path.is_file, files)) or list(filter(Path.is_file, map(Path, SYSTEM_AUTHORITIES)))[:1]
    if files:
        bundle.write_bytes(b"\n".join(each.read_bytes() for each in dict.fromkeys(files)))
        env["SSL_CERT_FILE"] = str(bundle)


def use_keyring(env: dict[str, str], python: str | None) -> None:
    """pip also imports the one in its own environment, and asks it for a user's name, which uv does not."""
    beside = [os.path.dirname(each) for each in (python, sys.executable) if each]
    if (program := shutil.which("keyring", path=os.pathsep.join([env["PATH"], *beside]))) is None:
        return
    env["PATH"] += os.pathsep + os.path.dirname(program)
    for name in {"UV_INDEX_URL", "UV_EXTRA_INDEX_URL"} & env.keys():
        env[name] = " ".join(with_stored_login(each, env) for each in env[name].split())


def with_stored_login(address: str, env: dict[str, str]) -> str:
    url = urlsplit(address)
    question = ["get"] if url.username else ["--mode", "creds", "--output", "json", "get"]
    services = (address.replace(url.netloc, host := url.netloc.rpartition("@")[2], 1), host)
    for service in services if url.scheme.startswith("http") and url.password is None else ():
        command = ["keyring", *question, service, *filter(None, [user := unquote(url.username or "")])]
        with suppress(OSError, subprocess.SubprocessError, ValueError, KeyError):
            said = subprocess.check_output(
                command,
                cwd="/",
                env=env,
                stdin=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                timeout=_PATIENCE,
            )
            login = {"username": user, "password": said.decode().rstrip("\n")} if user else json.loads(said)
            return with_login(address, login["username"], login["password"])
    return address
