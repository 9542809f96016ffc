"""The sandbox behind one kernel, through its whole life: started, saved, woken, rewound, lost and ended.

One lock orders these moves. A request gets the guest from `awake`, which waits for a move under way.
"""

import asyncio
import gc
import logging
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from cellwall.backends.protocol import Enforcement
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.events import Events
from cellwall.model.messages import DEBUG_INFO
from cellwall.reports.cards import artifact_summary, when
from cellwall.sandbox.guest import Guest
from cellwall.sandbox.guest_clock import wait_in_guest_time
from cellwall.sandbox.guest_json import GuestMessage
from cellwall.sandbox.starter import Starter
from cellwall.session.asleep import HISTORY_KEPT
from cellwall.session.lifecycle import Event, Phase, next_phase
from cellwall.session.lineage import Lineage
from cellwall.session.relay import Relay
from cellwall.session.saver import Saver, SessionState, explained
from cellwall.session.subshells import Subshells
from cellwall.store.checkpoint_names import LAST_SESSION
from cellwall.store.disk import remove_tree, set_aside
from cellwall.store.manifests import CheckpointManifest, Kind
from cellwall.workspace.agent import AgentError
from cellwall.workspace.claim import Claim
from cellwall.workspace.files import Collection, Workspace
from cellwall_guest import linux
from cellwall_guest.protocol.frames import Lane

_log = logging.getLogger(__name__)
QUESTION_PATIENCE = 10
_EXIT_PATIENCE = 2
# Jupyter kills a kernel a minute after it asked it to stop, and a save must still fit in.
_EXIT_STRETCH = 10


class Machine:
    def __init__(self, starter: Starter, claim: Claim, workspace: Workspace, relay: Relay) -> None:
        self.starter = starter
        self.claim = claim
        self.workspace = workspace
        self.saver = Saver(starter, claim, workspace)
        self.subshells = Subshells()
        self.phase = Phase.EMPTY
        self.guest: Guest | None = None
        self.used = False  # Whether the interpreter holds anything that the template does not.
        self.cell_count = 0
        self.lineage = Lineage()
        self.was_rewound = False  # Whether cells have run that the present state does not come from.
        self.files_used = 0
        self.guest_limits = starter.guest_limits
        self.move: str | None = None  # What is under way, for those who watch.
        self.events = Events(claim.id)
        self.unreported: SandboxError | None = None  # A loss that no cell has shown yet.
        self.unshown = Collection()  # Files collected between cells.
        self.enforcement = Enforcement("", [], False)
        self.count_files: Callable[[int], None] = lambda count: None
        self.relay = relay
        self.prelude: str | None = None  # A client's set-up code, which every new interpreter runs.
        self.sleep: CheckpointManifest | None = None
        self._final: SandboxError | None = None
        self._lock = asyncio.Lock()
        self._waiting = 0

    async def awake(self) -> Guest:
        if self.guest is not None and not self._lock.locked() and not self._waiting:
            return self.guest
        self._waiting += 1
        try:
            async with self._lock:
                return await self._wake()
        finally:
            self._waiting -= 1

    @asynccontextmanager
    async def moving(self, move: str) -> AsyncIterator[None]:
        async with self._lock:
            with self._announced(move):
                yield

    @contextmanager
    def _announced(self, move: str) -> Iterator[None]:
        outer, self.move = self.move, move
        self.events.emit("state", state=self.state, move=move)
        try:
            yield
        finally:
            self.move = outer
            self.events.emit("state", state=self.state, move=outer)

    @property
    def state(self) -> str:
        if self.phase is Phase.AWAKE:
            return "idle"
        return "stopped" if self.phase is Phase.STOPPED or self.unreported else "hibernated"

    def refuse_if_stopped(self) -> None:
        if self._final is not None:
            raise self._final

    async def collect(
        self,
        guest: Guest,
        count: int | None = None,
        cell_id: str | None = None,
        into: Collection | None = None,
    ) -> None:
        try:
            collection = await self.workspace.collect(guest.agent, count, cell_id)
        except AgentError as error:
            raise await guest.agent.violated(str(error)) from None
        (self.unshown if into is None else into).extend(collection)
        if collection.artifacts:
            self.events.emit(
                "artifacts", cell=count, artifacts=[artifact_summary(each) for each in collection.artifacts]
            )

    async def if_awake(self) -> Guest | None:
        async with self._lock:
            return self.guest

    def known_answers(self) -> dict[str, Any]:
        template = self.starter.template
        answers = {
            "kernel_info": self.relay.filter.reply("kernel_info_reply", template.kernel_info),
            "debug_info": self.relay.filter.reply("debug_reply", template.debug_info),
        }
        with suppress(SandboxError):
            answers |= self.saver.session_of(self.sleep).answers if self.sleep else {}
        return answers

    async def adopt_fresh(self, guest: Guest) -> None:
        self.adopt(guest)
        self.used, self.guest_limits = False, self.starter.guest_limits
        try:
            await guest.mirror()
            await self.workspace.put_back(guest.agent)
        except AgentError as error:
            raise await guest.agent.violated(str(error)) from None
        if self.prelude is not None:
            with suppress(TimeoutError):
                await guest.ask(Lane.SHELL, "execute_request", {"code": self.prelude, "silent": True})

    def adopt(self, guest: Guest) -> None:
        self.phase = next_phase(self.phase, Event.STARTED)
        self.guest = guest
        self.enforcement = guest.instance.enforcement
        guest.attach(self)
        if guest.launch.snapshot != self.starter.template.folder:
            self.relay.unmute(guest)

    def on_message(self, guest: Guest, lane: Lane, message: GuestMessage) -> None:
        self.relay.on_message(guest, lane, message)

    def on_file_count(self, count: int) -> None:
        self.count_files(count)

    def has_open_requests(self) -> bool:
        return self.relay.has_open_requests()

    def on_loss(self, guest: Guest, cause: SandboxError) -> SandboxError | None:
        return self._lost(cause) if guest is self.guest else None

    async def _wake(self) -> Guest:
        self.refuse_if_stopped()
        try:
            if self.phase is Phase.EMPTY:
                self.starter.take_slot()
                with self._announced("starting"):
                    await self.workspace.stage()
                    await self.adopt_fresh(await self.starter.fresh(self.workspace.staging.root))
            elif self.sleep is not None:
                with self._announced("waking"):
                    await self._wake_from(self.sleep)
        finally:
            if self.guest is None:
                self.starter.give_slot_back()
        if self.guest is None:
            raise self.unreported or SandboxError(
                ErrorCode.SANDBOX_DIED, "The sandbox ended.", state_lost=True
            )
        return self.guest

    async def _wake_from(self, sleep: CheckpointManifest) -> None:
        verified = asyncio.create_task(asyncio.to_thread(self.saver.store.verify, sleep))
        guest = None
        try:
            try:
                guest = await self.start_from(
                    sleep, self.saver.session_of(sleep), self.workspace.staging.root
                )
            finally:
                await verified
        except Exception as failure:
            error = failure if isinstance(failure, SandboxError) else SandboxError.from_host_fault(failure)
            if guest is not None:
                await guest.destroy()
            if error.code != ErrorCode.CHECKPOINT_CORRUPT:
                raise SandboxError(
                    error.code, f"The kernel is still asleep, with its variables. {error}"
                ) from None
            await self._discard_sleep()
            raise self._lost(
                SandboxError(error.code, "The sleeping kernel's saved state was damaged")
            ) from None
        self.adopt(guest)
        await self._discard_sleep()
        await self.subshells.prune(guest)

    async def start_from(self, manifest: CheckpointManifest, session: SessionState, inputs: Path) -> Guest:
        snapshot = self.saver.store.folder(manifest).snapshot
        self.starter.take_slot()
        return await self.starter.restored(manifest.origin, snapshot, inputs, session.mounts, self)

    async def _discard_sleep(self) -> None:
        sleep, self.sleep = self.sleep, None
        if sleep is not None:
            # Out of the store at once; freeing its blocks need not delay the cell that woke it.
            with suppress(OSError):
                spent = set_aside(self.starter.home, self.saver.store.folder(sleep).path)
                asyncio.get_running_loop().run_in_executor(None, remove_tree, spent)

    def _lost(self, cause: SandboxError) -> SandboxError:
        message = f"{cause}, so it was replaced. Variables are gone; the files of finished cells are kept."
        self.unreported = error = SandboxError(cause.code, message + self._way_back(), state_lost=True)
        self._forget_guest(Event.LOST, error)
        self.events.emit("lost", error=error.to_json())
        self.events.emit("state", state=self.state, move=self.move)
        return error

    def _way_back(self) -> str:
        with suppress(OSError):
            checkpoints = self.saver.store.visible(self.claim.owner)
            for newest in [each for each in checkpoints if each.sandbox == self.claim.id or not each.by_fork][
                -1:
            ]:
                return f" `%restore {newest.name}` returns to {when(newest.created)}."
        return ""

    def _forget_guest(self, event: Event, error: SandboxError) -> None:
        self.phase = next_phase(self.phase, event)
        self.guest = None
        self.starter.give_slot_back()
        self.relay.abandon(error)
        if event is Event.LOST:
            self.relay.close_comms(list(self.relay.filter.comms), {})
            self.relay.filter.load({})
            self.subshells.in_guest = {}
            self.was_rewound |= bool(self.lineage.count)
            self.lineage = Lineage()

    async def _retire(self, event: Event, error: SandboxError) -> None:
        """End the sandbox on purpose."""
        guest, self.guest = self.guest, None
        if guest is not None:
            await guest.destroy(error.message)
        self._forget_guest(event, error)

    async def save(
        self, guest: Guest, name: str, kind: Kind, answers: Mapping[str, Any] = {}
    ) -> CheckpointManifest:
        """Leaves the stream paused, unless it fails."""
        await self.saver.check_room_for(guest, name, kind)
        async with self.workspace.turn:
            await self.workspace.follow()
            await guest.pause()
            try:
                state = SessionState(
                    self.relay.filter.save(),
                    dict(self.subshells.in_guest),
                    list(guest.launch.mounts),
                    self.guest_limits,
                    self.workspace.ledger.to_json(),
                    asdict(self.lineage),
                    dict(answers),
                )
                return await self.saver.save(guest, name, kind, state)
            except Exception:
                await guest.resume()
                raise

    async def checkpoint(self, typed: str | None) -> CheckpointManifest:
        """Without a name it is named after the time, and expires."""
        name, kind = self.saver.name_for(typed), Kind.AUTOMATIC if typed is None else Kind.NAMED
        async with self.moving("saving"):
            if self.unreported is not None:
                raise self.unreported
            guest = await self._wake()
            with explained(
                f"Checkpoint {name!r} was not saved", "The kernel and earlier checkpoints are as they were"
            ):
                manifest = await self.save(guest, name, kind)
            await guest.resume()
        self.events.emit("checkpoint", checkpoint=self.saver.summary(manifest))
        return manifest

    async def hibernate(self, *, unless_wanted: bool = False) -> None:
        """The caller has made sure that no other request is open."""
        if self.guest is None:
            return
        async with self.moving("hibernating"):
            if (guest := self.guest) is None:
                return
            asleep = SandboxError(ErrorCode.SANDBOX_DIED, "The kernel went to sleep.")
            if not self.used:
                return await self._retire(Event.LOST, asleep)
            await self.collect(guest)
            with explained("The kernel was not put to sleep", "It is still awake, with its variables"):
                self.sleep = await self.save(guest, "asleep", Kind.SLEEP, await self._last_answers(guest))
            if unless_wanted and self._waiting and self.guest is guest:
                await self._discard_sleep()
                return await guest.resume()
            self.unreported = None if self.guest is None else self.unreported
            await self._retire(Event.SAVED, asleep)
        gc.collect()
        linux.return_free_memory()

    async def _last_answers(self, guest: Guest) -> dict[str, Any]:
        reply, patience = self.relay.filter.reply, QUESTION_PATIENCE * self.starter.backend.slowness
        try:
            info = await guest.ask(Lane.CONTROL, "debug_request", DEBUG_INFO, patience)
            answers: dict[str, Any] = {"debug_info": reply("debug_reply", info)}
            for key, raw in (("history", False), ("raw_history", True)):
                query = {"hist_access_type": "tail", "output": False, "raw": raw, "n": HISTORY_KEPT}
                history = await guest.ask(Lane.SHELL, "history_request", query, patience)
                answers[key] = reply("history_reply", history).get("history", [])
        except TimeoutError:
            raise SandboxError(ErrorCode.CHECKPOINT_FAILED, "the interpreter is still at work") from None
        return answers

    async def shut_down_idle(self, cause: str) -> None:
        async with self._lock:
            if self.guest is not None:
                await self.collect(self.guest)
                message = (
                    f"{cause}. Variables are gone; files are kept. Run the cell again for a new interpreter."
                )
                self.unreported = SandboxError(
                    ErrorCode.IDLE_SHUTDOWN, message + self._way_back(), state_lost=True
                )
                await self._retire(Event.LOST, self.unreported)
                self.events.emit("lost", error=self.unreported.to_json())
                self.events.emit("state", state=self.state, move=None)

    async def let_exit(self, guest: Guest, into: Collection) -> None:
        """A cell asked its interpreter to exit. That is no crash, and the next cell gets a new one."""
        async with self.moving("stopping"):
            if self.guest is guest:
                await self._wait_a_little(self._orderly_exit(guest))
                await self.collect(guest, self.cell_count, into=into)
                exited = SandboxError(
                    ErrorCode.SANDBOX_DIED, "Another cell ended the interpreter.", state_lost=True
                )
                await self._retire(Event.LOST, exited)

    async def stop(self, limit: SandboxError | None, *, keep_awake: bool, keep_asleep: bool) -> None:
        """End for good, at a `limit` or not. The flags say in which phase it is kept as last-session."""
        error = limit or SandboxError(ErrorCode.SANDBOX_DIED, "The kernel was shut down.", state_lost=True)
        self._final = self._final or error
        async with self.moving("stopping"):
            try:
                if self.guest is not None and self.used:
                    await self._wind_down(self.guest, keep_awake and self.claim.notebook is not None)
            except Exception as failure:
                _log.warning("The kernel's last files or state may not have been kept: %s", failure)
            await self._retire(Event.STOPPED, error)
            if self.sleep is not None and keep_asleep and self.claim.notebook is not None:
                with suppress(OSError):  # Whoever lists the checkpoints next tries again.
                    await asyncio.to_thread(self.saver.store.keep_as_last_session, self.sleep)
                self.sleep = None
            await self._discard_sleep()
        if error is self._final:
            self.events.emit("stopped", error=limit and limit.to_json())

    async def _wind_down(self, guest: Guest, keep: bool) -> None:
        self.relay.interrupt(guest)
        # The question is answered once a running cell has given way.
        await self._wait_a_little(
            guest.ask(Lane.SHELL, "kernel_info_request", {}) if keep else self._orderly_exit(guest)
        )
        await self.collect(guest)
        if keep:
            self.sleep = await self.save(guest, LAST_SESSION, Kind.SLEEP)

    async def _orderly_exit(self, guest: Guest) -> None:
        """It runs atexit hooks and flushes open files, which can then be collected."""
        guest.exit_is_expected = True
        guest.tell(Lane.CONTROL, "shutdown_request", {"restart": False})
        await guest.exited.wait()

    async def _wait_a_little(self, work: Coroutine[Any, Any, object]) -> None:
        task = asyncio.create_task(work)
        await wait_in_guest_time(task, _EXIT_PATIENCE, _EXIT_STRETCH)
        task.cancel()
        with suppress(asyncio.CancelledError, TimeoutError):
            await task
