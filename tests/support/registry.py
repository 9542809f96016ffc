"""Debian's docker-registry, with TLS and a login, in a network namespace of the caller's own."""

import base64
import json
import socket
import subprocess
from contextlib import contextmanager, suppress

from support.kernels import wait_until
from support.small_world import PUBLIC

HOST = "registry.test:5000"
LOGIN = "ada:registry-password"
_HASHED = "ada:$2b$04$ESSpFPglkLOGCGp52BNGPOiiOyqhJpuYzK/BtKPONhw97QXzetG46"


def log_in(folder):
    """As `docker login` leaves it. Gives the variables that make this the user's."""
    folder.mkdir(exist_ok=True)
    auths = {HOST: {"auth": base64.b64encode(LOGIN.encode()).decode()}}
    (folder / "config.json").write_text(json.dumps({"auths": auths}))
    return {"DOCKER_CONFIG": str(folder)}


def push(source, name, *options):
    command = [
        "skopeo",
        "copy",
        "--quiet",
        f"--dest-creds={LOGIN}",
        *options,
        source,
        f"docker://{HOST}/{name}",
    ]
    subprocess.run(command, check=True)


def _is_up():
    with suppress(OSError), socket.create_connection((PUBLIC, 5000)):
        return True


@contextmanager
def registry(folder, authority):
    """Gives the file of its log."""
    (folder / "tls.pem").write_bytes(authority.chain_for(HOST.partition(":")[0]))
    (folder / "logins").write_text(_HASHED)
    config = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": str(folder / "blobs")}},
        "auth": {"htpasswd": {"realm": "tests", "path": str(folder / "logins")}},
        "http": {
            "addr": f"{PUBLIC}:5000",
            "tls": dict.fromkeys(("certificate", "key"), str(folder / "tls.pem")),
        },
    }
    (folder / "config.yml").write_text(json.dumps(config))
    with (log := folder / "log").open("wb") as file:
        process = subprocess.Popen(
            ["docker-registry", "serve", folder / "config.yml"], stdout=file, stderr=subprocess.DEVNULL
        )
    try:
        wait_until(_is_up)
        yield log
    finally:
        process.kill()
        process.wait()
