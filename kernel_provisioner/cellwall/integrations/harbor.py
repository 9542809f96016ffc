"""An environment for Harbor: `harbor run --env cellwall.integrations.harbor:CellwallEnvironment`."""

import posixpath
from pathlib import Path
from typing import Any

from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities, EnvironmentResourceCapabilities
from harbor.environments.definition import (
    COMPOSE_FILE_NAME,
    DOCKERFILE_NAME,
    require_agent_environment_definition,
    should_use_prebuilt_docker_image,
)

from cellwall.integrations import transfers
from cellwall.integrations.containers import Container, read_compose
from cellwall.integrations.usual import run_whole
from cellwall.model import destinations
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.profile import Profile
from cellwall.model.roots import in_registry
from cellwall.sdk import AsyncSandbox

_ROOT = "0"
_SETTINGS = {*Profile.model_fields, "url", "token"} - {"mounts"}  # Harbor has its own of that name.


class CellwallEnvironment(BaseEnvironment):  # type: ignore[misc]
    """Its keywords, from `--ek`, are those of `Sandbox.create`. A task reaches only their `network`."""

    def __init__(self, *args: Any, **keywords: Any) -> None:
        self._options = {key: keywords.pop(key) for key in _SETTINGS & keywords.keys()}
        self._sandbox: AsyncSandbox | None = None
        self._workdir: str | None = None
        super().__init__(*args, **keywords)

    @staticmethod
    def type() -> str:
        return "cellwall"

    @property
    def capabilities(self) -> EnvironmentCapabilities:
        return EnvironmentCapabilities(
            disable_internet=True,
            network_allowlist=True,
            network_allowlist_hostnames=True,
            network_allowlist_wildcard_hostnames=True,
            network_allowlist_ipv4_addresses=True,
        )

    @classmethod
    def resource_capabilities(cls) -> EnvironmentResourceCapabilities:
        return EnvironmentResourceCapabilities(cpu_limit=True, memory_limit=True, fractional_cpus=True)

    @property
    def sandbox(self) -> AsyncSandbox:
        """For what Harbor has no call, such as `fork` and `undo`."""
        if self._sandbox is None:
            raise SandboxError(ErrorCode.SANDBOX_NOT_FOUND, "The environment is not running.")
        return self._sandbox

    def _validate_definition(self) -> None:
        require_agent_environment_definition(
            self.environment_dir, docker_image=self.task_env_config.docker_image
        )

    def _container(self, force_build: bool) -> Container:
        folder, image = Path(self.environment_dir).resolve(), self.task_env_config.docker_image
        container = Container({})
        if (folder / COMPOSE_FILE_NAME).exists():
            container = read_compose(folder / COMPOSE_FILE_NAME, {"CONTEXT_DIR": str(folder)}, folder.parent)
        if container.settings.keys() & {"image", "dockerfile"}:
            return container
        if should_use_prebuilt_docker_image(folder, docker_image=image, force_build=force_build):
            container.settings["image"] = in_registry(image)
        else:
            container.settings |= Container.of_dockerfile(folder / DOCKERFILE_NAME).settings
        return container

    def _narrowed(self, container: Container) -> dict[str, Any]:
        """A task's own list can take hosts away while it runs, and can add none."""
        granted, asked = destinations.listed(self._options.get("network")), self.network_policy.allowed_hosts
        if not self._network_is_allowlist:
            return self._options
        if order := container.settings.get("dockerfile"):
            order["network"] = granted
        both = [each for each in granted if destinations.covers(asked, each)]
        return self._options | {
            "network": both + [each for each in asked if destinations.covers(granted, each)]
        }

    async def start(self, force_build: bool) -> None:
        container, config = self._container(force_build), self.task_env_config
        sizes = {"memory": self._effective_memory_mb, "disk": self._effective_storage_mb}
        container.settings |= {key: size << 20 for key, size in sizes.items() if size}
        container.settings |= {"cpus": self._effective_cpus} if self._effective_cpus else {}
        container.env |= self._startup_env()
        container.is_offline |= self._network_disabled
        self._workdir = config.workdir or container.workdir
        self._sandbox = await container.start(self._narrowed(container))
        if self._workdir:
            await self.sandbox.files.as_user(_ROOT).make_dir(self._workdir)
        await self.ensure_dirs(self._mount_targets(writable_only=True))
        await self._upload_environment_dir_after_start()

    async def stop(self, delete: bool) -> None:
        if self._sandbox is not None:
            await self._sandbox.kill()
            self._sandbox = None

    async def exec(
        self,
        command: str,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        timeout_sec: int | None = None,
        user: str | int | None = None,
    ) -> ExecResult:
        folder, variables = posixpath.join(self._workdir or "", cwd or ""), self._merge_env(env)
        ran = await run_whole(
            self.sandbox, command, timeout_sec, folder, variables, user=self._resolve_user(user)
        )
        if ran.timed_out:
            raise RuntimeError(f"Command timed out after {timeout_sec} seconds")
        return ExecResult(stdout=ran.stdout, stderr=ran.stderr, return_code=ran.exit_code)

    async def upload_file(self, source_path: Path | str, target_path: str) -> None:
        await transfers.upload(self.sandbox, Path(source_path), target_path, _ROOT)

    async def upload_dir(self, source_dir: Path | str, target_dir: str) -> None:
        await transfers.upload(self.sandbox, Path(source_dir), target_dir, _ROOT)

    async def _download(self) -> transfers.Download:
        return transfers.Download(
            self.sandbox.files.as_user(_ROOT), (await self.sandbox.get_info()).profile["disk"]
        )

    async def download_file(self, source_path: str, target_path: Path | str) -> None:
        await (await self._download()).file(source_path, Path(target_path))

    async def download_dir(self, source_dir: str, target_dir: Path | str) -> None:
        await (await self._download()).folder(source_dir, Path(target_dir))
