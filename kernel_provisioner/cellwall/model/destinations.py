"""Destinations as people write them. No I/O."""

import re
from collections.abc import Collection, Iterable
from contextlib import suppress

from cellwall.model.addresses import Reach, address_of, reach_of
from cellwall_guest.protocol.outside import WEB_PORTS, Opening, join, ports_open_to

_NAME = re.compile(r"(?:[a-z0-9_][a-z0-9_-]{0,62}\.)*[a-z_][a-z0-9_-]{0,62}")
_TYPED = re.compile(r"(?:(https?)://)?(\[[^\]]*\]|[^:/\[\]]*)(?::([^/]*))?/?")
_SCHEME_PORTS = {"http": 80, "https": 443}
_LONGEST_NAME = 253
_METADATA_NAMES = ("metadata", "metadata.google.internal", "metadata.goog", "instance-data")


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


def _parse_pin(typed: object) -> tuple[str, int] | None:
    """`name:port@address`, as the opening whose host is `name@address`."""
    destination, _, rest = typed.strip().rpartition("@") if isinstance(typed, str) else ("", "", "")
    if destination and (address := address_of(rest.strip("[]"))):
        with suppress(ValueError):
            host, port = parse_destination(destination, may_be_pattern=False)
            return (f"{host}@{address}", port) if port and not address_of(host) else None
    return None


def canonical(typed: object) -> str:
    if pin := _parse_pin(typed):
        return pin[0].replace("@", f":{pin[1]}@")
    return join(*parse_destination(typed))


def openings_of(destinations: Iterable[str], bare: Collection[int] = WEB_PORTS) -> list[Opening]:
    parsed = (_parse_pin(each) or parse_destination(each) for each in destinations)
    return sorted({(host, each) for host, port in parsed for each in ([port] if port else bare)})


def covers(granted: Iterable[str], destination: str) -> bool:
    openings = openings_of(granted)
    return all(port in ports_open_to(host, openings) for host, port in openings_of([destination]))


def why_never_opened(destination: str, jupyter_ports: Collection[int]) -> str | None:
    """Half a sentence, by the name alone."""
    for opened, port in openings_of([destination]):
        host = opened.rpartition("@")[2]
        reach = reach_of(address) if (address := address_of(host)) else Reach.PUBLIC
        if reach is Reach.NEVER or host in _METADATA_NAMES:
            return f"it is {Reach.NEVER.value}"
        if reach is Reach.LOOPBACK and port in jupyter_ports:
            return "it is the port of a Jupyter server"
    return None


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
