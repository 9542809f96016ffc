"""A Python executor for smolagents' CodeAgent."""

import json
from typing import Any

from smolagents import AgentLogger, LogLevel, Tool
from smolagents.local_python_executor import CodeOutput
from smolagents.remote_executors import RemotePythonExecutor
from smolagents.utils import AgentError

from cellwall.sdk import Sandbox

_MISSING = """[name for name in {names!r} if not (
    __import__("importlib.util").util.find_spec(name.partition(".")[0])
    or any(__import__("importlib.metadata").metadata.distributions(name=name))
)]"""


def _on_host(tool: Tool) -> Any:
    def call(*args: object, **kwargs: object) -> object:
        return tool(*args, **kwargs)

    call.__doc__ = tool.description
    return call


class CellwallExecutor(RemotePythonExecutor):  # type: ignore[misc]
    """Wraps `sandbox`, or else starts one with the keywords of `Sandbox.create`. Nothing is ever unpickled.

    The agent's tools are copied into the sandbox, but for those named in `host_tools`. Those run here,
    with their credentials, as host functions.
    """

    def __init__(
        self,
        sandbox: Sandbox | None = None,
        *,
        host_tools: list[str] | None = None,
        logger: Any = None,
        **options: Any,
    ) -> None:
        super().__init__([], logger or AgentLogger(LogLevel.ERROR), allow_pickle=False)
        self.sandbox = sandbox or Sandbox.create(**options)
        self._is_own = sandbox is None
        self._host_tools = set(host_tools or ())

    def send_tools(self, tools: dict[str, Tool]) -> None:
        if unknown := self._host_tools - tools.keys():
            raise ValueError(f"host_tools names {min(unknown)!r}, and the agent has no such tool.")
        super().send_tools({name: tool for name, tool in tools.items() if name not in self._host_tools})
        for name in self._host_tools:
            self.sandbox.expose(_on_host(tools[name]), name)
            self.run_code_raise_errors(f"from cellwall_guest.host import {name}")

    def install_packages(self, additional_imports: list[str]) -> list[str]:
        """Those that the sandbox lacks, which its `packages` must allow."""
        asked = self.sandbox.run_code(
            f"print(__import__('json').dumps({_MISSING.format(names=additional_imports)}))"
        )
        asked.raise_for_error()
        if missing := [each for each in additional_imports if each in json.loads("".join(asked.logs.stdout))]:
            self.sandbox.install(*missing)
        return additional_imports

    def run_code_raise_errors(self, code: str) -> CodeOutput:
        run = self.sandbox.run_code(code)
        logs = "".join(run.logs.stdout + run.logs.stderr)
        if run.error is None:
            return CodeOutput(output=run.text, logs=logs, is_final_answer=False)
        if run.error.name == self.FINAL_ANSWER_EXCEPTION:
            answer = self._deserialize_final_answer(run.error.value, allow_pickle=False)
            return CodeOutput(output=answer, logs=logs, is_final_answer=True)
        raise AgentError(f"{logs}\nThe code failed:\n{run.error.traceback}", self.logger)

    def cleanup(self) -> None:
        if self._is_own:
            self.sandbox.kill()
