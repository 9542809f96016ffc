"""Which addresses a granted host may lead to. No I/O."""

import ipaddress
from collections.abc import Collection
from contextlib import suppress
from enum import Enum

from cellwall_guest.protocol.outside import Opening, join

Address = ipaddress.IPv4Address | ipaddress.IPv6Address

# Clouds' metadata services that are not link-local.
_METADATA = ("100.100.100.200", "168.63.129.16", "192.0.0.192", "fd00:ec2::254", "fd20:ce::254")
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


def why_not_reached(
    host: str, address: Address, port: int, openings: Collection[Opening], is_jupyters: bool
) -> tuple[str, str | None] | None:
    """For an address that a granted host has led to. Gives what it is, and a grant that would lift that."""
    if (reach := reach_of(address)) is Reach.NEVER:
        return reach.value, None
    if is_jupyters:
        return "the port of a Jupyter server", None
    if reach is Reach.PUBLIC or (str(address), port) in openings or (f"{host}@{address}", port) in openings:
        return None
    return f"{reach.value}, {address}, which needs a grant of its own", f"{join(host, port)}@{address}"
