"""The gate's own process. It checks a destination, resolves its name, checks the address, and connects.

It hands the supervisor the connected socket, so a download does not pass through here. For a secret's host
it hands over one end of a pair, and serves the other. Its stdin is a socket that carries packets of JSON:
the setup, changes of the openings, and orders. It ends when that socket does.
"""

import asyncio
import json
import os
import socket
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from cellwall.model.destinations import Address, address_of, why_not_reached
from cellwall.model.grants import NETWORK, Forbidden
from cellwall.model.tasks import Tasks
from cellwall.workspace.rules.project import jupyter_ports
from cellwall_guest import linux
from cellwall_guest.protocol.outside import Opening, join, ports_open_to

if TYPE_CHECKING:
    from cellwall.services.gate.secret_hosts import SecretHosts

MOST_IN_A_PACKET = 200_000
_PATIENCE = 15
_HEAD_START = 0.25  # Of each address over the next.
_MOST_ADDRESSES = 8


class Refusal(Exception):
    def __init__(self, why: str, wish: str | None = None) -> None:
        self.why, self.wish = why, wish


def _is_own(address: Address) -> bool:
    with suppress(OSError), socket.socket(_family(address)) as probe:
        probe.bind((str(address), 0))
        return True
    return False


def _family(address: Address) -> socket.AddressFamily:
    return socket.AF_INET if address.version == 4 else socket.AF_INET6


async def _connected(address: Address, port: int, delay: float) -> socket.socket:
    if delay:
        await asyncio.sleep(delay)
    sock = socket.socket(_family(address), socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    try:
        await asyncio.get_running_loop().sock_connect(sock, (str(address), port))
    except BaseException:
        sock.close()
        raise
    return sock


async def _first_to_connect(addresses: list[Address], port: int) -> socket.socket:
    if len(addresses) == 1:
        return await _connected(addresses[0], port, 0)
    tries = [asyncio.create_task(_connected(each, port, n * _HEAD_START)) for n, each in enumerate(addresses)]
    try:
        for attempt in asyncio.as_completed(tries):
            with suppress(OSError):
                return await attempt
        return tries[0].result()
    finally:
        for attempt in tries:
            attempt.cancel()


class Gate:
    def __init__(self, supervisor: socket.socket, setup: dict[str, Any]) -> None:
        self._supervisor = supervisor
        self._forbidden = Forbidden(setup["forbid"])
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
        else:
            self._tasks.start(self._answer(order["id"], order["host"], order["port"]))

    async def _answer(self, number: int, host: str, port: int) -> None:
        try:
            async with asyncio.timeout(_PATIENCE):
                sock = await _first_to_connect(await self._checked_addresses(host, port), port)
            answer = {"id": number, "address": sock.getpeername()[0]}
        except Refusal as refusal:
            return self._tell({"id": number, "why": refusal.why, "wish": refusal.wish})
        except OSError as error:
            why = os.strerror(error.errno).lower() if error.errno else f"no answer within {_PATIENCE} s"
            return self._tell({"id": number, "why": f"the connection failed ({why})", "wish": None})
        if self._secret_hosts and self._secret_hosts.has(host, port):
            server, (ours, sock) = sock, socket.socketpair()
            self._tasks.start(self._secret_hosts.serve(ours, server, host, port))
        with sock:
            return self._tell(answer, sock)

    async def _checked_addresses(self, host: str, port: int) -> list[Address]:
        """The name is looked up once, so that it cannot lead elsewhere between the check and the use."""
        if port not in ports_open_to(host, self._openings):
            raise Refusal("it is not granted", join(host, port))
        self._obey_policy(host, port)
        found = [address_of(host)]
        if found == [None]:
            try:
                records = await asyncio.get_running_loop().getaddrinfo(host, port, type=socket.SOCK_STREAM)
            except OSError as error:
                raise Refusal(f"the host could not look up its name ({error.strerror})") from None
            found = [address_of(str(each[4][0])) for each in records]
        is_jupyters, passed, refusals = port in jupyter_ports(), [], []
        for address in filter(None, dict.fromkeys(found)):
            self._obey_policy(str(address), port)
            if why := why_not_reached(address, port, self._openings, is_jupyters and _is_own(address)):
                refusals.append((address.version, Refusal(f"it leads to {why[0]}", why[1])))
            else:
                passed.append(address)
        if not passed:
            raise min(refusals, key=lambda each: each[0])[1]
        return passed[:_MOST_ADDRESSES]

    def _obey_policy(self, host: str, port: int) -> None:
        if rule := self._forbidden.rule_against(NETWORK, join(host, port)):
            raise Refusal(f"the policy forbids {rule!r}")


def main() -> None:
    linux.prctl(linux.PR_SET_DUMPABLE, 0)  # No core file may hold a secret.
    supervisor = socket.socket(fileno=0)
    if setup := supervisor.recv(MOST_IN_A_PACKET):
        asyncio.run(Gate(supervisor, json.loads(setup)).serve())


if __name__ == "__main__":
    main()
