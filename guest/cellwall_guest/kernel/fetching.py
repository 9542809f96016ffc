"""Asks for the addresses that curl or wget is about to fetch from, and waits for the answer.

A name is asked for when it is looked up. An address is never looked up, and a refusal leaves no trace.
"""

import os
import time
from contextlib import suppress
from urllib.parse import urlsplit

from cellwall_guest.kernel.sockets import address_of, ask_for

# The word after one of these is not where the program will connect.
_WITH_VALUES = ("-e", "--referer", "-H", "--header", "-d", "--data", "-F", "--form", "-o", "--output")
_ELSEWHERE = ("-x", "--proxy", "--unix-socket", "--connect-to", "--resolve")
_TIME_TO_START = 1.0  # For a server in one of the interpreter's threads.


def _destinations(arguments: list[str]) -> dict[tuple[str, int], None]:
    found: dict[tuple[str, int], None] = {}
    for before, word in zip(["", *arguments], arguments, strict=False):
        with suppress(ValueError):
            url = urlsplit(word if "://" in word else f"http://{word}")
            host = "127.0.0.1" if url.hostname == "localhost" else url.hostname or ""
            is_value = word.startswith("-") or before.startswith(_WITH_VALUES)
            if not is_value and (":" in host or host.count(".") == 3) and address_of(host):
                found[host, url.port or (443 if url.scheme == "https" else 80)] = None
    return {} if any(each.startswith(_ELSEWHERE) for each in arguments) else found


def _parent_of(pid: int) -> int:
    with open(f"/proc/{pid}/stat", "rb") as status:
        return int(status.read().rpartition(b") ")[2].split()[1])


def _may_be_starting_a_server() -> bool:
    """Whether any process runs besides this one's ancestors, and the later ones of their pipelines."""
    ancestors = [os.getpid()]
    while ancestors[-1] > 1:
        ancestors.append(_parent_of(ancestors[-1]))
    for pid in {int(name) for name in os.listdir("/proc") if name.isdigit()} - {*ancestors}:
        with suppress(OSError):
            is_piped = os.readlink(f"/proc/{pid}/fd/0").startswith("pipe:")
            if not (is_piped and _parent_of(pid) in ancestors):
                return True
    return False


def _is_served_here(port: int) -> bool:
    """It makes no connection, which a server would count."""
    for table in ("tcp", "tcp6"):
        with suppress(OSError), open(f"/proc/net/{table}") as sockets:
            if any(row[1].endswith(f":{port:04X}") and row[3] == "0A" for row in map(str.split, sockets)):
                return True
    return False


def _is_meant_for_the_host(port: int) -> bool:
    deadline = time.monotonic() + _TIME_TO_START
    while not (_is_served_here(port) or _may_be_starting_a_server()):
        if time.monotonic() > deadline:
            return True
        time.sleep(0.05)
    return False


def main(arguments: list[str]) -> None:
    for host, port in _destinations(arguments):
        with suppress(OSError):
            if not ((address := address_of(host)) and address.is_loopback) or _is_meant_for_the_host(port):
                ask_for(host, port)
