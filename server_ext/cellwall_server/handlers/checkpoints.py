"""Saving, listing, restoring, renaming and deleting checkpoints."""

import asyncio
from http import HTTPStatus

from cellwall.model import control_calls as api
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.store.checkpoints.checkpoints import Checkpoints, NameTaken
from cellwall.store.checkpoints.manifests import CheckpointManifest
from cellwall.store.checkpoints.names import check_own_name
from cellwall_server.bodies import CheckpointChange, NewCheckpoint, RestoreOrder
from cellwall_server.errors import conflict
from cellwall_server.handlers.base import Handler
from cellwall_server.views import Json, checkpoint_view


class _CheckpointHandler(Handler):
    @property
    def store(self) -> Checkpoints:
        return Checkpoints(self.parts.home)

    def view(self, summary: Json) -> Json:
        return checkpoint_view(summary, self.parts.notebooks)

    async def answer_list(self, owner: str | None) -> None:
        found = await asyncio.to_thread(self.store.visible, owner)
        owners = self.parts.notebooks.register.owners()
        self.answer([self.view(each.summary(owners[each.owner])) for each in found])

    def summary(self, manifest: CheckpointManifest) -> Json:
        return manifest.summary(self.parts.notebooks.register.owners()[manifest.owner])


class SandboxCheckpoints(_CheckpointHandler):
    needs = {"GET": ("read", "kernels"), "POST": ("write", "kernels")}

    async def get(self, sandbox: str) -> None:
        await self.answer_list(await self.owner_of(sandbox))

    async def post(self, sandbox: str) -> None:
        summary = await self.call(sandbox, api.Checkpoint(name=self.body(NewCheckpoint).name))
        self.answer(self.view(summary), HTTPStatus.CREATED)


class Restore(_CheckpointHandler):
    needs = {"POST": ("execute", "kernels")}

    async def post(self, sandbox: str) -> None:
        order = self.body(RestoreOrder)
        rewound = await self.call(sandbox, api.Restore(checkpoint=order.checkpoint, undo=order.undo))
        self.answer({"checkpoint": self.view(rewound["checkpoint"]), "can_undo": rewound["can_undo"]})


class AllCheckpoints(_CheckpointHandler):
    needs = {"GET": ("read", "kernels")}

    async def get(self) -> None:
        await self.answer_list(self.owner_in_query())


class Checkpoint(_CheckpointHandler):
    needs = {"GET": ("read", "kernels"), "PATCH": ("write", "kernels"), "DELETE": ("write", "kernels")}

    async def get(self, checkpoint: str) -> None:
        self.answer(self.view(self.summary(await asyncio.to_thread(self._find, checkpoint))))

    async def patch(self, checkpoint: str) -> None:
        name = check_own_name(self.body(CheckpointChange).name)
        manifest = await asyncio.to_thread(self._rename, checkpoint, name)
        self._publish("checkpoint_renamed", manifest)
        self.answer(self.view(self.summary(manifest)))

    async def delete(self, checkpoint: str) -> None:
        manifest = await asyncio.to_thread(self._find, checkpoint)
        await asyncio.to_thread(self.store.delete, manifest)
        self._publish("checkpoint_deleted", manifest)
        self.answer_nothing()

    def _find(self, checkpoint_id: str) -> CheckpointManifest:
        """By id alone: across notebooks, a name could pick another's checkpoint."""
        for manifest in self.store.visible():
            if manifest.id == checkpoint_id:
                return manifest
        raise SandboxError(ErrorCode.CHECKPOINT_NOT_FOUND, f"No checkpoint has the id {checkpoint_id!r}.")

    def _rename(self, checkpoint_id: str, name: str) -> CheckpointManifest:
        try:
            return self.store.rename(self._find(checkpoint_id), name)
        except NameTaken:
            raise conflict(f"Another checkpoint is named {name!r}. Choose another name.") from None

    def _publish(self, kind: str, manifest: CheckpointManifest) -> None:
        summary = self.summary(manifest)
        event = {"event": kind, "sandbox": manifest.sandbox, "checkpoint": summary}
        self.parts.publisher.publish(event, summary["owner"])
