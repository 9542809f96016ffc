"""A sandbox environment for Inspect, named "cellwall"."""

import errno
import os
import re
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

from cellwall.integrations.usual import as_os_errors, run_whole
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.policy import read_json
from cellwall.sdk import AsyncSandbox
from cellwall_guest.protocol import paths

_NOT_EXECUTABLE = 126
_DESCRIBES_A_CONTAINER = re.compile(r"dockerfile|\.ya?ml$", re.IGNORECASE)


class CellwallConfig(BaseModel):
    """Takes the keywords of `Sandbox.create`. Inspect writes them into its log, so give no token here."""

    model_config = ConfigDict(extra="allow", frozen=True)

    def __hash__(self) -> int:
        return hash(self.model_dump_json())


def _refuse_other(user: str | None) -> None:
    if user not in (None, paths.USER, str(paths.UID)):
        raise SandboxUserUnsupportedError(
            f"A Cellwall sandbox has only the user {paths.USER!r}, not {user!r}."
        )


@sandboxenv(name="cellwall")
class CellwallEnvironment(SandboxEnvironment):
    def __init__(self, sandbox: AsyncSandbox) -> None:
        super().__init__()
        self.sandbox = sandbox

    @classmethod
    def config_deserialize(cls, config: dict[str, Any]) -> BaseModel:
        return CellwallConfig(**config)

    @classmethod
    def config_files(cls) -> list[str]:
        """Inspect then passes on one that lies beside the task, so that it cannot go unnoticed."""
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
            message = (
                f"{config} describes a container, which Cellwall cannot build, so the sample would run in "
                'another environment. To allow that, give sandbox=("cellwall", CellwallConfig()).'
            )
            raise SandboxError(ErrorCode.UNSUPPORTED, message)
        if config is not None:
            options |= read_json(Path(config)) if isinstance(config, str) else config.model_dump()
        return {"default": cls(await AsyncSandbox.create(**options))}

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
        _refuse_other(user)
        ran = await run_whole(self.sandbox, cmd, timeout, cwd, env, input)
        if ran.timed_out:
            raise TimeoutError(
                f"The command timed out, after this output:\n{(ran.stdout + ran.stderr)[-2000:]}"
            )
        if ran.exit_code == _NOT_EXECUTABLE and f"{cmd[0]}: Permission denied" in ran.stderr:
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), cmd[0])
        most = SandboxEnvironmentLimits.MAX_EXEC_OUTPUT_SIZE
        return ExecResult(ran.exit_code == 0, ran.exit_code, ran.stdout[-most:], ran.stderr[-most:])

    async def write_file(self, file: str, contents: str | bytes, *, user: str | None = None) -> None:
        _refuse_other(user)
        with as_os_errors(file):
            await self.sandbox.files.write(file, contents)

    @overload
    async def read_file(self, file: str, text: Literal[True] = True, *, user: str | None = None) -> str: ...
    @overload
    async def read_file(self, file: str, text: Literal[False], *, user: str | None = None) -> bytes: ...
    async def read_file(self, file: str, text: bool = True, *, user: str | None = None) -> str | bytes:
        _refuse_other(user)
        contents = bytearray()
        with as_os_errors(file):
            async for piece in await self.sandbox.files.read(file, "stream"):
                contents += piece
                if len(contents) > SandboxEnvironmentLimits.MAX_READ_FILE_SIZE:
                    raise OutputLimitExceededError(SandboxEnvironmentLimits.MAX_READ_FILE_SIZE_STR, None)
        return contents.decode() if text else bytes(contents)
