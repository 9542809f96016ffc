"""A claimed supervisor: puts the parts together, and runs them until the kernel is shut down."""

import asyncio
import os
import signal
from collections.abc import Awaitable
from contextlib import nullcontext, suppress
from pathlib import Path

from cellwall.backends.children import ended
from cellwall.model.messages import ClientMessage
from cellwall.model.order import Order
from cellwall.sandbox.guest import Guest
from cellwall.sandbox.starter import Starter
from cellwall.session import vscode
from cellwall.session.activity import Activity
from cellwall.session.audit import Audit
from cellwall.session.clients import Clients
from cellwall.session.deadlines import FileCount, watch_lifetime
from cellwall.session.idleness import sleep_after, watch_idleness
from cellwall.session.machine import Machine
from cellwall.session.relay import Relay
from cellwall.session.rewind import restore
from cellwall.session.router import Router
from cellwall.store import cleanup
from cellwall.store.running import reap_abandoned
from cellwall.supervisor.control import Control
from cellwall.workspace.claim import Claim
from cellwall.workspace.files import Workspace
from cellwall.workspace.hints import hint_for

_CLEANUP_DELAY = 10
# With no Jupyter to shut it down, an expired sandbox's supervisor stays this long to say why it ended.
_AFTER_LIFETIME = 60


def _claim_of(order: Order) -> Claim:
    folder = Path(order.folder).resolve()
    notebook = os.path.realpath(folder / order.session) if order.session else None
    is_kernel = order.connection_file is not None
    return Claim(
        order.id, folder, notebook, family=order.family, is_kernel=is_kernel, in_vscode=bool(order.vscode)
    )


def _clients_of(order: Order) -> Clients:
    if order.connection_file is None:
        return Clients(None)
    from cellwall.supervisor.sockets import Sockets

    return Clients(Sockets(Path(order.connection_file), order.ipc_base))


class Service:
    def __init__(self, starter: Starter, order: Order, inputs: Path) -> None:
        profile, claim = starter.settings.profile, _claim_of(order)
        self._starter = starter
        self._parents = [pid for pid in (order.parent, order.vscode) if pid > 1]
        self._sleeps_without = order.sleeps_without
        self._clients = clients = _clients_of(order)
        self._workspace = workspace = Workspace(
            starter.home, starter.settings, claim, inputs, order.restarted
        )
        if claim.is_kernel:  # In the SDK, a note would take the place of a cell's first result.
            workspace.notices += starter.settings.policy.doubts
        relay = Relay(clients, profile)
        self._activity = activity = Activity(profile.idle_timeout, lambda: relay.is_busy)
        self._machine = machine = Machine(starter, claim, workspace, relay)
        self._router = Router(clients, relay, machine, activity, self._on_shutdown_request)
        self._control = Control(clients, machine, self._router, activity, self._on_stop_call)
        machine.count_files = FileCount(machine, self._router)
        workspace.on_moved = self._note_move
        relay.hint_for = lambda name, value: hint_for(
            name, value, workspace.rules, list(profile.mounts), profile.python
        )
        relay.on_comm_handled = activity.touch
        self._shutdown_requests: list[ClientMessage] = []
        self._was_asked = False
        self._stopping = asyncio.Event()

    async def begin(self, booting: Awaitable[Guest | None], checkpoint: str | None) -> None:
        run, claim = self._starter.run, self._machine.claim
        run.record.id, run.record.notebook, run.record.owner = claim.id, claim.notebook, claim.owner
        run.record.backend = self._starter.settings.profile.backend
        run.save()
        await asyncio.to_thread(reap_abandoned, self._starter.home)
        with Audit(self._machine).starting(checkpoint):
            # Only now, so that a spare keeps no kernel from starting or waking.
            self._starter.take_slot()
            if checkpoint is None:
                await self._workspace.stage()
            if (guest := await booting) is not None:
                await self._machine.adopt_fresh(guest)
            if checkpoint is not None:
                await restore(self._machine, checkpoint, {}, from_anywhere=True)
        await self._control.listen()

    def _note_move(self) -> None:
        run, claim = self._starter.run, self._machine.claim
        run.record.notebook, run.record.owner = claim.notebook, claim.owner
        with suppress(OSError):
            run.save()

    def _on_shutdown_request(self, message: ClientMessage) -> None:
        self._clients.status("busy", message.header)
        self._shutdown_requests.append(message)
        self._on_stop_call()

    def _on_stop_call(self) -> None:
        self._was_asked = True
        self._stopping.set()

    async def _end_with(self, parent: int) -> None:
        await ended(parent)
        self._stopping.set()

    async def _end_with_lifetime(self) -> None:
        if await watch_lifetime(self._machine, self._router) and not self._machine.claim.is_kernel:
            await asyncio.sleep(_AFTER_LIFETIME)
            self._stopping.set()

    async def _clean_store(self) -> None:
        await asyncio.sleep(_CLEANUP_DELAY)
        home, retention = self._starter.home, self._starter.settings.policy.retention
        with suppress(OSError):
            if self._starter.built_template or cleanup.is_due(home):
                await asyncio.to_thread(cleanup.clean, home, retention, wait=False)

    async def serve(self) -> None:
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGINT, self._router.cells.interrupt)
        for number in (signal.SIGTERM, signal.SIGHUP):
            loop.add_signal_handler(number, self._stopping.set)
        self._activity.touch()
        self._clients.status("starting", {})
        if self._clients.sockets is not None:
            self._clients.sockets.listen(self._router.on_message)
        duties = (*map(self._end_with, self._parents), self._end_with_lifetime(), self._clean_store())
        tasks = [
            asyncio.create_task(each) for each in (watch_idleness(self._machine, self._activity), *duties)
        ]
        if self._sleeps_without:
            tasks.append(
                asyncio.create_task(sleep_after(self._sleeps_without, self._machine, self._activity))
            )
        await self._stopping.wait()
        with vscode.stopping(self._starter.home) if self._machine.claim.in_vscode else nullcontext():
            await self._stop()
        for task in tasks:
            task.cancel()

    async def _stop(self) -> None:
        restart = any(each.content.get("restart") for each in self._shutdown_requests)
        # A signal with no request before it is a server or a machine going down, not the user's choice.
        keep_awake = not self._was_asked or (self._control.keep_on_shutdown and not restart)
        machine, workspace = self._machine, self._workspace
        # VS Code's own code runs in every kernel, and is not worth keeping.
        keep = not restart and (machine.lineage.count > 0 or not machine.claim.in_vscode)
        await machine.stop(None, keep_awake=keep_awake and keep, keep_asleep=keep)
        if restart:
            async with workspace.turn:
                await workspace.follow()
        else:
            if machine.claim.in_vscode and machine.claim.key is not None:
                workspace.ledger.leave_for(vscode.successor_of(machine.claim.owner))
            workspace.ledger.erase()
        await self._router.drained()
        for message in self._shutdown_requests:
            content = {"status": "ok", "restart": bool(message.content.get("restart"))}
            self._clients.reply(message, content)
            self._clients.publish("shutdown_reply", content, message.header)
            self._clients.status("idle", message.header)
        self._control.close()
        if self._clients.sockets is not None:
            self._clients.sockets.close()
