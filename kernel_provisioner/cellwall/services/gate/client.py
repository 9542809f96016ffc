"""The supervisor's end of the gate's process, which runs only while a guest has something open."""

import asyncio
import itertools
import json
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from cellwall.backends.children import spawn
from cellwall_guest.protocol.outside import Opening

_ENDED = "the gate's process ended"

Records = tuple[int, list[str]]  # DNS's code of reply, and each record's data in hex.
NO_RECORDS: Records = 2, []


@dataclass(frozen=True)
class Answer:
    sock: socket.socket | None = None
    address: str = ""
    why: str = ""  # Half a sentence, if there is no socket.
    wish: str | None = None  # A destination whose grant would lift the refusal.
    records: Records = NO_RECORDS  # For a look-up.


class GateProcess:
    def __init__(self, setup: dict[str, Any], on_report: Callable[[dict[str, Any]], None]) -> None:
        """`setup` holds the secrets, so it goes through a socket. Raises OSError."""
        self._loop = asyncio.get_running_loop()
        self.authority: asyncio.Future[str] = self._loop.create_future()
        self.has_ended = False
        self._on_report = on_report
        self._waiting: dict[int, Callable[[Answer], None]] = {}
        self._numbers = itertools.count()
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            command = [sys.executable, "-P", "-m", "cellwall.services.gate.process"]
            self._process = spawn(command, stdin=theirs, stdout=subprocess.DEVNULL, cwd="/", process_group=0)
        self._socket.setblocking(False)
        self._loop.add_reader(self._socket, self._read)
        self._send(setup)

    def _send(self, order: dict[str, Any]) -> None:
        try:
            self._socket.send(json.dumps(order).encode())
        except OSError:
            self.end()

    def set_openings(self, openings: list[Opening]) -> None:
        self._send({"openings": openings})

    def connect(self, host: str, port: int, then: Callable[[Answer], None]) -> None:
        self._waiting[number := next(self._numbers)] = then
        self._send({"id": number, "host": host, "port": port})

    async def look_up(self, name: str, kind: int) -> Records:
        answer: asyncio.Future[Answer] = self._loop.create_future()
        self._waiting[number := next(self._numbers)] = answer.set_result
        self._send({"id": number, "name": name, "kind": kind})
        return (await asyncio.shield(answer)).records

    def _read(self) -> None:
        packet = b""
        fds: list[int] = []
        with suppress(ConnectionError):
            packet, fds, _, _ = socket.recv_fds(self._socket, 1 << 16, 1)
        if not packet:
            return self.end()
        told = json.loads(packet)
        if "authority" in told:
            return self.authority.set_result(told["authority"])
        if "id" not in told:
            return self._on_report(told)
        if "records" in told:
            return self._waiting.pop(told["id"])(Answer(records=(told["code"], told["records"])))
        sock = socket.socket(fileno=fds[0]) if fds else None
        if sock is not None:
            sock.set_inheritable(False)
        why = told.get("why", "" if sock else "the supervisor has too many files open")
        return self._waiting.pop(told["id"])(Answer(sock, told.get("address", ""), why, told.get("wish")))

    def end(self) -> None:
        if not self.has_ended:
            self.has_ended = True
            self._loop.remove_reader(self._socket)
            self._socket.close()
            self._process.kill()
            self._process.wait()
            if not self.authority.done():
                self.authority.set_result("")
        while self._waiting:
            self._waiting.popitem()[1](Answer(why=_ENDED))
