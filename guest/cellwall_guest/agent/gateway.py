"""The gate's inner end: names the granted hosts, listens for each, and passes connections to the host.

Nothing here is relied on. The host checks every destination again.
"""

import os
import select
import socket
import struct
import time
from collections.abc import Callable
from contextlib import suppress

from cellwall_guest.agent import dns
from cellwall_guest.agent.view import View
from cellwall_guest.protocol import calls, outside, paths
from cellwall_guest.protocol.splices import Splices
from cellwall_guest.protocol.substreams import Substreams

_LOOPBACK = "127.0.0.1"
_MOST_ALIASES = 2000
_MOST_REPORTS_A_SECOND = 30
_ROOM_FOR_AUTHORITIES = 16 << 20
_MOST_HELD = 200
_LISTENS = "0A"  # A state in /proc/net/tcp.

Report = calls.Refused | calls.Wanted | calls.LookUp
_Question = tuple[bytes, tuple[str, int]]  # A datagram, and who sent it.


class Gateway:
    def __init__(self, view: View, substreams: Substreams, report: Callable[[Report], None]) -> None:
        """`report` tells the host of a destination that is not open."""
        self.splices = Splices(substreams)
        self._substreams = substreams
        self._report = report
        self._reports, self._reports_since = 0, 0.0
        self._held: dict[Report, list[_Question]] = {}  # By what they wait for.
        self.openings: list[outside.Opening] = []
        self._aliases = {_LOOPBACK: _LOOPBACK}  # A host keeps its own for good, since programs remember it.
        self._listeners: dict[str, socket.socket] = {}  # By the purpose of their substreams.
        self._purposes: dict[int, str] = {}
        self._doors = select.epoll()
        self.resolver = socket.socket(type=socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        self.resolver.bind(outside.RESOLVER)
        self._listen(outside.PACKAGES, outside.PACKAGE_DESK, socket.AF_UNIX)
        self._listen(outside.FUNCTIONS, outside.FUNCTION_DESK, socket.AF_UNIX)
        self._listen(outside.ASKS, outside.ASK_DESK, socket.AF_UNIX)
        self._folder = view.own_folder(os.path.dirname(paths.AUTHORITIES), _ROOM_FOR_AUTHORITIES)
        self._authorities = f"{self._folder}/{os.path.basename(paths.AUTHORITIES)}"
        os.symlink(paths.SEALED_AUTHORITIES, self._authorities)

    @property
    def doors(self) -> int:
        """Readable when a connection waits."""
        return self._doors.fileno()

    @property
    def has_room(self) -> bool:
        """Without, new connections wait in their listener's queue."""
        return len(self.splices) < outside.MOST_CONNECTIONS and not self._substreams.is_full

    def open(self, openings: list[outside.Opening], data: bytes) -> list[str]:
        self.openings = openings
        if data:
            self._put(self._authorities, data)
        if data.startswith(outside.OWN_AUTHORITY):
            own = b"".join(data.partition(b"-----END CERTIFICATE-----\n")[:2])
            self._put(f"{self._folder}/{os.path.basename(paths.OWN_AUTHORITY)}", own)
        for purpose in [each for each in self._listeners if each.startswith(outside.CONNECT)]:
            host, port = outside.split(purpose.removeprefix(outside.CONNECT))
            if port not in outside.ports_open_to(host, openings):
                self._doors.unregister(listener := self._listeners.pop(purpose))
                del self._purposes[listener.fileno()]
                listener.close()
        hosts = [*self._aliases, *(host for host, _ in openings if not host.startswith("*"))]
        taken = [each for host in dict.fromkeys(hosts) for each in self._listen_for(host)]
        addresses = [host for host in self._aliases if _is_address(host) and self._aliases[host] != host]
        rules = (f'connect-to = "{outside.join(each, 0)}::{self._aliases[each]}:"\n' for each in addresses)
        self._put(f"{self._folder}/.curlrc", "".join(rules).encode())
        return taken

    def _put(self, path: str, data: bytes) -> None:
        with open(f"{path}.new", "wb") as file:
            file.write(data)
        os.replace(file.name, path)

    def _listen_for(self, host: str) -> list[str]:
        """Gives the destinations that it could not listen for."""
        taken = []
        for port in outside.ports_open_to(host, self.openings):
            if host not in self._aliases and len(self._aliases) < _MOST_ALIASES:
                is_own = host.startswith("127.") and _is_address(host)
                high, low = divmod(len(self._aliases), 250)
                self._aliases[host] = host if is_own else f"{outside.ALIASES}{high}.{low + 1}"
            try:
                self._listen(outside.CONNECT + outside.join(host, port), (self._aliases[host], port))
            except (OSError, KeyError):
                taken.append(outside.join(host, port))
        return taken

    def _listen(self, purpose: str, address: str | tuple[str, int], family: int = socket.AF_INET) -> None:
        if purpose not in self._listeners:
            self._listeners[purpose] = listener = socket.create_server(address, family=family, backlog=1024)
            listener.setblocking(False)
            self._purposes[listener.fileno()] = purpose
            self._doors.register(listener, select.EPOLLIN)

    def accept(self) -> None:
        for fd, _ in self._doors.poll(0):
            with suppress(OSError):
                if self.has_room:
                    connection, _ = self._listeners[purpose := self._purposes[fd]].accept()
                    self.splices.join(self.splices.add(self._substreams.open(purpose)), connection)

    def _host_named(self, host: str) -> str:
        if not (host.startswith(outside.ALIASES) or host.endswith(outside.ADDRESS_SUFFIX)):
            return host
        known = self._aliases.items()
        return next((each for each, alias in known if host in (alias, outside.name_for_address(each))), host)

    def _answer(self, query: bytes) -> tuple[bytes, str | None]:
        """Also gives the destination, if it is not open. No answer means that only the host has it."""
        refused = []

        def alias_of(host: str, port: int = 0) -> str | None:
            ports = outside.ports_open_to(host := self._host_named(host), self.openings)
            if port in ports or (ports and not port):
                self._listen_for(host)
                return self._aliases.get(host)
            if host not in ("localhost", paths.HOSTNAME):
                refused.append(outside.join(host, port))
            return None

        if query.startswith((outside.ASK, outside.ASK_IN_PASSING, outside.ASK_QUIETLY)):
            alias = alias_of(*outside.split(query[len(outside.ASK) :].decode("ascii", "replace")))
            answer = f"={alias or ''}".encode()
        elif dns.question(query)[1] not in outside.LOOKED_UP:
            answer = dns.answer(query, alias_of)
        elif alias_of(outside.owner_of(dns.question(query)[0])):
            answer = b""
        else:
            answer = dns.answer(query, lambda name: None)
        return answer, refused[0] if refused else None

    def _tell(self, report: Report) -> bool:
        if time.monotonic() - self._reports_since > 1:
            self._reports, self._reports_since = 0, time.monotonic()
        if is_told := self._reports < _MOST_REPORTS_A_SECOND:
            self._reports += 1
            self._report(report)
        return is_told

    def _hold(self, report: Report, question: _Question) -> bool:
        if sum(map(len, self._held.values())) >= _MOST_HELD:
            return False
        if is_held := report in self._held or self._tell(report):
            self._held.setdefault(report, []).append(question)
        return is_held

    def _reply(self, answer: bytes, query: bytes, asker: tuple[str, int]) -> None:
        if answer:
            self.resolver.sendto(answer, asker)
        else:  # Past a bound it is dropped, and the resolver asks again.
            self._hold(calls.LookUp(*dns.question(query)[:2]), (query, asker))

    def pass_records(self, host: str, kind: int, code: int, records: list[str]) -> None:
        for query, asker in self._held.pop(calls.LookUp(host, kind), []):
            with suppress(OSError):
                self.resolver.sendto(dns.reply(query, code, list(map(bytes.fromhex, records))), asker)

    def resolve(self) -> None:
        with suppress(OSError, IndexError, struct.error):
            query, asker = self.resolver.recvfrom(512)
            answer, refused = self._answer(query)
            if refused and query.startswith(outside.ASK_IN_PASSING):
                self._tell(calls.Refused(refused))
            elif (
                refused
                and not query.startswith(outside.ASK_QUIETLY)
                and self._hold(calls.Wanted(refused), (query, asker))
            ):
                return
            self._reply(answer, query, asker)

    def decided(self, destination: str) -> bool:
        questions = self._held.pop(calls.Wanted(destination), [])
        have_left = bool(questions) and all(_has_left(asker) for _, asker in questions)
        for query, asker in questions:
            with suppress(OSError):
                self._reply(self._answer(query)[0], query, asker)
        return have_left

    def reach(self, number: int, port: str) -> None:
        """For a forwarded port. A refusal shows as a reset."""
        splice = self.splices.add(number)
        if outside.CONNECT + outside.join(_LOOPBACK, int(port)) in self._listeners:
            return self.splices.close(splice)
        connection = socket.socket(type=socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
        connection.connect_ex((_LOOPBACK, int(port)))
        return self.splices.join(splice, connection)

    def listening(self) -> list[int]:
        own = {str(os.fstat(each.fileno()).st_ino) for each in self._listeners.values()}
        ports: set[int] = set()
        for name in ("tcp", "tcp6"):
            with suppress(OSError), open(f"/proc/net/{name}") as table:
                rows = (row for row in map(str.split, table) if row[3] == _LISTENS and row[9] not in own)
                ports.update(int(row[1].rpartition(":")[2], 16) for row in rows)
        return sorted(ports)

    def drop_stale(self) -> None:
        """After a new host's greeting. What waited for the old one cannot go on."""
        for report in list(self._held):
            self._held.pop(report) if isinstance(report, calls.LookUp) else self.decided(report.destination)
        for splice in self.splices:
            if splice.number is not None and splice.number not in self._substreams:
                self.splices.close(splice)


def _has_left(asker: tuple[str, int]) -> bool:
    with suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as in_its_place:
        in_its_place.bind(asker)
        return True
    return False


def _is_address(host: str) -> bool:
    return ":" in host or host.replace(".", "").isdigit()
