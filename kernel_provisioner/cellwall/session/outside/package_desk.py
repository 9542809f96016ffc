"""Serves the guest's `pip install`, which talks in lines of JSON. All that it says is hostile."""

import asyncio
import base64
import json
import logging
import socket
from collections.abc import Callable
from functools import partial
from typing import Any

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.tasks import Tasks, beside, until_either
from cellwall.sandbox.connections import Connections
from cellwall.sandbox.guest import Guest
from cellwall.sandbox.guest_json import parse_object, printable
from cellwall.services.packages.arguments import MOST_IN_A_FILE, Reader, Wanted
from cellwall.session.core.cell import RunningCells
from cellwall.session.core.step_store import StepStore
from cellwall.session.grants.waiting import Waiting
from cellwall.session.outside.packages import NeedsLeave, Packages
from cellwall_guest.protocol import outside
from cellwall_guest.protocol.splices import Splice

_log = logging.getLogger(__name__)
_MOST_AT_ONCE = 4
_PATIENCE = 120


class _Terminal:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.reader, self.writer = reader, writer

    def tell(self, **fields: object) -> None:
        self.writer.write(json.dumps(fields).encode() + b"\n")

    async def hear(self) -> dict[str, Any]:
        async with asyncio.timeout(_PATIENCE):
            return parse_object(await self.reader.readline())

    async def read_file(self, path: str) -> bytes:
        self.tell(read=path)
        if not isinstance(data := (told := await self.hear()).get("data"), str):
            raise ValueError(f"{ascii(path)[:200]} cannot be read: {printable(told.get('error'))}")
        return base64.b64decode(data)


class PackageDesk:
    def __init__(
        self, packages: Packages, running: RunningCells, waiting: Waiting, steps: StepStore, tasks: Tasks
    ) -> None:
        self._steps = steps
        self._packages = packages
        self._running = running
        self._waiting = waiting
        self._tasks = Tasks(tasks)

    def adopt(self, guest: Guest, is_new: bool) -> None:
        guest.link.connections.services[outside.PACKAGES] = partial(self._open, guest)

    def _open(self, guest: Guest, connections: Connections, splice: Splice, rest: str) -> bool:
        if self._tasks.count >= _MOST_AT_ONCE:
            return False
        ours, theirs = socket.socketpair()
        connections.join(splice, theirs)
        self._tasks.start(self._serve(guest, ours))
        return True

    async def _serve(self, guest: Guest, sock: socket.socket) -> None:
        terminal = _Terminal(*await asyncio.open_connection(sock=sock, limit=2 * MOST_IN_A_FILE))
        try:
            await self._install(guest, terminal)
            terminal.tell(failure=None)
        except (ValueError, TimeoutError) as error:
            self._fail(terminal, SandboxError(ErrorCode.INVALID_ARGUMENT, f"{error}."))
        except SandboxError as error:
            self._fail(terminal, error)
        except ConnectionError:
            pass
        except Exception as error:
            _log.exception("An install failed outside the sandbox")
            self._fail(terminal, SandboxError.from_host_fault(error))
        finally:
            terminal.writer.close()

    def _fail(self, terminal: _Terminal, error: SandboxError) -> None:
        for cell in self._running.in_guest():
            cell.refusal = error
        terminal.tell(failure=error.message)

    async def _install_with_leave(self, guest: Guest, wanted: Wanted, say: Callable[[str], None]) -> None:
        try:
            await self._packages.install(guest, wanted, say)
        except NeedsLeave as error:
            if not await self._waiting.wanted(error.wish):
                raise
            await self._packages.install(guest, wanted, say)

    async def _install(self, guest: Guest, terminal: _Terminal) -> None:
        arguments = (await terminal.hear()).get("install")
        if not isinstance(arguments, list) or not all(isinstance(each, str) for each in arguments):
            raise ValueError("The arguments are not a list of words")
        if not self._steps.may_reach_outside("pip"):
            raise ValueError("A cell that an undo runs again may not install packages")
        wanted = await Reader(terminal.read_file, self._packages.sealed(guest).python).wanted(arguments)
        installing = self._install_with_leave(guest, wanted, lambda text: terminal.tell(say=text))
        async with beside(installing) as work, beside(terminal.reader.read(1)) as hung_up:
            await until_either(work, hung_up)
            if not work.done():
                raise ConnectionResetError
            work.result()
