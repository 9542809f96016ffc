"""Serves the guest's `pip install`."""

import asyncio
import logging
import socket
from collections.abc import Callable
from functools import partial

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.tasks import Tasks
from cellwall.sandbox.connections import Connections
from cellwall.sandbox.guest import Guest
from cellwall.services.packages.arguments import MOST_IN_A_FILE
from cellwall.session.core.cell import RunningCells
from cellwall.session.core.step_store import StepStore
from cellwall.session.outside.installs import Install
from cellwall.session.outside.terminal import Terminal
from cellwall_guest.protocol import outside
from cellwall_guest.protocol.splices import Splice

_log = logging.getLogger(__name__)
_MOST_AT_ONCE = 4


class PackageDesk:
    def __init__(
        self,
        new_install: Callable[[Guest, Terminal], Install],
        running: RunningCells,
        steps: StepStore,
        tasks: Tasks,
    ) -> None:
        self._steps = steps
        self._new_install = new_install
        self._running = running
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
        terminal = Terminal(*await asyncio.open_connection(sock=sock, limit=2 * MOST_IN_A_FILE))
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
            terminal.close()

    def _fail(self, terminal: Terminal, error: SandboxError) -> None:
        for cell in self._running.in_guest():
            cell.refusal = error
        terminal.tell(failure=error.message)

    async def _install(self, guest: Guest, terminal: Terminal) -> None:
        arguments = (await terminal.hear()).get("install")
        if not isinstance(arguments, list) or not all(isinstance(each, str) for each in arguments):
            raise ValueError("The arguments are not a list of words")
        if not self._steps.may_reach_outside("pip"):
            raise ValueError("A cell that an undo runs again may not install packages")
        await self._new_install(guest, terminal).run(arguments)
