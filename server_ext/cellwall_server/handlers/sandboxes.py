"""Listing, starting, changing, forking and stopping sandboxes."""

import asyncio
import posixpath
from collections.abc import AsyncIterator, Awaitable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from http import HTTPStatus
from typing import Any

from jupyter_core.utils import ensure_async
from jupyter_server.utils import url_path_join

from cellwall.client.control import list_sandboxes
from cellwall.model import control_calls as api
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.metadata import checked_metadata
from cellwall.model.profile import Profile
from cellwall.sdk.launch import Supervisor
from cellwall.store.checkpoints.checkpoints import Checkpoints
from cellwall.store.checkpoints.manifests import Kind
from cellwall_server.bodies import FILE_KEYS, OPEN_PROFILE_KEYS, ForkOrder, NewSandbox, SandboxChange
from cellwall_server.errors import conflict
from cellwall_server.handlers.base import Handler
from cellwall_server.kernels import Recipe
from cellwall_server.views import Json, sandbox_view

# As in the SDK, a program's sandbox leaves no requests unless the program says so.
_DEFAULTS = {"ask": False}


class _SandboxHandler(Handler):
    def view(self, info: Json) -> Json:
        return sandbox_view(info, self.parts.notebooks, self.parts.kernels.manages(info["id"]))

    async def describe(self, sandbox: str) -> None:
        self.answer(self.view(await self.call(sandbox, api.Info())))

    async def start(
        self,
        recipe: Recipe,
        notebook: str | None,
        checkpoint: str | None,
        family: str | None = None,
        reseed: bool = False,
    ) -> Json:
        """Leaves no kernel behind if the checkpoint cannot be restored."""
        try:
            sandbox = await self.parts.kernels.start(recipe, notebook, family)
        except SandboxError as error:
            self.parts.metrics.count_limit(error.code)
            raise
        async with AsyncExitStack() as undo:
            undo.push_async_callback(self.parts.kernels.stop, sandbox)
            await self._watch()
            if recipe.profile.keys() & {"share", "writable"}:
                self._keep_within_root(recipe, await self.call(sandbox, api.Info()))
            if checkpoint is not None:
                # Nobody has worked in it yet, so there is nobody to tell of an agent's restore.
                (control := await self.control(sandbox)).by = "person"
                await self.while_connected(control.call(api.Restore(checkpoint=checkpoint, undo=False)))
            if reseed:
                await self.call(sandbox, api.Reseed())
            info: Json = await self.call(sandbox, api.Info())
            undo.pop_all()
        return info

    async def _watch(self) -> None:
        await self.parts.watcher.discover()

    def is_for_a_program(self, order: NewSandbox | ForkOrder) -> bool:
        return order.program or self.parts.tenant_profile is not None

    async def started(self, starting: Awaitable[str]) -> Json:
        """Of a program's sandbox. One whose caller has hung up is ended, since nobody knows its id."""
        async with AsyncExitStack() as undo:
            undo.push_async_callback(Supervisor.find(sandbox := await starting, self.parts.home).stop)
            await self._watch()
            info: Json = await self.call(sandbox, api.Info())
            undo.pop_all()
        return info

    def _keep_within_root(self, recipe: Recipe, info: Json) -> None:
        """A project is found by looking upwards from the notebook, which may lead out of the root."""
        profile = info["profile"]
        shares = "share" in recipe.profile and profile["share"] == "project"
        writes = "writable" in recipe.profile and profile["writable"]
        if (shares or writes) and not self.parts.notebooks.holds(info["project"]):
            message = (
                "The project lies outside the server's root folder, so only a kernelspec may share it or "
                "make it writable; `cellwall install` writes one."
            )
            raise SandboxError(ErrorCode.NOT_ALLOWED, message)

    def answer_created(self, info: Json) -> None:
        self.set_header("Location", url_path_join(self.base_url, "cellwall/v1/sandboxes", info["id"]))
        self.answer(self.view(info), HTTPStatus.CREATED)


class Sandboxes(_SandboxHandler):
    needs = {"GET": ("read", "kernels"), "POST": ("write", "kernels")}

    async def get(self) -> None:
        self.answer([self.view(info) for info in await list_sandboxes(self.parts.home)])

    async def post(self) -> None:
        order, notebook = self.body(NewSandbox), None
        if self.is_for_a_program(order):
            return self.answer_created(await self._start_for_program(order))
        opened = OPEN_PROFILE_KEYS | set(self.parts.programs.policy().remote_settings)
        if closed := sorted(order.profile.keys() & Profile.model_fields.keys() - opened):
            message = f"Only a kernelspec may set {', '.join(closed)}; `cellwall install` writes one."
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, message)
        if order.metadata:
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, "Only a sandbox with `program` takes metadata.")
        if order.notebook is not None:
            # The kernel sees the notebook's folder, and exports files to it.
            for action, resource in (("write", "sessions"), ("read", "contents"), ("write", "contents")):
                await self.require(action, resource)
            self.parts.notebooks.on_host(order.notebook)
            notebook = order.notebook.strip("/")
        elif order.profile.keys() & FILE_KEYS:
            for action in ("read", "write"):
                await self.require(action, "contents")
        self.answer_created(
            await self.start(Recipe(order.kernel_name, _DEFAULTS | order.profile), notebook, order.checkpoint)
        )

    async def _start_for_program(self, order: NewSandbox) -> Json:
        programs, base = self.parts.programs, self.parts.tenant_profile
        if order.notebook is not None or (base is not None and "kernel_name" in order.model_fields_set):
            message = "A program's sandbox has no notebook, and `cellwall serve` has no kernelspecs."
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, message)
        chosen = programs.allowed(order.profile)
        if order.profile.keys() & FILE_KEYS:
            for action in ("read", "write"):
                await self.require(action, "contents")
        if base is None:
            base = await self.parts.kernels.profile_for_program(order.kernel_name)
        profile, metadata = {**base, **chosen}, checked_metadata(order.metadata)
        return await self.started(programs.start(profile, order.checkpoint, metadata))


class Sandbox(_SandboxHandler):
    needs = {"GET": ("read", "kernels"), "PATCH": ("write", "kernels"), "DELETE": ("write", "kernels")}

    async def get(self, sandbox: str) -> None:
        await self.describe(sandbox)

    async def patch(self, sandbox: str) -> None:
        if not (changes := self.body(SandboxChange).model_dump(exclude_unset=True)):
            raise SandboxError(
                ErrorCode.INVALID_ARGUMENT, "The request's body needs 'idle_timeout' or 'timeout'."
            )
        for name, value in changes.items():
            await self.call(
                sandbox, api.SetTimeout(value) if name == "timeout" else api.SetIdleTimeout(value)
            )
        await self.describe(sandbox)

    async def delete(self, sandbox: str) -> None:
        info = await self.call(sandbox, api.Info())
        if self.parts.kernels.manages(sandbox):
            await self.parts.kernels.stop(sandbox)
        elif info["is_kernel"]:
            raise conflict("Another Jupyter program runs this kernel, and would restart it. Stop it there.")
        else:
            await Supervisor.find(sandbox, self.parts.home).stop()
        self.answer_nothing()


class Hibernate(_SandboxHandler):
    needs = {"POST": ("write", "kernels")}

    async def post(self, sandbox: str) -> None:
        await self.call(sandbox, api.Hibernate())
        await self.describe(sandbox)


class Fork(_SandboxHandler):
    needs = {"POST": ("write", "kernels")}

    async def post(self, sandbox: str) -> None:
        order, parent = self.body(ForkOrder), await self.call(sandbox, api.Info())
        if self.is_for_a_program(order) or parent.get("is_remote"):
            async with self._origin(parent, order.checkpoint) as checkpoint:
                info = await self.started(self.parts.programs.fork(parent, checkpoint, order.reseed))
            return self.answer_created(info)
        if (notebook := await self.parts.kernels.notebook_of(sandbox)) is not None:
            for action, resource in (("write", "sessions"), ("read", "contents"), ("write", "contents")):
                await self.require(action, resource)
        async with self._origin(parent, order.checkpoint) as checkpoint, AsyncExitStack() as undo:
            copy = None if notebook is None else await self._copy(notebook)
            if copy is not None:
                undo.push_async_callback(lambda: ensure_async(self.contents_manager.delete(copy)))
            info = await self.start(self._recipe(parent), copy, checkpoint, parent["owner_key"], order.reseed)
            undo.pop_all()
        self.answer_created(info)

    @asynccontextmanager
    async def _origin(self, parent: Json, wanted: str | None) -> AsyncIterator[str]:
        """The checkpoint to start from. One of the present state lasts only until the fork has it."""
        store = Checkpoints(self.parts.home)
        if wanted is not None:
            yield (await asyncio.to_thread(store.find, parent["owner_key"], wanted, parent["id"])).id
            return
        summary = await self.call(parent["id"], api.Checkpoint())
        try:
            yield summary["id"]
        finally:
            # The user may have deleted it meanwhile, or renamed it in order to keep it.
            with suppress(SandboxError):
                manifest = await asyncio.to_thread(store.find, None, summary["id"])
                if manifest.kind == Kind.AUTOMATIC:
                    await asyncio.to_thread(store.delete, manifest)
                    event = {"event": "checkpoint_deleted", "sandbox": parent["id"], "checkpoint": summary}
                    self.parts.publisher.publish(event, summary["owner"])

    def _recipe(self, parent: Json) -> Recipe:
        if self.parts.kernels.manages(parent["id"]):
            return self.parts.kernels.recipe_of(parent["id"])
        # The variables come with the checkpoint, and the parent's folder is not the server's to share.
        keys = OPEN_PROFILE_KEYS - FILE_KEYS - {"env", "ask", "user"}
        return Recipe(NewSandbox().kernel_name, _DEFAULTS | {key: parent["profile"][key] for key in keys})

    async def _copy(self, notebook: str) -> str:
        contents: Any = self.contents_manager
        folder, name = posixpath.split(notebook)
        stem, suffix = posixpath.splitext(name)
        free = await ensure_async(contents.increment_filename(f"{stem}-fork{suffix}", folder))
        return str((await ensure_async(contents.copy(notebook, posixpath.join(folder, free))))["path"])
