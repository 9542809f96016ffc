"""Works out which destinations a cell lacked, from what the guest reported and the cell's error. No I/O.

A library with sockets of its own shows the agent a name without its port, which is then looked for in the
cell, and an address not at all. All of this is hostile text, and only ever becomes a request.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress

from cellwall.model.addresses import Reach, address_of, reach_of
from cellwall.model.destinations import parse_destination
from cellwall_guest.protocol.outside import ALIASES, WEB_PORTS, join

_PORT = re.compile(r"""(?:\bport\b["']?\s*[=: ]\s*["']?|\s-p\s*)(\d{1,5})\b""", re.I)
_FAILED = re.compile(r"refused|unreachable|Connect call failed|connection attempts failed", re.I)
_IN_ERROR = re.compile(r"""\b(\d{1,3}(?:\.\d{1,3}){3})["')]*(?::|,? port |, )(\d{1,5})\b""")
_WANTS_HUB = re.compile(r"huggingface\.co|LocalEntryNotFound|OfflineModeIsEnabled|file on the Hub")
_SCHEME_PORTS = {"postgres": 5432, "psycopg": 5432, "mysql": 3306, "redis": 6379, "mongodb": 27017}
_LONGEST_CODE = 100_000


def _port_for(name: str, text: str) -> int:
    if found := re.search(rf"{re.escape(name)}\.?:(\d{{1,5}})\b", text, re.I):
        return int(found[1])
    if re.search(rf"https?://{re.escape(name)}", text, re.I):
        return 0
    if found := _PORT.search(text):
        return int(found[1])
    return next((port for word, port in _SCHEME_PORTS.items() if word in text), 0)


def subject_for(host: str, port: int, text: str) -> str:
    port = port or _port_for(host, text[:_LONGEST_CODE])
    # A site's http commonly leads on to its https, and nobody wants to be asked twice.
    return join(host, 0 if port > 65535 or (port in WEB_PORTS and address_of(host) is None) else port)


def _in_error(error: str) -> Iterator[str]:
    if _FAILED.search(error):
        yield from (join(host, int(port)) for host, port in _IN_ERROR.findall(error))
    if _WANTS_HUB.search(error):
        yield "huggingface.co"


def destinations_sought(reported: Iterable[str], code: str, error: str) -> list[str]:
    """`error` is empty unless the cell failed."""
    code, parsed = code[:_LONGEST_CODE], []
    for each in (*reported, *_in_error(error)):
        with suppress(ValueError):
            parsed.append(parse_destination(each, may_be_pattern=False))
    with_port, found = {host for host, port in parsed if port}, []
    for host, port in parsed:
        address = address_of(host)
        # A cell that did not fail for it was most likely waiting for a server of its own.
        is_own = address is not None and reach_of(address) is Reach.LOOPBACK and not _FAILED.search(error)
        if is_own or host.startswith(ALIASES) or (not port and host in with_port):
            continue
        found.append(subject_for(host, port, f"{code}\n{error}"))
    return list(dict.fromkeys(found))
