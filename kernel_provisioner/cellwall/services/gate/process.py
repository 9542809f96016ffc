"""The gate's own process. It checks a destination, resolves its name, checks the address, and connects.

It hands the supervisor the connected socket, so a download does not pass through here. For a secret's host
it hands over one end of a pair, and serves the other. Its stdin is a socket that carries packets of JSON:
the setup, changes of the openings, and orders. It ends when that socket does.
"""

import asyncio
import json
import os
import socket
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from cellwall.model.addresses import Address, why_not_reached
from cellwall.model.grants import NETWORK
from cellwall.model.rules import Restrictions
from cellwall.model.tasks import Tasks
from cellwall.services.gate.dialing import Refusal, addresses_of, family_of, first_to_connect
from cellwall.services.gate.proxy import PLAIN_PORT, Declined, proxy_for
from cellwall.workspace.rules.project import jupyter_ports
from cellwall_guest import linux
from cellwall_guest.protocol.outside import LOOKED_UP, WEB_PORTS, Opening, join, owner_of, ports_open_to

if TYPE_CHECKING:
    from cellwall.services.gate.secret_hosts import SecretHosts

MOST_IN_A_PACKET = 200_000
_PATIENCE = 15
_LOOK_UP_BEFORE_PROXY = 3  # Behind a proxy, there may be no name server that answers.
_MOST_ADDRESSES = 8

Serve = Callable[[socket.socket, socket.socket, str, int], Coroutine[Any, Any, None]]


def _is_own(address: Address) -> bool:
    with suppress(OSError), socket.socket(family_of(address)) as probe:
        probe.bind((str(address), 0))
        return True
    return False


class Gate:
    def __init__(self, supervisor: socket.socket, setup: dict[str, Any]) -> None:
        self._supervisor = supervisor
        self._rules = Restrictions(setup["rules"])
        self._openings: list[Opening] = []
        self._tasks = Tasks()
        self._secret_hosts: SecretHosts | None = None
        if setup["secrets"]:
            from cellwall.services.gate import secret_hosts

            self._secret_hosts = secret_hosts.SecretHosts(setup, self._tell)

    def _tell(self, answer: dict[str, Any], given: socket.socket | None = None) -> None:
        with suppress(ConnectionError):
            socket.send_fds(
                self._supervisor, [json.dumps(answer).encode()], [given.fileno()] if given else []
            )

    async def serve(self) -> None:
        self._tell({"authority": self._secret_hosts.authority if self._secret_hosts else ""})
        async with self._tasks:
            asyncio.get_running_loop().add_reader(self._supervisor, self._read)
            await asyncio.Future()

    def _read(self) -> None:
        packet = b""
        with suppress(ConnectionError):
            packet = self._supervisor.recv(MOST_IN_A_PACKET)
        if not packet:
            os._exit(0)  # A look-up may be stuck in a thread.
        if "openings" in (order := json.loads(packet)):
            self._openings = [(host, port) for host, port in order["openings"]]
        elif "kind" in order:
            self._tasks.start(self._look_up(order["id"], order["name"], order["kind"]))
        else:
            self._tasks.start(self._answer(order["id"], order["host"], order["port"]))

    async def _look_up(self, number: int, name: str, kind: int) -> None:
        from cellwall.services.gate import records

        is_granted = kind in LOOKED_UP and ports_open_to(owner_of(name), self._openings)
        is_allowed = is_granted and not self._rules.why_forbidden(NETWORK, owner_of(name))
        code, found = await records.look_up(name, kind) if is_allowed else records.REFUSED
        self._tell({"id": number, "code": code, "records": found})

    async def _answer(self, number: int, host: str, port: int) -> None:
        try:
            async with asyncio.timeout(_PATIENCE):
                sock, address = await self._connected(host, port)
        except Refusal as refusal:
            return self._tell({"id": number, "why": refusal.why, "wish": refusal.wish})
        except OSError as error:
            why = os.strerror(error.errno).lower() if error.errno else f"no answer within {_PATIENCE} s"
            return self._tell({"id": number, "why": f"the connection failed ({why})", "wish": None})
        if self._secret_hosts and self._secret_hosts.has(host, port):
            sock = self._behind(self._secret_hosts.serve, sock, host, port)
        with sock:
            return self._tell({"id": number, "address": address}, sock)

    def _behind(self, serve: Serve, server: socket.socket, host: str, port: int) -> socket.socket:
        """One end of a pair, whose other end is served here."""
        ours, theirs = socket.socketpair()
        self._tasks.start(serve(ours, server, host, port))
        return theirs

    async def _connected(self, host: str, port: int) -> tuple[socket.socket, str]:
        """Also gives the address, unless only a proxy knows it.

        The name is looked up once, so that it cannot lead elsewhere between the check and the use.
        """
        if port not in ports_open_to(host, self._openings):
            raise Refusal("it is not granted", join(host, port))
        if why := self._rules.why_refused(NETWORK, join(host, port)):
            raise Refusal(why)
        proxy = proxy_for(host, port, self._tell)
        try:
            async with asyncio.timeout(_LOOK_UP_BEFORE_PROXY if proxy else None):
                found = await addresses_of(host, port)
        except OSError as error:
            if proxy is None:
                raise Refusal(f"the host could not look up its name ({error.strerror})") from None
            found = []
        # A proxy picks among the addresses itself, so then all must pass.
        passed = self._checked(host, found, port, needs_all=proxy is not None)
        if proxy is not None:
            address = str(passed[0]) if passed else ""
            if port == PLAIN_PORT:
                return self._behind(proxy.forward, await proxy.connected(), host, port), address
            try:
                return await proxy.tunnel(host, port), address
            except Declined:
                # A database's client knows of no proxy, and a proxy commonly carries only the web's ports.
                if port in WEB_PORTS or not passed:
                    raise
        sock = await first_to_connect(passed, port)
        try:
            return sock, sock.getpeername()[0]
        except OSError:
            sock.close()
            raise

    def _checked(self, host: str, found: list[Address], port: int, needs_all: bool) -> list[Address]:
        is_jupyters, passed, refusals = port in jupyter_ports(), [], {}
        for address in found:
            if rule := self._rules.why_forbidden(NETWORK, join(str(address), port)):
                raise Refusal(rule)
            if why := why_not_reached(host, address, port, self._openings, is_jupyters and _is_own(address)):
                refusals[address.version, int(address)] = Refusal(f"it leads to {why[0]}", why[1])
            else:
                passed.append(address)
        if refusals and (needs_all or not passed):
            raise refusals[min(refusals)]
        return passed[:_MOST_ADDRESSES]


def main() -> None:
    linux.prctl(linux.PR_SET_DUMPABLE, 0)  # No core file may hold a secret.
    supervisor = socket.socket(fileno=0)
    if setup := supervisor.recv(MOST_IN_A_PACKET):
        asyncio.run(Gate(supervisor, json.loads(setup)).serve())


if __name__ == "__main__":
    main()
