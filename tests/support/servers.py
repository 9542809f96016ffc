"""Real servers, for a network namespace of the caller's own: PostgreSQL, a proxy and S3."""

import json
import os
import shutil
import signal
import socket
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

from support.isolation import require_isolation
from support.kernels import wait_until

# PostgreSQL refuses to run as root, which a namespace's user is, and Squid would change to another.
_AS_NOBODY = ["unshare", "--map-user=65534", "--map-group=65534"]
POSTGRESQL = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)


@contextmanager
def running(command, log, is_up, ending=signal.SIGKILL, **options):
    require_isolation()
    with (
        log.open("wb") as output,
        subprocess.Popen(command, stdout=output, stderr=output, **options) as server,
    ):
        try:
            wait_until(lambda: server.poll() is not None or is_up())
            assert server.poll() is None, log.read_text()
            yield
        finally:
            server.send_signal(ending)


def listens(address):
    with suppress(OSError), socket.create_connection(address, 1):
        return True
    return False


@contextmanager
def postgresql(folder, address, rules, password="unused", chain=None):
    """Its one user is `analyst`. `rules` is its pg_hba.conf, and `chain` its key and certificate."""
    data, tls = folder / "database", []
    (folder / "password").write_text(password)
    user = ["-U", "analyst", "--pwfile", folder / "password"]
    subprocess.run([*_AS_NOBODY, POSTGRESQL / "initdb", "--no-sync", *user, "-A", "trust", data], check=True)
    (data / "pg_hba.conf").write_text(rules + "\n")
    for name in ("server.key", "server.crt") if chain else ():
        (data / name).touch(0o600)
        (data / name).write_bytes(chain)
        tls = ["-l"]
    command = [*_AS_NOBODY, POSTGRESQL / "postgres", "-D", data, "-h", address, "-k", "", "-F", *tls]

    def is_ready():
        return subprocess.run([POSTGRESQL / "pg_isready", "-q", "-h", address]).returncode == 0

    with running(command, folder / "postgresql.log", is_ready, signal.SIGQUIT):
        yield


@contextmanager
def squid(folder, address, user, password, hosts):
    """On port 3128, with Debian's rules: tunnels only to port 443. It alone knows `hosts`. Gives its log."""
    hashed = subprocess.run(["openssl", "passwd", "-apr1", password], capture_output=True, text=True).stdout
    (folder / "logins").write_text(f"{user}:{hashed}")
    (folder / "hosts").write_text("".join(f"{each} {name}\n" for name, each in hosts.items()))
    (folder / "squid.conf").write_text(f"""
        http_port {address}:3128
        auth_param basic program /usr/lib/squid/basic_ncsa_auth {folder}/logins
        acl known proxy_auth REQUIRED
        acl secure port 443
        acl blocked dstdomain blocked.test
        http_access deny blocked
        http_access deny CONNECT !secure
        http_access allow known
        hosts_file {folder}/hosts
        access_log stdio:{folder}/access.log
        cache_log {folder}/cache.log
        cache deny all
        pid_filename none
        pinger_enable off
        visible_hostname proxy.test
    """)
    program = shutil.which("squid", path="/usr/sbin")
    command = [*_AS_NOBODY, program, "-N", "-n", f"cw{os.urandom(4).hex()}", "-f", folder / "squid.conf"]
    with running(command, folder / "squid.log", lambda: listens((address, 3128))):
        yield folder / "access.log"


@contextmanager
def seaweedfs(program, folder, address, keys, chain):
    """S3 on port 443, and in the clear on 8333. `keys` gives the secret key for each access key."""
    credentials = [{"accessKey": key, "secretKey": secret} for key, secret in keys.items()]
    identity = {
        "name": "team",
        "credentials": credentials,
        "actions": ["Admin", "Read", "Write", "List", "Tagging"],
    }
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    (folder / "s3.pem").write_bytes(chain)
    options = [f"-dir={folder}", f"-ip={address}", "-master.volumeSizeLimitMB=400", "-volume.max=100"]
    options += ["-volume.minFreeSpace=0", "-master.raftHashicorp", "-master.electionTimeout=100ms"]
    options += ["-master.heartbeatInterval=50ms", "-s3", "-s3.config=s3.json", "-s3.port.https=443"]
    command = [program, "server", *options, "-s3.key.file=s3.pem", "-s3.cert.file=s3.pem"]
    with running(
        command, folder / "s3.log", lambda: listens((address, 443)) and listens((address, 8333)), cwd=folder
    ):
        yield
