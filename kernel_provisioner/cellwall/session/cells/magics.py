"""Serves the magics. Their arguments come from cells, so none names a host path or raises a limit."""

import asyncio
from collections.abc import Mapping
from typing import Any

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.units import format_size
from cellwall.reports.cards import Bundle, artifact_row, checkpoint_rows, report, when
from cellwall.reports.changes import change_list
from cellwall.session.cells.describe import Description
from cellwall.session.cells.grant_magics import GrantMagics
from cellwall.session.cells.magic_lines import Magic
from cellwall.session.cells.step_magics import serve_step_magic
from cellwall.session.core.activity import Activity
from cellwall.session.core.cell import Cell
from cellwall.session.moves.restores import Restores
from cellwall.session.moves.saves import Saves
from cellwall.session.moves.undo import Undo
from cellwall.session.outside.changes import Changes
from cellwall.session.records.checkpoint_files import CheckpointFiles
from cellwall.store.checkpoints.names import BEFORE_RESTORE, check_name
from cellwall.workspace.claim import Claim
from cellwall.workspace.files import Workspace
from cellwall.workspace.outbound.review import Review

_MAX_LISTED = 200


def _refusal(message: str) -> SandboxError:
    return SandboxError(ErrorCode.INVALID_ARGUMENT, message)


class Magics:
    def __init__(
        self,
        saves: Saves,
        restores: Restores,
        undo: Undo,
        checkpoints: CheckpointFiles,
        description: Description,
        activity: Activity,
        workspace: Workspace,
        claim: Claim,
        grants: GrantMagics,
        changes: Changes,
    ) -> None:
        self._changes = changes
        self._grants = grants
        self._saves = saves
        self._restores = restores
        self._undo = undo
        self._checkpoints = checkpoints
        self._description = description
        self._activity = activity
        self._workspace = workspace
        self._claim = claim

    async def serve(self, magic: Magic, cell: Cell) -> Bundle:
        parent = cell.message.header
        match magic.name:
            case "allow":
                return await self._grants.allow(cell, magic.argument)
            case "checkpoint":
                return await self._checkpoint(magic.argument)
            case "restore":
                return await self._restore(magic.argument, parent)
            case "undo" | "redo" | "steps":
                return await serve_step_magic(self._undo, magic, parent)
            case "artifacts":
                return await self._artifacts(*magic.argument.partition(" ")[::2])
        if magic.argument:
            raise _refusal(f"%{magic.name} takes no argument. Run %{magic.name}? for help.")
        match magic.name:
            case "changes":
                return change_list(
                    await self._changes.review(Review.listing), not self._workspace.has_own_set
                )
            case "checkpoints":
                return self._list_checkpoints()
            case "grants":
                return self._grants.listing()
            case "hibernate":
                return await self._hibernate()
        return self._description.report()

    async def _checkpoint(self, argument: str) -> Bundle:
        replaces = bool(argument) and self._checkpoints.would_replace(check_name(argument))
        manifest = await self._saves.checkpoint(argument or None)
        name, also = manifest.name, ", in place of the earlier one" if replaces else ""
        return report(
            f"Saved checkpoint {name!r} ({format_size(manifest.size)}){also}. %restore {name} returns here."
        )

    async def _restore(self, argument: str, parent: Mapping[str, Any]) -> Bundle:
        if not argument:
            raise _refusal("%restore needs a checkpoint's name. %checkpoints lists them.")
        result = await self._restores.restore(check_name(argument), parent)
        manifest = result.checkpoint
        undo = f" %restore {BEFORE_RESTORE} undoes this." if result.can_undo else ""
        saved = f"at {when(manifest.created)} after cell [{manifest.after_cell}]"
        return report(f"Restored {manifest.name!r}, saved {saved}.{undo}")

    def _list_checkpoints(self) -> Bundle:
        store = self._checkpoints.store
        rows = checkpoint_rows(store.visible(self._claim.owner))
        notes = [error.message for error in store.scan(self._claim.owner)[1].values()]
        title = "Checkpoints, oldest first" if rows else "No checkpoints yet. %checkpoint name makes one."
        return report(title, rows, ["Name", "Saved", "Size", "After cell"], notes)

    async def _hibernate(self) -> Bundle:
        self._activity.refuse_sleep_if_busy()
        await self._saves.hibernate()
        return report("The kernel is asleep. The next cell wakes it.")

    async def _artifacts(self, action: str, argument: str) -> Bundle:
        collecting, folder = self._workspace.settling.collecting, self._claim.folder
        if action == "save" and argument.strip():
            path = argument.strip()
            path = path[1:-1] if len(path) > 2 and path[0] == path[-1] in "'\"" else path
            saved = await asyncio.to_thread(collecting.export_again, path)
            return report("", [artifact_row(saved, folder)])
        if action not in ("", "list", "verify") or argument:
            raise _refusal("Use %artifacts, %artifacts save path, or %artifacts verify.")
        versions = await asyncio.to_thread(collecting.store.versions, self._claim.owner)
        if action == "verify":
            problems = await asyncio.to_thread(collecting.store.problems, versions)
            if problems:
                raise SandboxError(ErrorCode.FILE_NOT_FOUND, " ".join(problems[:20]))
            return report(f"All {len(versions):,} stored versions have their digests.")
        rows = [
            [*artifact_row(each, folder), when(each.created), f"[{each.cell or '-'}]", each.sha256[:12]]
            for each in versions[-_MAX_LISTED:]
        ]
        more = [f"`cellwall artifacts` also lists the {len(versions) - len(rows):,} before these."]
        title = "Artifacts, oldest first" if rows else "No artifacts yet. Files that cells write appear here."
        head = ["Path", "Size", "On the host", "Written", "Cell", "SHA-256"]
        return report(title, rows, head, more if len(versions) > len(rows) else [])
