"""Destinations as people write them, and which addresses a destination may lead to. No I/O."""

import ipaddress
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from enum import Enum

from cellwall_guest.protocol.outside import WEB_PORTS, Opening, join, ports_open_to

Address = ipaddress.IPv4Address | ipaddress.IPv6Address

_NAME = re.compile(r"(?:[a-z0-9_][a-z0-9_-]{0,62}\.)*[a-z_][a-z0-9_-]{0,62}")
_TYPED = re.compile(r"(?:(https?)://)?(\[[^\]]*\]|[^:/\[\]]*)(?::([^/]*))?/?")
_SCHEME_PORTS = {"http": 80, "https": 443}
_LONGEST_NAME = 253
# Clouds' metadata services that are not link-local.
_METADATA = ("100.100.100.200", "168.63.129.16", "192.0.0.192", "fd00:ec2::254", "fd20:ce::254")
_METADATA_NAMES = ("metadata", "metadata.google.internal", "metadata.goog", "instance-data")
_NAT64, _LOCAL_NAT64 = map(ipaddress.IPv6Network, ("64:ff9b::/96", "64:ff9b:1::/48"))


class Reach(Enum):
    PUBLIC = "a public address"
    PRIVATE = "a private address"
    LOOPBACK = "a loopback address"
    NEVER = "a link-local, metadata or reserved address"


def address_of(host: str) -> Address | None:
    with suppress(ValueError):
        address = ipaddress.ip_address(host.partition("%")[0])
        return getattr(address, "ipv4_mapped", None) or address
    return None


def reach_of(address: Address) -> Reach:
    """An IPv6 address that wraps an IPv4 one is judged by that."""
    if isinstance(address, ipaddress.IPv6Address):
        translated = ipaddress.IPv4Address(int(address) & 0xFFFFFFFF) if address in _NAT64 else None
        if inner := address.ipv4_mapped or address.sixtofour or translated:
            return reach_of(inner)
        if address.teredo or address in _LOCAL_NAT64:
            return Reach.NEVER
    if address.is_loopback:
        return Reach.LOOPBACK
    is_this_network = address.is_unspecified or (address.version == 4 and int(address) >> 24 == 0)
    is_special = address.is_link_local or address.is_multicast or address.is_reserved
    if is_this_network or is_special or str(address) in _METADATA:
        return Reach.NEVER
    is_public = address.is_global and not getattr(address, "is_site_local", False)
    return Reach.PUBLIC if is_public else Reach.PRIVATE


def canonical_host(typed: str, *, may_be_pattern: bool = False) -> str:
    """Raises ValueError. A name is given in ASCII, so that none can pass for another."""
    if address := address_of(typed.removeprefix("[").removesuffix("]")):
        return str(address)
    star, name = ("*.", typed[2:]) if may_be_pattern and typed.startswith("*.") else ("", typed)
    with suppress(UnicodeError):
        name = name.removesuffix(".").encode("idna").decode().lower()
    # The last label begins with a letter, so no other spelling of an address passes, such as 127.1.
    if not _NAME.fullmatch(name) or len(name) > _LONGEST_NAME:
        raise ValueError(f"{typed[:100]!r} is not a host's name or address")
    if star and "." not in name:
        raise ValueError(f"{typed!r} would cover a whole top-level domain")
    return "127.0.0.1" if star + name == "localhost" else star + name


def parse_destination(typed: object, *, may_be_pattern: bool = True) -> tuple[str, int]:
    """A port of 0 stands for a bare host. Raises ValueError."""
    text = typed.strip().lower() if isinstance(typed, str) else ""
    if text.count(":") > 1 and address_of(text):
        return canonical_host(text), 0
    if not text or (found := _TYPED.fullmatch(text)) is None or "@" in text:
        raise ValueError(
            "give a host or host:port, such as api.example.com, *.example.com or 10.0.0.5:5432, "
            "with no path, password or range"
        )
    scheme, host, port = found.groups()
    if port is not None and not (port.isascii() and port.isdigit() and 0 < int(port[:9]) < 65536):
        raise ValueError(f"{port[:20]!r} is not a port, in {text[:100]!r}")
    return canonical_host(host, may_be_pattern=may_be_pattern), int(port or _SCHEME_PORTS.get(scheme, 0))


def canonical(typed: object) -> str:
    return join(*parse_destination(typed))


def openings_of(destinations: Iterable[str], bare: Collection[int] = WEB_PORTS) -> list[Opening]:
    parsed = map(parse_destination, destinations)
    return sorted({(host, each) for host, port in parsed for each in ([port] if port else bare)})


def covers(granted: Iterable[str], destination: str) -> bool:
    openings = openings_of(granted)
    return all(port in ports_open_to(host, openings) for host, port in openings_of([destination]))


def why_never_opened(destination: str, jupyter_ports: Collection[int]) -> str | None:
    """Half a sentence, by the name alone."""
    for host, port in openings_of([destination]):
        reach = reach_of(address) if (address := address_of(host)) else Reach.PUBLIC
        if reach is Reach.NEVER or host in _METADATA_NAMES:
            return f"it is {Reach.NEVER.value}"
        if reach is Reach.LOOPBACK and port in jupyter_ports:
            return "it is the port of a Jupyter server"
    return None


def why_not_reached(
    address: Address, port: int, openings: Iterable[Opening], is_jupyters: bool
) -> tuple[str, str | None] | None:
    """For an address that a granted host has led to. Gives what it is, and a grant that would lift that."""
    if (reach := reach_of(address)) is Reach.NEVER:
        return reach.value, None
    if is_jupyters:
        return "the port of a Jupyter server", None
    if reach is Reach.PUBLIC or (str(address), port) in openings:
        return None
    return f"{reach.value}, {address}, which needs a grant of its own", join(str(address), port)


def listed(value: object) -> list[str]:
    """As a setting gives them. Raises ValueError."""
    typed = value.replace(",", " ").split() if isinstance(value, str) else value
    if value is None or value is False or str(value).strip().lower() in ("none", "off", "never"):
        return []
    if not isinstance(typed, list | tuple):
        raise ValueError("give a list of destinations such as ['api.example.com', 'db.internal:5432']")
    found = list(dict.fromkeys(map(canonical, typed)))
    for each in found:
        if each in ("any", "all", "true"):
            raise ValueError(f"{each!r} would be taken for a host; each destination must be named")
        if why := why_never_opened(each, ()):
            raise ValueError(f"{each} cannot be opened: {why}")
    return found
