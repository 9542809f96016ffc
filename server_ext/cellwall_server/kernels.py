"""Starts and stops sandboxed kernels through Jupyter's own managers, so that Jupyter knows of them."""

import asyncio
import os
import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from jupyter_client.kernelspec import NoSuchKernel
from jupyter_core.utils import ensure_async
from jupyter_server.serverapp import ServerApp

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall_server.errors import conflict

# With no notebook the folder would be the server's whole root.
_WITHOUT_NOTEBOOK = {"share": "none", "outputs": "none"}


@dataclass(frozen=True)
class Recipe:
    kernel_name: str
    profile: Mapping[str, Any] = field(default_factory=dict)
    grants_from: str | None = None  # The sandbox whose kernel grants a fork inherits.


class Kernels:
    def __init__(self, server: ServerApp) -> None:
        assert server.kernel_spec_manager is not None
        self._specs = server.kernel_spec_manager
        # Its methods are declared synchronous, and the server's subclass makes them coroutines.
        self._kernels: Any = server.kernel_manager
        self._sessions = server.session_manager
        self._contents = server.contents_manager
        self._configured = dict(server.config.get("SandboxProvisioner", {}))

    def manages(self, sandbox_id: str | None) -> bool:
        return sandbox_id in self._kernels

    def recipe_of(self, kernel_id: str) -> Recipe:
        manager = self._kernels.get_kernel(kernel_id)
        return Recipe(manager.kernel_name, getattr(manager.provisioner, "overrides", {}), kernel_id)

    def is_a_persons(self, kernel_id: str) -> bool:
        """Whether Jupyter itself started it, or what it is a fork of. This API always sets `ask`."""
        return self.manages(kernel_id) and "ask" not in self.recipe_of(kernel_id).profile

    async def notebook_of(self, kernel_id: str) -> str | None:
        """None for a console too, which the supervisor cannot tell from a notebook."""
        sessions = await self._sessions_of(kernel_id)
        return next((each["path"] for each in sessions if each["type"] == "notebook"), None)

    async def start(self, recipe: Recipe, notebook: str | None, family: str | None = None) -> str:
        await self._sandboxed_profile(recipe.kernel_name)
        if notebook is None:
            environment = {name: value for name, value in os.environ.items() if name != "JPY_SESSION_NAME"}
            profile = _WITHOUT_NOTEBOOK | dict(recipe.profile)
            return await self._start(replace(recipe, profile=profile), "", environment, family)
        if not await ensure_async(self._contents.file_exists(notebook)):
            raise SandboxError(ErrorCode.FILE_NOT_FOUND, f"There is no notebook {notebook!r}.")
        if await self._sessions.session_exists(notebook):
            raise conflict(f"{notebook!r} already has a kernel. Shut that down first.")
        folder, name = posixpath.split(notebook)
        kernel_id = await self._start(recipe, folder, self._sessions.get_kernel_env(notebook, name), None)
        await self._sessions.create_session(path=notebook, name=name, type="notebook", kernel_id=kernel_id)
        return kernel_id

    async def stop(self, kernel_id: str) -> None:
        # Deleting a session shuts its kernel down, and Jupyter then drops the others that used it.
        if sessions := await self._sessions_of(kernel_id):
            await self._sessions.delete_session(sessions[0]["id"])
        else:
            await ensure_async(self._kernels.shutdown_kernel(kernel_id))

    def forget_failed_starts(self) -> None:
        """jupyter_client keeps them as pending. The server then fails on them as it stops, and hangs."""
        pending = getattr(self._kernels, "_pending_kernels", {})
        for kernel_id, task in list(pending.items()):
            if task.done() and not self.manages(kernel_id):
                del pending[kernel_id]

    async def _start(self, recipe: Recipe, folder: str, env: dict[str, str], family: str | None) -> str:
        kernel_id: str = await self._kernels.start_kernel(
            kernel_name=recipe.kernel_name,
            path=folder,
            env=env,
            cellwall_profile=dict(recipe.profile),
            cellwall_family=family,
            cellwall_grants_from=recipe.grants_from,
        )
        try:
            # With `use_pending_kernels`, the start has only begun.
            await asyncio.wrap_future(self._kernels.get_kernel(kernel_id).ready)
        except SandboxError:
            await ensure_async(self._kernels.shutdown_kernel(kernel_id))
            raise
        return kernel_id

    async def profile_for_program(self, kernel_name: str) -> dict[str, Any]:
        return (
            self._configured
            | await self._sandboxed_profile(kernel_name)
            | _WITHOUT_NOTEBOOK
            | {"writable": []}
        )

    async def _sandboxed_profile(self, kernel_name: str) -> dict[str, Any]:
        try:
            spec = await asyncio.to_thread(self._specs.get_kernel_spec, kernel_name)
        except NoSuchKernel:
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, f"There is no kernel {kernel_name!r}.") from None
        if spec.metadata.get("kernel_provisioner", {}).get("provisioner_name") != "cellwall":
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, f"The kernel {kernel_name!r} is not sandboxed.")
        return dict(spec.metadata["kernel_provisioner"].get("config", {}))

    async def _sessions_of(self, kernel_id: str) -> list[dict[str, Any]]:
        return [each for each in await self._sessions.list_sessions() if each["kernel"]["id"] == kernel_id]
