"""Saving artifacts where the user keeps files, within the server's root folder."""

import asyncio
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.store.notebooks.artifacts import REPLACED, Artifact
from cellwall.workspace.outbound.saving import save_as, save_in_place
from cellwall.workspace.outbound.writer import TakenError
from cellwall.workspace.rules.kinds import why_active
from cellwall_server.bodies import SaveAllOrder, SaveOrder
from cellwall_server.errors import Refusal, conflict
from cellwall_server.handlers.artifacts import ArtifactHandler
from cellwall_server.views import Json


@contextmanager
def _saving(path: str) -> Iterator[None]:
    try:
        yield
    except TakenError as error:
        raise conflict(f"{path!r} was not saved: {error}.") from error
    except OSError as error:
        raise conflict(f"{path!r} was not saved: {error.strerror}.") from None


class _SaveHandler(ArtifactHandler):
    needs = {"POST": ("write", "contents")}

    async def require_notebook(self, notebook: str) -> None:
        if not await asyncio.to_thread(self.parts.notebooks.on_host(notebook).is_file):
            raise SandboxError(ErrorCode.FILE_NOT_FOUND, f"There is no notebook {notebook!r}.")

    def visible(self, path: str) -> str:
        if any(part.startswith(".") for part in path.split("/")) and not self.contents_manager.allow_hidden:
            message = (
                f"{path!r} would be a hidden file, which this server does not allow. Download it instead."
            )
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, message)
        return path

    def destination(self, artifact: Artifact, notebook: str) -> str:
        if (path := self.parts.notebooks.place_of(artifact, notebook)) is None:
            message = f"{artifact.path!r} belongs outside the server's root folder. Download it instead."
            raise SandboxError(ErrorCode.NOT_ALLOWED, message)
        return self.visible(path)

    def save_in_place(self, artifact: Artifact, notebook: str, overwrite: bool) -> str:
        path = self.destination(artifact, notebook)
        with _saving(path):
            folder = self.parts.notebooks.on_host(notebook).parent
            save_in_place(self.parts.home, artifact, folder, force=overwrite)
        return path

    def save_by_name(self, artifact: Artifact, notebook: str, overwrite: bool) -> str:
        name, folder = posixpath.basename(artifact.path), self.parts.notebooks.on_host(notebook).parent
        path = self.visible(posixpath.join(posixpath.dirname(notebook.strip("/")), name))
        with _saving(path):
            save_as(self.parts.home, self.store, artifact.sha256, (folder, name), artifact.owner, overwrite)
        return path


class Save(_SaveHandler):
    async def post(self, sha256: str) -> None:
        order = self.body(SaveOrder)
        found = await self.find(sha256, order.path, self.parts.notebooks.owner(order.notebook), None)
        await self.require_notebook(order.notebook)
        save = self.save_in_place if order.keep_folders else self.save_by_name
        self.answer({"path": await asyncio.to_thread(save, found, order.notebook, order.overwrite)})


class SaveAll(_SaveHandler):
    async def post(self) -> None:
        order = self.body(SaveAllOrder)
        await self.require_notebook(order.notebook)
        self.answer(await asyncio.to_thread(self._save_all, order))

    def _save_all(self, order: SaveAllOrder) -> Json:
        versions = self.store.versions(self.parts.notebooks.owner(order.notebook))
        if order.files is None:
            newest = {(each.root, each.path): each for each in versions if REPLACED not in each.marks}
            chosen = list(newest.values())
        else:
            known = {(each.sha256, each.path): each for each in versions}
            if absent := [each.path for each in order.files if (each.sha256, each.path) not in known]:
                message = f"Nothing was saved: {absent[0]!r} has expired, or is not this notebook's."
                raise SandboxError(ErrorCode.FILE_NOT_FOUND, message)
            chosen = [known[each.sha256, each.path] for each in order.files]
        saved, skipped = [], []
        for artifact in chosen:
            if (obstacle := self._save_unless(artifact, order)) is None:
                saved.append(self.destination(artifact, order.notebook))
            else:
                reason, why = obstacle
                skipped.append(
                    {"path": artifact.path, "sha256": artifact.sha256, "reason": reason, "why": why}
                )
        return {"saved": saved, "skipped": skipped}

    def _save_unless(self, artifact: Artifact, order: SaveAllOrder) -> tuple[str, str] | None:
        """Saves it, or gives the kind of obstacle and its words."""
        try:
            self.destination(artifact, order.notebook)
            if not order.active and (why := why_active(artifact.path)):
                return "active", why
            self.save_in_place(artifact, order.notebook, order.overwrite)
        except SandboxError as error:
            return "refused", error.message
        except Refusal as refusal:
            if isinstance(refusal.__cause__, TakenError) and not order.overwrite:
                return "taken", str(refusal.__cause__)
            return "refused", str(refusal.body["message"])
        return None
