"""A sandbox environment for Inspect, named "cellwall"."""

import errno
import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, overload

from inspect_ai.util import (
    ExecResult,
    OutputLimitExceededError,
    SandboxEnvironment,
    SandboxEnvironmentConfigType,
    SandboxEnvironmentLimits,
    SandboxUserUnsupportedError,
    sandboxenv,
)
from pydantic import BaseModel, ConfigDict

from cellwall.integrations.containers import Container, read_compose
from cellwall.integrations.usual import as_os_errors, run_whole
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.policy import read_json
from cellwall.sdk import AsyncSandbox

_NOT_EXECUTABLE = 126
_DESCRIBES_A_CONTAINER = re.compile(r"dockerfile|\.ya?ml$", re.IGNORECASE)


class CellwallConfig(BaseModel):
    """Takes the keywords of `Sandbox.create`, and as `container` a Dockerfile or a compose file.

    Inspect writes them into its log, so give no token here.
    """

    model_config = ConfigDict(extra="allow", frozen=True)

    def __hash__(self) -> int:
        return hash(self.model_dump_json())


@contextmanager
def _as_known_user() -> Iterator[None]:
    try:
        yield
    except SandboxError as error:
        if error.reason != "no_such_user":
            raise
        raise SandboxUserUnsupportedError(error.message) from None


def _container(path: Path, metadata: dict[str, str]) -> Container:
    if path.suffix.lower() in (".yaml", ".yml"):
        named = {
            f"SAMPLE_METADATA_{key.replace(' ', '_').upper()}": str(each) for key, each in metadata.items()
        }
        container = read_compose(path, named)
        if not container.settings.keys() & {"image", "dockerfile"}:
            raise SandboxError(ErrorCode.UNSUPPORTED, f"{path} names neither an image nor a build.")
        return container
    return replace(Container.of_dockerfile(path), is_offline=True)  # As Inspect runs it in Docker.


@sandboxenv(name="cellwall")
class CellwallEnvironment(SandboxEnvironment):
    def __init__(self, sandbox: AsyncSandbox, workdir: str | None = None) -> None:
        super().__init__()
        self.sandbox = sandbox
        self._workdir = workdir or ""

    @classmethod
    def config_deserialize(cls, config: dict[str, Any]) -> BaseModel:
        return CellwallConfig(**config)

    @classmethod
    def config_files(cls) -> list[str]:
        """Inspect then passes on one that lies beside the task."""
        return ["compose.yaml", "compose.yml", "docker-compose.yaml", "docker-compose.yml", "Dockerfile"]

    @classmethod
    def default_concurrency(cls) -> int | None:
        return min(16, 2 * (os.cpu_count() or 1))

    @classmethod
    async def sample_init(
        cls, task_name: str, config: SandboxEnvironmentConfigType | None, metadata: dict[str, str]
    ) -> dict[str, SandboxEnvironment]:
        options: dict[str, Any] = {"metadata": {"inspect_task": task_name}}
        if isinstance(config, str) and _DESCRIBES_A_CONTAINER.search(Path(config).name):
            options["container"] = config
        elif config is not None:
            options |= read_json(Path(config)) if isinstance(config, str) else config.model_dump()
        if "container" not in options:
            return {"default": cls(await AsyncSandbox.create(**options))}
        container = _container(Path(options.pop("container")), metadata)
        return {"default": cls(await container.start(options), container.workdir)}

    @classmethod
    async def sample_cleanup(
        cls,
        task_name: str,
        config: SandboxEnvironmentConfigType | None,
        environments: dict[str, SandboxEnvironment],
        interrupted: bool,
    ) -> None:
        for each in environments.values():
            await each.as_type(CellwallEnvironment).sandbox.kill()

    async def exec(
        self,
        cmd: list[str],
        input: str | bytes | None = None,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        user: str | None = None,
        timeout: int | None = None,
        timeout_retry: bool = True,
        concurrency: bool = True,
    ) -> ExecResult[str]:
        with _as_known_user():
            folder = posixpath.join(self._workdir, cwd or "")
            ran = await run_whole(self.sandbox, cmd, timeout, folder, env, input, user)
        if ran.timed_out:
            raise TimeoutError(
                f"The command timed out, after this output:\n{(ran.stdout + ran.stderr)[-2000:]}"
            )
        if ran.exit_code == _NOT_EXECUTABLE and f"{cmd[0]}: Permission denied" in ran.stderr:
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), cmd[0])
        most = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE
        return ExecResult(ran.exit_code == 0, ran.exit_code, ran.stdout[-most:], ran.stderr[-most:])

    async def write_file(self, file: str, contents: str | bytes, *, user: str | None = None) -> None:
        with _as_known_user(), as_os_errors(file):
            await self.sandbox.files.as_user(user).write(posixpath.join(self._workdir, file), contents)

    @overload
    async def read_file(self, file: str, text: Literal[True] = True, *, user: str | None = None) -> str: ...
    @overload
    async def read_file(self, file: str, text: Literal[False], *, user: str | None = None) -> bytes: ...
    async def read_file(self, file: str, text: bool = True, *, user: str | None = None) -> str | bytes:
        contents, files = bytearray(), self.sandbox.files.as_user(user)
        with _as_known_user(), as_os_errors(file):
            async for piece in await files.read(posixpath.join(self._workdir, file), "stream"):
                contents += piece
                if len(contents) > SandboxEnvironmentLimits.MAX_READ_FILE_SIZE:
                    raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None)
        return contents.decode() if text else bytes(contents)
