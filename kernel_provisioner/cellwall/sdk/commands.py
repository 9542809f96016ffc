"""Shell commands in a sandbox."""

from dataclasses import dataclass

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.sdk.artifact import Artifact
from cellwall.sdk.execution import StreamOutput
from cellwall.sdk.files import GuestPath, guest_path
from cellwall.sdk.launch import Supervisor
from cellwall.sdk.transcript import Step, Transcript


@dataclass(frozen=True)
class CommandResult:
    stdout: str
    stderr: str
    exit_code: int  # Negative for a signal.
    truncated: bool
    artifacts: list[Artifact]


class AsyncCommands:
    def __init__(self, supervisor: Supervisor, transcript: Transcript) -> None:
        self._supervisor = supervisor
        self._transcript = transcript

    async def run(
        self, cmd: str, timeout: float | str | None = None, *, cwd: GuestPath = "."
    ) -> CommandResult:
        """Run a line of bash. A failing command is returned; one that runs out of time raises."""
        if not isinstance(cmd, str):
            message = f"A command is one string, not a {type(cmd).__name__}. shlex.join makes one of a list."
            raise SandboxError(ErrorCode.INVALID_ARGUMENT, message)
        supervisor = self._supervisor
        answer = await supervisor.control.call("command", command=cmd, timeout=timeout, cwd=guest_path(cwd))
        printed = tuple(StreamOutput(name, answer[name]) for name in ("stdout", "stderr") if answer[name])
        self._transcript.add(Step(f"%%bash\n{cmd}", printed))
        artifacts = [Artifact._from(each, supervisor.home) for each in answer["artifacts"]]
        return CommandResult(
            answer["stdout"], answer["stderr"], answer["exit_code"], answer["truncated"], artifacts
        )
