"""The session: the only holder of a kernel's state and of its present guest.

Others read `state`, which is frozen, and change it by sending events, which state.py checks. The events
that bring or end a guest go through `adopt` and `retire`, so that the guest and the phase change together.
One lock makes the moves take turns. A request gets the guest from `awake`, which waits for a move under way.
After cells were answered from a record the interpreter is *behind*, and catches up before either goes on.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from pathlib import Path

from cellwall.backends.protocol import Enforcement
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.events import EventFeed
from cellwall.model.mailbox import Mailbox
from cellwall.model.tasks import Tasks, WatchedLock
from cellwall.reports.cards import artifact_summary
from cellwall.sandbox.guest import Guest
from cellwall.sandbox.guest_json import GuestMessage
from cellwall.sandbox.starter import Arriving, Starter
from cellwall.session.core import events
from cellwall.session.core.events import Event, Move
from cellwall.session.core.file_limit import FileLimit
from cellwall.session.core.moments import Routine, in_order
from cellwall.session.core.relay import Relay
from cellwall.session.core.state import Phase, SessionState, next_state
from cellwall.session.core.step_store import StepStore
from cellwall.session.core.subshells import Subshells
from cellwall.session.records.checkpoint_files import CheckpointFiles, SessionRecord
from cellwall.store.checkpoints.manifests import CheckpointManifest
from cellwall.workspace.agent import AgentError
from cellwall.workspace.files import Collection, Workspace
from cellwall_guest.protocol.frames import Lane

_Departure = events.Slept | events.Emptied | events.Released | events.Lost | events.Stopped


class Session:
    def __init__(
        self,
        starter: Starter,
        workspace: Workspace,
        relay: Relay,
        checkpoints: CheckpointFiles,
        subshells: Subshells,
        file_limit: FileLimit,
        steps: StepStore,
        feed: EventFeed,
        mailbox: Mailbox,
        tasks: Tasks,
    ) -> None:
        self.routine = Routine()  # `assemble` gives it one, once all the parts are there.
        self.mailbox = mailbox
        self.tasks = tasks
        self._starter = starter
        self._workspace = workspace
        self._relay = relay
        self._checkpoints = checkpoints
        self._subshells = subshells
        self._file_limit = file_limit
        self._steps = steps
        self._feed = feed
        self._state = SessionState()
        self._guest: Guest | None = None
        self._enforcement = Enforcement("", [], False)
        self._unshown = Collection()
        self._owes_collection = False
        self._lock = WatchedLock()
        self._waiting = 0
        self._catch_up: Callable[[], Awaitable[None]] | None = None

    @property
    def state(self) -> SessionState:
        return self._state

    @property
    def guest(self) -> Guest | None:
        """The running guest, without waking one. It may be paused for a move."""
        return self._guest

    @property
    def enforcement(self) -> Enforcement:
        """How the latest sandbox's limits were enforced."""
        return self._enforcement

    @property
    def is_wanted(self) -> bool:
        """Whether a request waits in `awake` for the move under way."""
        return self._waiting > 0

    @property
    def is_behind(self) -> bool:
        return self._catch_up is not None

    @property
    def is_awaited(self) -> bool:
        """Whether anything waits for its holder."""
        return self._lock.has_waiters

    def send(self, event: Event) -> None:
        was_used, self._state = self._state.used, next_state(self._state, event)
        for hear in self.routine.on_event:
            hear(event, was_used)

    def refuse_if_stopped(self) -> None:
        if self._state.stop_cause is not None:
            raise self._state.stop_cause

    # For requests.

    async def awake(self) -> Guest:
        """The guest, started or woken if need be."""
        if self._guest is not None and not (self._lock.locked() or self._waiting or self._catch_up):
            return self._guest
        self._waiting += 1
        try:
            async with self.held():
                return await self.wake()
        finally:
            self._waiting -= 1

    async def if_awake(self) -> Guest | None:
        """The guest once no move is under way, or None if there is none by then."""
        async with self._lock:
            return self._guest

    async def synced(self) -> Guest:
        """The awake guest, with its inputs brought up to date with the host's."""
        await self.bring_inputs(guest := await self.awake())
        return guest

    async def bring_inputs(self, guest: Guest) -> None:
        try:
            await in_order(self.routine.before_files)
            await in_order(self.routine.before_work, guest)
        except AgentError as error:
            raise await guest.agent.violated(str(error)) from None

    async def use(self, guest: Guest, event: events.CodeSent | events.Used) -> None:
        """Call just before giving `guest` work. Raises the loss, if there was one while the caller waited."""
        if guest is not self._guest:
            raise self._state.loss or await guest.lose(ErrorCode.SANDBOX_DIED, "The sandbox ended")
        if self._state.loss is not None and isinstance(event, events.CodeSent):
            raise self._state.loss
        self.send(event)

    async def collect(
        self,
        guest: Guest | None,
        count: int | None = None,
        into: Collection | None = None,
        *,
        asks: bool = True,
    ) -> None:
        """See `Workspace.collect`. Without `into`, the next cell shows it."""
        self._owes_collection = False
        await in_order(self.routine.before_files)
        try:
            collection = await self._workspace.collect(guest, asks=asks)
        except AgentError as error:
            assert guest is not None
            raise await guest.agent.violated(str(error)) from None
        self.announce(collection, count, into)

    def announce(
        self, collection: Collection, count: int | None = None, into: Collection | None = None
    ) -> None:
        (self._unshown if into is None else into).extend(collection)
        if collection.artifacts:
            self._steps.history.note_exports(collection.exports)
            summaries = [artifact_summary(each) for each in collection.artifacts]
            self._feed.emit("artifacts", cell=count, artifacts=summaries)

    async def collect_soon(self, guest: Guest, *, into: Collection | None = None) -> None:
        """Store a caller's files unannounced, or else with the running cell's, which may be half written."""
        if self._relay.has_open_requests():
            self._owes_collection = True
        else:
            await self.collect(guest, into=Collection() if into is None else into)

    @property
    def owes_collection(self) -> bool:
        return self._owes_collection

    def take_unshown(self) -> Collection:
        """The files that were collected outside any cell since the last call."""
        unshown, self._unshown = self._unshown, Collection()
        return unshown

    # For moves. Whoever calls `announced`, `wake`, `adopt` or `retire` is inside `held` or `moving`.

    @asynccontextmanager
    async def held(self, *, catches_up: bool = True) -> AsyncIterator[None]:
        """Waits for the move under way, and keeps other moves and new requests waiting."""
        async with self._lock:
            if catches_up and (catch_up := self._catch_up) is not None:
                self._catch_up = None
                await catch_up()
            yield

    def fall_behind(self, catch_up: Callable[[], Awaitable[None]]) -> None:
        self._catch_up = catch_up

    async def catch_up(self) -> None:
        if self.is_behind:
            async with self.held():
                pass

    @asynccontextmanager
    async def moving(self, move: Move) -> AsyncIterator[None]:
        async with self.held():
            with self.announced(move):
                yield

    @contextmanager
    def announced(self, move: Move) -> Iterator[None]:
        self.send(move)
        try:
            self._emit_state()
            yield
        finally:
            self.send(events.MoveEnded())
            self._emit_state()

    async def begin_with(self, guest: Guest) -> None:
        """Take on the new interpreter that was started before the session existed."""
        async with self.moving(Move.STARTING):
            await self._adopt_fresh(guest)

    async def wake(self) -> Guest:
        self.refuse_if_stopped()
        try:
            if self._state.phase is Phase.EMPTY:
                self._starter.take_slot()
                with self.announced(Move.STARTING):
                    await self._adopt_fresh(await self._starter.fresh(self._workspace.showing.layer.inputs))
            elif self._state.sleep is not None:
                with self.announced(Move.WAKING):
                    await self._wake_from(self._state.sleep)
        finally:
            if self._guest is None:
                self._starter.give_slot_back()
        if self._guest is None:
            ended = SandboxError(ErrorCode.SANDBOX_DIED, "The sandbox ended.", state_lost=True)
            raise self._state.loss or ended
        return self._guest

    async def start_from(
        self, manifest: CheckpointManifest, record: SessionRecord, snapshot: Arriving, inputs: Path
    ) -> Guest:
        """A checkpoint's guest, which is not the session's until it is adopted."""
        await in_order(self.routine.before_restore, record)
        pool, files = self._checkpoints.pool_name(manifest), self._checkpoints.store.folder(manifest).files
        return await self._starter.restored(
            manifest.origin, snapshot, inputs, record.mounts, self, pool, files
        )

    async def start_sleeper(self, sleep: CheckpointManifest) -> Guest:
        async with self._checkpoints.unpacked(sleep) as snapshot:
            record = self._checkpoints.record_of(sleep)
            return await self.start_from(sleep, record, snapshot, self._workspace.showing.layer.inputs)

    async def bring_back(self, guest: Guest, nap: CheckpointManifest) -> None:
        pool, files = self._checkpoints.pool_name(nap), self._checkpoints.store.folder(nap).files
        async with self._checkpoints.unpacked(nap) as snapshot:
            await self._starter.bring_back(guest, snapshot, pool, files)

    def adopt(self, guest: Guest, event: events.Started | events.Woke | events.Restored) -> None:
        self.send(event)
        self._guest, self._enforcement = guest, guest.instance.enforcement
        guest.attach(self)
        for follow in self.routine.on_adopt:
            follow(guest, isinstance(event, events.Started))
        if not isinstance(event, events.Started):
            self._relay.unmute(guest)

    async def retire(self, event: _Departure, error: SandboxError, *, wait: bool = True) -> None:
        """End the sandbox on purpose. Requests that it has not answered fail with `error`."""
        guest, self._guest = self._guest, None
        if guest is not None and wait:
            await guest.destroy(error.message)
        elif guest is not None:
            self._checkpoints.packing.behind(guest.destroy(error.message))
        self._part_with_guest(event, error)

    async def _adopt_fresh(self, guest: Guest) -> None:
        self.adopt(guest, events.Started(self._starter.guest_limits))
        try:
            await in_order(self.routine.on_new_interpreter, guest)
        except AgentError as error:
            raise await guest.agent.violated(str(error)) from None
        if (prelude := self._state.prelude) is not None:
            with suppress(TimeoutError):
                await guest.ask(Lane.SHELL, "execute_request", {"code": prelude, "silent": True})

    async def _wake_from(self, sleep: CheckpointManifest) -> None:
        try:
            self._starter.take_slot()
            guest = await self.start_sleeper(sleep)
        except Exception as failure:
            error = failure if isinstance(failure, SandboxError) else SandboxError.from_host_fault(failure)
            if error.code != ErrorCode.CHECKPOINT_CORRUPT:
                message = f"The kernel is still asleep, with its variables. {error}"
                raise SandboxError(error.code, message) from None
            self._checkpoints.discard(sleep)
            self.mailbox.tell(error.message)  # It names what else the damage affects.
            raise self._lose(
                SandboxError(error.code, "The sleeping kernel's saved state was damaged")
            ) from None
        self.adopt(guest, events.Woke())
        await self._steps.keep_or_discard(sleep, is_wanted=not self._steps.history.has_step)
        await self._subshells.prune(guest)

    def _lose(self, cause: SandboxError) -> SandboxError:
        message = f"{cause}, so it was replaced. Variables are gone; "
        if self._workspace.ledger.layout.is_served:
            message += "files are kept."
        else:
            message += (
                "the files of finished cells are kept. On Ray, or without FUSE, the running cell's are not."
            )
        self._workspace.note_loss()
        message += self._steps.advice_on_loss() + self._checkpoints.restore_advice()
        if self._relay.is_debugged:
            message += " The debugger has stopped too. To go on with it, switch it off and on again."
            self._relay.is_debugged = False
        error = SandboxError(cause.code, message, state_lost=True)
        self._part_with_guest(events.Lost(error), error)
        return error

    def _part_with_guest(self, event: _Departure, error: SandboxError) -> None:
        self.send(event)
        self._guest = self._catch_up = None
        self._starter.give_slot_back()
        self._relay.abandon(error)
        for follow in self.routine.on_parting:
            follow()
        if self._state.phase is Phase.EMPTY:
            # The interpreter will not come back, so neither will its widgets or its subshells.
            self._relay.close_comms(list(self._relay.filter.comms), {})
            self._relay.filter.load({})
            self._subshells.load({})
        if isinstance(event, events.Lost):
            self._feed.emit("lost", error=error.to_json())
            self._emit_state()

    def _emit_state(self) -> None:
        move = self._state.move
        self._feed.emit("state", state=self._state.status, move=move.value if move else None)

    # As the guest's listener.

    def on_message(self, guest: Guest, lane: Lane, message: GuestMessage) -> None:
        self._relay.on_message(guest, lane, message)

    def on_file_count(self, count: int) -> None:
        before, count = self._state.files_used, count + self._workspace.file_count
        self.send(events.FilesCounted(count))
        self._file_limit.enforce(self._guest, before, count)

    def has_open_requests(self) -> bool:
        return self._relay.has_open_requests()

    def on_loss(self, guest: Guest, cause: SandboxError) -> SandboxError | None:
        return self._lose(cause) if guest is self._guest else None
