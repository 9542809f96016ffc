"""How the guest asks for what lies outside it: a destination, packages, a host function and the like.

A destination is `host:port`, with an IPv6 address in brackets. The agent gives each granted host an alias
on the guest's loopback and listens there, so a client needs to know of no proxy.
"""

import re
from collections.abc import Iterable, Mapping
from urllib.parse import urlsplit

from cellwall_guest.protocol import paths

# The purposes of substreams. The guest opens the first four, and the host the last.
CONNECT = "connect "  # A destination follows.
PACKAGES = "packages"
FUNCTIONS = "functions"
ASKS = "asks"  # For a variable or a path.
PORT = "port "  # One of the guest's own follows.

RESOLVER = ("127.0.0.53", 53)  # The agent's. It answers from its own table, and asks nobody.
# A datagram to it that begins so holds a destination, and is answered with the alias, or with nothing.
# If it is not open, the first waits for a person, the second is only reported, and the third is not.
ASK, ASK_IN_PASSING, ASK_QUIETLY = b"\xff\xff\xff\xff?", b"\xff\xff\xff\xff!", b"\xff\xff\xff\xff-"
ALIASES = "127.64."
# The variables that have TLS clients trust the gate and the host's authorities, and curl reach an address.
TRUST = dict.fromkeys(
    ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS"),
    paths.AUTHORITIES,
) | {"CURL_HOME": paths.AUTHORITIES.rpartition("/")[0]}
ETC = {
    "hosts": f"127.0.0.1 localhost {paths.HOSTNAME}\n",
    "hostname": f"{paths.HOSTNAME}\n",
    "resolv.conf": f"nameserver {RESOLVER[0]}\noptions timeout:30 attempts:5\n",
}
PACKAGE_DESK = "\0cellwall-packages"
FUNCTION_DESK = "\0cellwall-functions"
ASK_DESK = "\0cellwall-asks"
MOST_IN_A_CALL = 4 << 20  # Of JSON, each way.
MOST_CALLS_AT_ONCE = 16
HUB_SWITCH, HUB_IS_OFF = "HF_HUB_OFFLINE", "ON"  # A spelling that tells Cellwall's value from a user's.
MOST_CONNECTIONS = 100
WEB_PORTS = (80, 443)
LOOKED_UP = (16, 33)  # TXT and SRV: the kinds of record that the host is asked for.
# A program that is not Python reaches a granted address by a name such as 10-0-0-5.sandbox.
ADDRESS_SUFFIX = ".sandbox"

Opening = tuple[str, int]  # A host or `*.domain`, and a port.
OWN_AUTHORITY = b"# The gate's own:\n"  # Before that certificate, among those to trust.


def join(host: str, port: int) -> str:
    """A port of 0 is left out."""
    return (f"[{host}]" if ":" in host else host) + (f":{port}" if port else "")


def split(destination: str) -> tuple[str, int]:
    """The reverse of `join`, for any text."""
    host, _, port = destination.rpartition(":")
    if not (host and port.isascii() and port.isdigit() and len(port) <= 5):
        host, port = destination, "0"
    return host.removeprefix("[").removesuffix("]"), int(port)


def pinned_address(destination: str) -> str:
    """`name:port@address` lets a granted name lead to that private address."""
    return destination.partition("@")[2]


def owner_of(name: str) -> str:
    """The host whose grant covers a look-up, such as `db.example.com` for `_mongodb._tcp.db.example.com`."""
    return re.sub(r"^_[a-z0-9-]{1,15}\._(?:tcp|udp|tls)\.", "", name)


def host_matches(pattern: str, host: str) -> bool:
    return host == pattern or (pattern.startswith("*.") and host.endswith(pattern[1:]))


def ports_open_to(host: str, openings: Iterable[Opening]) -> set[int]:
    return {port for pattern, port in openings if host_matches(pattern, host)}


def hub_host(variables: Mapping[str, str]) -> str:
    return urlsplit(variables.get("HF_ENDPOINT") or "https://huggingface.co").hostname or ""


def name_for_address(address: str) -> str:
    return address.replace(".", "-").replace(":", "-") + ADDRESS_SUFFIX
