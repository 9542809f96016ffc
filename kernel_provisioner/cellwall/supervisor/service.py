"""A supervisor once it has been claimed for a kernel: runs its session until the kernel is shut down."""

import asyncio
import os
import signal
from collections.abc import Awaitable, Callable
from contextlib import nullcontext, suppress
from pathlib import Path

from cellwall.backends.children import ended
from cellwall.model.errors import SandboxError
from cellwall.model.messages import ClientMessage
from cellwall.model.order import Order
from cellwall.model.tasks import Tasks
from cellwall.sandbox.guest import Guest
from cellwall.sandbox.starter import Starter
from cellwall.session.assembly import assemble
from cellwall.session.cells import vscode
from cellwall.session.core.clients import Clients
from cellwall.session.records.import_watch import ImportWatch, learns_imports
from cellwall.session.routine import keep_time
from cellwall.store import cleanup
from cellwall.store.notebooks.import_habits import ImportHabits
from cellwall.store.running import reap_abandoned
from cellwall.supervisor.calls.access import AccessCalls
from cellwall.supervisor.calls.changes import ChangeCalls
from cellwall.supervisor.calls.programs import ProgramCalls
from cellwall.supervisor.calls.sandbox import SandboxCalls
from cellwall.supervisor.calls.states import StateCalls
from cellwall.supervisor.calls.turns import Turns
from cellwall.supervisor.control import ControlServer
from cellwall.workspace.claim import Claim

_CLEANUP_DELAY = 10
# No Jupyter shuts down an SDK sandbox. After its max_lifetime, its supervisor stays this long, so that
# callers learn why it ended.
_AFTER_LIFETIME = 60


def _claim_of(order: Order) -> Claim:
    folder = Path(order.folder).resolve()
    notebook = os.path.realpath(folder / order.session) if order.session else None
    is_kernel = order.connection_file is not None
    return Claim(
        order.id,
        folder,
        notebook,
        family=order.family,
        is_kernel=is_kernel,
        in_vscode=bool(order.vscode),
        wants_text=order.wants_text,
        is_remote=order.is_remote,
        metadata=order.metadata,
    )


def _clients_of(order: Order) -> Clients:
    if order.connection_file is None:
        return Clients(None)
    from cellwall.supervisor.sockets import Sockets

    return Clients(Sockets(Path(order.connection_file), order.ipc_base))


class Supervisor:
    def __init__(self, starter: Starter, order: Order, inputs: Path, tasks: Tasks) -> None:
        self._starter = starter
        self._home = starter.home
        self._settings = settings = starter.settings
        self._run = starter.run
        self._claim = claim = _claim_of(order)
        self._parents = [pid for pid in (order.parent, order.vscode) if pid > 1]
        self._sleeps_without = order.sleeps_without
        self._clients = clients = _clients_of(order)
        self._tasks = tasks
        self._parts = parts = assemble(
            starter,
            claim,
            order,
            inputs,
            clients,
            tasks,
            on_shutdown=self._on_shutdown_request,
            on_moved=self._note_notebook_moved,
        )
        self._workspace = workspace = parts.workspace
        parts.environment.use_if_made()
        if parts.packages.replace_sealed_ones():
            starter.preload_nothing()
        starter.live_folder = str(workspace.project) if workspace.mounting.wants_project else None
        turns = Turns(parts, settings)
        self._calls = SandboxCalls(parts, turns, clients, claim, settings, self._on_stop_call)
        others = StateCalls(parts, turns), AccessCalls(parts, turns), ProgramCalls(parts, turns)
        self._control = ControlServer([self._calls, *others, ChangeCalls(parts.changes)])
        self._shutdown_requests: list[ClientMessage] = []
        self._was_asked = False
        self._stopping = asyncio.Event()

    @property
    def project(self) -> str:
        return str(self._workspace.project)

    async def begin(self, booting: Awaitable[Guest | None], checkpoint: str | None) -> None:
        run, claim = self._run, self._claim
        run.record.id, run.record.notebook, run.record.owner = claim.id, claim.notebook, claim.owner
        run.record.backend = self._settings.profile.backend
        run.save()
        await asyncio.to_thread(reap_abandoned, self._home)
        with self._parts.audit.starting(checkpoint):
            # The slot is taken only now, so that unclaimed spares do not count towards max_sandboxes.
            self._starter.take_slot()
            if (guest := await booting) is not None:
                await self._parts.session.begin_with(guest)
            if checkpoint is not None:
                await self._parts.restores.restore(checkpoint, {}, from_anywhere=True)
            elif not claim.is_kernel:  # Its first call may be a command.
                await self._parts.environment.settle(None, self._parts.cells.run_aside)
        self._parts.feed.watch(self._parts.audit.hear)
        await self._control.listen(run.path)

    def _note_notebook_moved(self) -> None:
        run, claim = self._run, self._claim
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
        await self._parts.lifetime.enforce(self._parts.endings, self._parts.running, self._claim)
        if not self._claim.is_kernel:
            await asyncio.sleep(_AFTER_LIFETIME)
            self._stopping.set()

    async def _clean_store(self) -> None:
        await asyncio.sleep(_CLEANUP_DELAY)
        home, retention = self._home, self._settings.policy.retention
        with suppress(OSError):
            if self._starter.built_template or cleanup.is_due(home):
                await asyncio.to_thread(cleanup.clean, home, retention, wait=False)

    async def serve(self, make_way: Callable[[], None]) -> None:
        """At a restart, `make_way` is called as soon as the next supervisor can take over."""
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGINT, self._parts.cells.interrupt)
        for number in (signal.SIGTERM, signal.SIGHUP):
            loop.add_signal_handler(number, self._stopping.set)
        self._parts.activity.touch()
        self._parts.lifetime.begin()
        if self._claim.is_kernel and learns_imports(self._starter.settings.profile):
            self._parts.feed.watch(ImportWatch(ImportHabits(self._home), self.project).hear)
        self._clients.status("starting", {})
        if self._clients.sockets is not None:
            self._clients.sockets.listen(self._parts.dispatcher.on_message)
        parts, duties = self._parts, Tasks(self._tasks)
        for duty in (
            parts.idle_watch.run(),
            parts.step_taker.run(),
            *(keep_time(parts.session, tick) for tick in parts.session.routine.ticks),
            *map(self._end_with, self._parents),
            self._end_with_lifetime(),
            self._clean_store(),
        ):
            duties.start(duty)
        if self._sleeps_without:
            duties.start(parts.idle_watch.sleep_after(self._sleeps_without))
        await self._stopping.wait()
        with vscode.stopping(self._home) if self._claim.in_vscode else nullcontext():
            await self._stop(make_way)
        duties.cancel()

    async def _stop(self, make_way: Callable[[], None]) -> None:
        restart = any(each.content.get("restart") for each in self._shutdown_requests)
        # A signal with no request before it means that Jupyter or the host is going down. The user did not
        # choose that, so the variables are kept.
        keep_awake = not self._was_asked or (self._calls.keeps_on_shutdown and not restart)
        claim, workspace = self._claim, self._workspace
        # VS Code runs hidden code in every kernel. One that has run nothing else is not worth keeping.
        keep = not restart and (self._parts.session.state.lineage.count > 0 or not claim.in_vscode)
        endings = self._parts.endings
        await endings.stop(None, keep_awake=keep_awake and keep, keep_asleep=keep, tidy=not restart)
        if restart:
            async with workspace.turn:
                await workspace.follow()
        else:
            if claim.in_vscode and claim.key is not None:
                workspace.leave_for(vscode.successor_of(claim.owner))
            with suppress(OSError, SandboxError):
                await self._parts.changes.tell_of_those_left()
            workspace.ledger.erase()
        await self._parts.dispatcher.drained()
        for message in self._shutdown_requests:
            content = {"status": "ok", "restart": bool(message.content.get("restart"))}
            self._clients.reply(message, content)
            self._clients.publish("shutdown_reply", content, message.header)
            self._clients.status("idle", message.header)
        self._control.close()
        if self._clients.sockets is not None:
            self._clients.sockets.close()
        if restart:
            with suppress(OSError):  # The next one then waits until this process has ended.
                self._run.record.id = None
                self._run.save()
                make_way()
            await endings.tidy_up()
