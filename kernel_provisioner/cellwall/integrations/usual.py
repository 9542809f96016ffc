"""Puts the SDK's results as the frameworks expect them: whole output, a shell's exit codes, and OSError."""

import errno
import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from cellwall.model.errors import SandboxError
from cellwall.sdk import AsyncSandbox, CommandTimeout


@contextmanager
def as_os_errors(path: str) -> Iterator[None]:
    try:
        yield
    except SandboxError as error:
        if error.errno is None:
            raise
        number = errno.EACCES if error.reason == "not_permitted" else error.errno
        raise OSError(number, os.strerror(error.errno), path) from error


def shell_code(exit_code: int) -> int:
    return 128 - exit_code if exit_code < 0 else exit_code


@dataclass
class Ran:
    stdout: str
    stderr: str
    exit_code: int
    timed_out: bool
    is_whole: bool


async def run_whole(
    sandbox: AsyncSandbox,
    command: str | Sequence[str],
    timeout: float | str | None,
    cwd: str | None = None,
    env: Mapping[str, str] | None = None,
    stdin: str | bytes | None = None,
    user: str | int | None = None,
) -> Ran:
    """With all output up to the sandbox's `output_limit`. No timeout means the sandbox's `cell_timeout`."""
    line = command if isinstance(command, str) else f"exec -- {shlex.join(command)}"
    stdout: list[str] = []
    stderr: list[str] = []
    timed_out = False
    try:
        with as_os_errors(cwd or "."):
            result = await sandbox.commands.run(
                line,
                timeout,
                cwd=cwd or ".",
                env=env,
                stdin=stdin,
                user=user,
                on_stdout=stdout.append,
                on_stderr=stderr.append,
            )
    except CommandTimeout as late:
        result, timed_out = late.result, True
    texts = "".join(stdout), "".join(stderr)
    is_whole = not result.truncated or len(texts[0].encode()) + len(texts[1].encode()) < await _limit(sandbox)
    if not (result.truncated and is_whole):
        texts = result.stdout, result.stderr
    return Ran(*texts, shell_code(result.exit_code or 0), timed_out, is_whole)


async def _limit(sandbox: AsyncSandbox) -> int:
    return int((await sandbox.get_info()).profile["output_limit"])
