"""Listing, previewing and downloading the files that cells wrote."""

import asyncio
import os
import posixpath
from collections.abc import AsyncIterator
from pathlib import Path

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.store.deleting import delete_artifacts
from cellwall.store.notebooks.artifacts import Artifact, Artifacts
from cellwall.workspace.rules.kinds import why_not_passive
from cellwall_server.handlers.base import BYTES, Handler
from cellwall_server.on_disk import has_version
from cellwall_server.previews import glimpse
from cellwall_server.views import Json, artifact_view

_PIECE = 1 << 20


class ArtifactHandler(Handler):
    needs = {"GET": ("read", "contents")}

    @property
    def store(self) -> Artifacts:
        return Artifacts(self.parts.home)

    async def answer_list(self, owner: str | None) -> None:
        def describe() -> list[Json]:
            return [artifact_view(each, self.parts.notebooks) for each in self.store.versions(owner)]

        self.answer(await asyncio.to_thread(describe))

    def look_up(self, sha256: str, path: str | None, *owners: str | None) -> Artifact | None:
        """The newest record of these bytes, from the first owner that has one. None is any owner.

        A digest and a path may come from a saved notebook, so only a record turns them into a file.
        """
        store = self.store
        for owner in dict.fromkeys(owners):
            for each in reversed(store.versions(owner)):
                if each.sha256 == sha256 and path in (None, each.path):
                    return each if (store.objects / each.sha256).exists() else None
        return None

    async def find(self, sha256: str, path: str | None, *owners: str | None) -> Artifact:
        if (found := await asyncio.to_thread(self.look_up, sha256, path, *owners)) is None:
            raise _missing(sha256)
        return found

    async def send_artifact(self, artifact: Artifact) -> None:
        # Checked first, because a download that has begun cannot become an error.
        await asyncio.to_thread(self.store.copy, artifact.sha256, None)
        # With its true type, a page could load a script that a sandbox wrote.
        mime = BYTES if why_not_passive(artifact.path, artifact.marks) else artifact.mime
        pieces = _pieces_of(self.store.objects / artifact.sha256)
        await self.send_file(posixpath.basename(artifact.path), mime, artifact.size, pieces)


async def _pieces_of(path: Path) -> AsyncIterator[bytes]:
    with await asyncio.to_thread(lambda: path.open("rb")) as file:
        while piece := await asyncio.to_thread(file.read, _PIECE):
            yield piece


class _Deleting(ArtifactHandler):
    needs = ArtifactHandler.needs | {"DELETE": ("write", "contents")}

    async def remove(self, sha256: str, owner: str | None) -> None:
        """Every version with these bytes that the owner, `path` and `sandbox` leave."""
        path, sandbox = self.query("path"), self.query("sandbox")

        def is_meant(each: Artifact) -> bool:
            fits = path in (None, each.path) and sandbox in (None, each.sandbox)
            return fits and each.sha256 == sha256 and owner in (None, each.owner)

        if not await asyncio.to_thread(delete_artifacts, self.parts.home, is_meant) and not self.flag(
            "missing_ok"
        ):
            raise _missing(sha256)
        self.answer_nothing()


def _missing(sha256: str) -> SandboxError:
    return SandboxError(
        ErrorCode.FILE_NOT_FOUND, f"Artifact {sha256[:12]!r} has expired, or was never stored here."
    )


class SandboxArtifacts(ArtifactHandler):
    async def get(self, sandbox: str) -> None:
        await self.answer_list(await self.owner_of(sandbox))


class SandboxArtifact(_Deleting):
    async def delete(self, sandbox: str, sha256: str) -> None:
        await self.remove(sha256, await self.owner_of(sandbox))

    async def get(self, sandbox: str, sha256: str) -> None:
        await self.send_artifact(await self.find(sha256, self.query("path"), await self.owner_of(sandbox)))


class AllArtifacts(ArtifactHandler):
    async def get(self) -> None:
        await self.answer_list(self.owner_in_query())


class Download(_Deleting):
    async def delete(self, sha256: str) -> None:
        await self.remove(sha256, self.owner_in_query())

    async def get(self, sha256: str) -> None:
        await self.send_artifact(await self.find(sha256, self.query("path"), self.owner_in_query(), None))


class Preview(ArtifactHandler):
    async def get(self, sha256: str) -> None:
        self.answer(await asyncio.to_thread(self._preview, sha256))

    def _preview(self, sha256: str) -> Json:
        # Old notebooks are full of expired artifacts, so that is an answer and not an error.
        if (found := self.look_up(sha256, self.query("path"), self.owner_in_query(), None)) is None:
            absent = dict.fromkeys(("artifact", "rows", "lines", "no_preview", "destination", "saved_as"))
            return absent | {"name_taken": False, "destination_taken": False}
        notebooks, notebook = self.parts.notebooks, self.query("notebook")
        destination = notebooks.place_of(found, notebook) if notebook else None
        name = posixpath.basename(found.path)
        places = filter(None, (destination, notebooks.in_jupyter(found.exported)))
        return glimpse(self.store.objects / found.sha256, found.mime) | {
            "artifact": artifact_view(found, notebooks),
            "name_taken": bool(notebook and os.path.lexists(notebooks.on_host(notebook).parent / name)),
            "saved_as": next((each for each in places if has_version(notebooks.root / each, found)), None),
            "destination": destination,
            "destination_taken": bool(destination and os.path.lexists(notebooks.on_host(destination))),
        }
