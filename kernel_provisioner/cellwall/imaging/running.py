"""The steps of a build that need a sandbox: RUN, and ADD of an address."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from cellwall.imaging.dockerfile import Instruction
from cellwall.imaging.layers import NewLayer
from cellwall.sdk.commands import CommandResult
from cellwall.sdk.sandbox import AsyncSandbox

_SCRIPT = "/dev/shm/script"  # No layer holds what is there.
_DOWNLOAD = "import sys, urllib.request; urllib.request.urlretrieve(sys.argv[1], '/tmp/file')"
_LINES_SHOWN = 20
_LACKS_NETWORK = ("resolve", "resolution", "not known", "unreachable", "refused", "no network")


@dataclass(frozen=True)
class Run:
    command: list[str]
    script: str | None
    env: dict[str, str]
    user: str
    workdir: str

    @staticmethod
    def command_of(step: Instruction, shell: list[str]) -> tuple[list[str], str | None]:
        heredocs = list(step.heredocs.values())
        if step.listed:
            return step.listed, None
        if len(heredocs) == 1 and step.text.replace(" ", "") in step.heredocs:
            text = heredocs[0].text
            return ([_SCRIPT], text) if text.startswith("#!") else ([*shell, text], None)
        return [*shell, "\n".join([step.text, "".join(each.as_written for each in heredocs)]).strip()], None

    async def perform(self, sandbox: AsyncSandbox, layer: NewLayer) -> None:
        """Raises ValueError."""
        if self.script:
            await sandbox.files.write(_SCRIPT, self.script, 0o755)
        line = f"exec {shlex.join(self.command)} 2>&1"
        _check(await sandbox.commands.run(line, cwd=self.workdir, env=self.env, user=self.user or None))
        while piece := await sandbox._read_layer():
            layer.write(piece)


def _check(done: CommandResult) -> None:
    if done.exit_code:
        lines = (done.stdout + done.stderr).splitlines()[-_LINES_SHOWN:]
        said = "\n".join("".join(filter(str.isprintable, line))[:300] for line in lines)
        is_cut_off = any(each in done.stdout.lower() for each in _LACKS_NETWORK)
        hint = " A build reaches only the hosts in the setting `network`." if is_cut_off else ""
        raise ValueError(f"it ended with status {done.exit_code}.{hint}\n{said}".strip())


async def download(sandbox: AsyncSandbox, address: str, path: Path) -> None:
    """In a sandbox with no image, so that the gate decides. Raises ValueError."""
    _check(await sandbox.commands.run(f"python -c {shlex.quote(_DOWNLOAD)} {shlex.quote(address)} 2>&1"))
    with path.open("wb") as file:
        async for piece in await sandbox.files.read("/tmp/file", "stream"):
            file.write(piece)
