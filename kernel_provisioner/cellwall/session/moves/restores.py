"""The move that restores a checkpoint. The running sandbox ends only once its replacement has answered."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from cellwall.backends.protocol import ClusterError
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.events import EventFeed
from cellwall.sandbox.guest import Guest
from cellwall.sandbox.starter import REFRESH, Arriving, Starter
from cellwall.session.core import events
from cellwall.session.core.asleep import WIDGET
from cellwall.session.core.events import Move
from cellwall.session.core.known_answers import QUESTION_PATIENCE
from cellwall.session.core.relay import Relay
from cellwall.session.core.session import Session
from cellwall.session.core.step_store import StepStore
from cellwall.session.core.subshells import Subshells
from cellwall.session.moves.saves import Saves
from cellwall.session.records.actions import Action
from cellwall.session.records.checkpoint_files import CheckpointFiles, SessionRecord, explained
from cellwall.session.records.lineage import Lineage
from cellwall.store.checkpoints.manifests import CheckpointManifest, Kind
from cellwall.store.checkpoints.names import BEFORE_RESTORE, LAST_SESSION
from cellwall.workspace.carried.layer import Layer
from cellwall.workspace.files import Workspace
from cellwall_guest.protocol.frames import Lane


@dataclass(frozen=True)
class RestoreResult:
    checkpoint: CheckpointManifest
    can_undo: bool


@dataclass(frozen=True)
class Switch:
    way_back: CheckpointManifest | None  # The hidden checkpoint that holds the state before, if one does.
    left_alone: list[str]  # Paths that an undo did not take back, since they were changed after the cell.


class Restores:
    def __init__(
        self,
        session: Session,
        saves: Saves,
        checkpoints: CheckpointFiles,
        starter: Starter,
        workspace: Workspace,
        relay: Relay,
        subshells: Subshells,
        steps: StepStore,
        feed: EventFeed,
    ) -> None:
        self._session = session
        self._saves = saves
        self._checkpoints = checkpoints
        self._starter = starter
        self._workspace = workspace
        self._relay = relay
        self._subshells = subshells
        self._steps = steps
        self._feed = feed

    async def restore(
        self, name: str, parent: Mapping[str, Any], *, from_anywhere: bool = False, undo: bool = True
    ) -> RestoreResult:
        """`parent` is the header of the request that asked. With `undo`, the present state is kept first.

        `from_anywhere` admits the id of another notebook's checkpoint, so it is never for a cell.
        """
        session = self._session

        async def keep() -> CheckpointManifest | None:
            if (old := session.guest) is None or not undo:
                return None
            await session.collect(old)
            return await self._save_way_back(old, manifest.name)

        async with session.moving(Move.RESTORING):
            session.refuse_if_stopped()
            manifest = await self._checkpoints.open(name, from_anywhere)
            if undo:  # Otherwise this is where the kernel begins, and an undo must not empty it.
                self._steps.keep_blank(session.state.used or session.guest is None)
            way_back = (await self.switch_to(manifest, parent, keep)).way_back
            self._steps.act(Action(f"the restore of {manifest.name!r}"))
            self._steps.history.forget_loss()
            if manifest.name == LAST_SESSION:
                self._checkpoints.note_offer(manifest)
            if way_back is not None:
                # On a full disk it stays hidden, and becomes last-session in the end.
                with suppress(OSError):
                    await asyncio.to_thread(self._checkpoints.store.reveal, way_back, BEFORE_RESTORE)
                self._checkpoints.packing.free_soon(way_back.owner)
        self._feed.emit("restored", checkpoint=self._checkpoints.summary(manifest))
        return RestoreResult(manifest, way_back is not None)

    async def switch_to(
        self,
        manifest: CheckpointManifest,
        parent: Mapping[str, Any],
        keep: Callable[[], Awaitable[CheckpointManifest | None]],
        *,
        is_step: bool = False,
        has_files: bool = False,
        lineage: Lineage | None = None,
    ) -> Switch:
        """For use inside the move.

        `keep` is awaited once the checkpoint has been verified, or for a step, which no save can push out,
        as soon as its records have. If it saves the guest, it leaves it paused. `lineage` takes the place
        of the checkpoint's own, and with `has_files` so do the present files.
        """
        session, relay = self._session, self._relay
        async with self._checkpoints.unpacked(manifest) as snapshot:
            if not (is_step or has_files):
                await snapshot.wait()
            record = self._checkpoints.record_of(manifest)
            self._checkpoints.check_limits(manifest, record)
            saved = await keep()
            # A sleeping kernel's state is already in the store.
            old, way_back = session.guest, saved or session.state.sleep
            old_filter, old_comms = relay.filter.save(), list(relay.filter.comms)
            # Before the start, since the new guest may send output as soon as it runs.
            relay.filter.load(record.filter)
            try:
                guest, layer, left_alone = await self._start(manifest, record, snapshot, is_step, has_files)
            except Exception:
                relay.filter.load(old_filter)
                if old is None:
                    self._starter.give_slot_back()
                elif saved is not None:
                    await old.resume()
                    self._checkpoints.discard(saved)
                raise
            session.adopt(
                guest,
                events.Restored(lineage or Lineage(**record.lineage), record.limits, manifest.after_cell),
            )
            self._subshells.load(record.subshells)
            replaced = f"The kernel was restored to {manifest.name!r} while this ran."
            relay.abandon(SandboxError(ErrorCode.SANDBOX_DIED, replaced, state_lost=True))
            relay.close_comms([each for each in old_comms if each not in relay.filter.comms], parent)
            if old is not None:
                self._checkpoints.packing.behind(old.destroy(replaced))
                await asyncio.sleep(0)  # From then on nothing of the old guest's is heard.
            await self._workspace.switch_to(guest, layer, record.ledger)
            await self._refresh_widgets(guest, old_comms)
            await self._subshells.prune(guest)
        return Switch(way_back, left_alone)

    async def follow_record(self, record: CheckpointManifest) -> None:
        """As `switch_to`, for the state after reused cells, whose files and output have been given."""

        async def keep() -> None:
            pass

        await self.switch_to(record, {}, keep, has_files=True, lineage=self._session.state.lineage)

    async def start_anew(self, ledger: dict[str, Any], mark: str) -> Switch:
        """As `switch_to`, for a new interpreter with these files, which the next request starts."""
        sleep, message = self._session.state.sleep, "The kernel was taken back to its start while this ran."
        await self._session.retire(
            events.Emptied(), SandboxError(ErrorCode.SANDBOX_DIED, message, state_lost=True)
        )
        return Switch(sleep, await self._workspace.return_to_blank(ledger, mark))

    async def _save_way_back(self, guest: Guest, name: str) -> CheckpointManifest | None:
        try:
            with explained(
                f"{name!r} was not restored, because the present state could not be kept as {BEFORE_RESTORE}",
                "The kernel is as it was. To restore without a way back, restart the kernel first",
            ):
                # Saved as a sleep, which no listing shows, until the restore has succeeded. It must not
                # replace the earlier before-restore yet, since that may be the one being restored.
                return await self._saves.save(guest, BEFORE_RESTORE, Kind.SLEEP)
        except SandboxError as error:
            if self._session.state.used or error.state_lost:
                raise
        return None

    async def _start(
        self,
        manifest: CheckpointManifest,
        record: SessionRecord,
        snapshot: Arriving,
        is_step: bool,
        has_files: bool,
    ) -> tuple[Guest, Layer, list[str]]:
        inputs, folder = self._starter.new_inputs_path(), self._checkpoints.store.folder(manifest)
        mark = manifest.id if is_step else None
        try:
            self._starter.take_slot()
            old = self._session.guest
            going = self._workspace.going_to(old, folder, record.ledger, mark, inputs, has_files=has_files)
            async with going as (layer, left_alone):
                return await self._session.start_from(manifest, record, snapshot, inputs), layer, left_alone
        except (SandboxError, OSError, ValueError) as error:
            await snapshot.wait()  # If that is what failed, it has its own words.
            code = error.code if isinstance(error, SandboxError) else ErrorCode.CHECKPOINT_FAILED
            if code == ErrorCode.BACKEND_UNAVAILABLE and not isinstance(error, ClusterError):
                code = ErrorCode.CHECKPOINT_INCOMPATIBLE
            raise SandboxError(
                code, f"{manifest.name!r} was not restored, and the kernel is as it was. {error}"
            ) from None

    async def _refresh_widgets(self, guest: Guest, on_page: list[str]) -> None:
        """Have the guest bring the page's widgets in line with its own."""
        output_filter = self._relay.filter
        for comm_id, target in list(output_filter.comms.items()):
            if target == WIDGET and comm_id not in on_page:
                # The page lacks this widget, so the guest is about to open it again.
                output_filter.from_client("comm_close", {"comm_id": comm_id})
        with suppress(TimeoutError):
            await guest.ask(Lane.CONTROL, REFRESH, {"known_comms": on_page}, QUESTION_PATIENCE)
