"""Restores a checkpoint. The running sandbox is touched only once its replacement has answered."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from cellwall.backends.protocol import ClusterError
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.sandbox.guest import Guest
from cellwall.sandbox.starter import REFRESH
from cellwall.session.asleep import WIDGET
from cellwall.session.lineage import Lineage
from cellwall.session.machine import QUESTION_PATIENCE, Machine
from cellwall.session.saver import SessionState, explained
from cellwall.store.checkpoint_names import BEFORE_RESTORE, LAST_SESSION
from cellwall.store.disk import remove_tree
from cellwall.store.manifests import CheckpointManifest, Kind
from cellwall.workspace.staging import Staging, link_tree
from cellwall_guest.protocol.frames import Lane


@dataclass(frozen=True)
class Rewound:
    checkpoint: CheckpointManifest
    can_undo: bool


async def restore(
    machine: Machine, name: str, parent: Mapping[str, Any], *, from_anywhere: bool = False, undo: bool = True
) -> Rewound:
    """`from_anywhere` admits the id of another notebook's checkpoint, so it is never for a cell."""
    async with machine.moving("restoring"):
        machine.refuse_if_stopped()
        manifest = await machine.saver.open(name, from_anywhere)
        session = machine.saver.session_of(manifest)
        machine.saver.check_limits(manifest, session)
        old, way_back = machine.guest, machine.sleep
        if old is not None and undo:
            await machine.collect(old)
            way_back = await _save_way_back(machine, old, manifest.name)
        relay = machine.relay
        old_filter, old_comms = relay.filter.save(), list(relay.filter.comms)
        relay.filter.load(session.filter)
        try:
            guest, staging = await _start(machine, manifest, session)
        except Exception:
            relay.filter.load(old_filter)
            if old is None:
                machine.starter.give_slot_back()
            elif way_back is not None:
                await old.resume()
                await asyncio.to_thread(machine.saver.store.delete, way_back)
            raise
        machine.adopt(guest)
        if manifest.name == LAST_SESSION:
            machine.saver.store.note_offer(manifest, machine.claim.id)
        machine.used, machine.unreported, machine.sleep = True, None, None
        machine.lineage, machine.was_rewound = Lineage(**session.lineage), True
        machine.cell_count = max(machine.cell_count, manifest.after_cell)
        machine.subshells.in_guest, machine.guest_limits = session.subshells, session.limits
        replaced = f"The kernel was restored to {manifest.name!r} while this ran."
        relay.abandon(SandboxError(ErrorCode.SANDBOX_DIED, replaced, state_lost=True))
        relay.close_comms([each for each in old_comms if each not in relay.filter.comms], parent)
        if old is not None:
            await old.destroy(replaced)
        await machine.workspace.switch_to(staging, session.ledger)
        if way_back is not None:
            await asyncio.to_thread(_reveal, machine, way_back)
        for comm_id, target in list(relay.filter.comms.items()):
            if target == WIDGET and comm_id not in old_comms:
                # The page lacks this widget, so the guest is about to open it again.
                relay.filter.from_client("comm_close", {"comm_id": comm_id})
        with suppress(TimeoutError):
            await guest.ask(Lane.CONTROL, REFRESH, {"known_comms": old_comms}, QUESTION_PATIENCE)
        await machine.subshells.prune(guest)
    machine.events.emit("restored", checkpoint=machine.saver.summary(manifest))
    return Rewound(manifest, way_back is not None)


async def _save_way_back(machine: Machine, guest: Guest, name: str) -> CheckpointManifest | None:
    try:
        with explained(
            f"{name!r} was not restored, because the present state could not be kept as {BEFORE_RESTORE}",
            "The kernel is as it was. To restore without a way back, restart the kernel first",
        ):
            # Hidden until the restore succeeds: it may be the present before-restore that is wanted.
            return await machine.save(guest, BEFORE_RESTORE, Kind.SLEEP)
    except SandboxError as error:
        if machine.used or error.state_lost:
            raise
    return None


def _reveal(machine: Machine, way_back: CheckpointManifest) -> None:
    store = machine.saver.store
    with suppress(OSError):  # On a full disk it stays hidden, and becomes last-session in the end.
        store.reveal(way_back, BEFORE_RESTORE)


async def _start(
    machine: Machine, manifest: CheckpointManifest, session: SessionState
) -> tuple[Guest, Staging]:
    inputs = machine.starter.new_inputs_path()
    try:
        await asyncio.to_thread(link_tree, machine.saver.store.folder(manifest).inputs, inputs)
        staging = await asyncio.to_thread(machine.workspace.staging_at, inputs)
        return await machine.start_from(manifest, session, inputs), staging
    except (SandboxError, OSError) as error:
        remove_tree(inputs)
        code = error.code if isinstance(error, SandboxError) else ErrorCode.CHECKPOINT_FAILED
        if code == ErrorCode.BACKEND_UNAVAILABLE and not isinstance(error, ClusterError):
            code = ErrorCode.CHECKPOINT_INCOMPATIBLE
        raise SandboxError(
            code, f"{manifest.name!r} was not restored, and the kernel is as it was. {error}"
        ) from None
