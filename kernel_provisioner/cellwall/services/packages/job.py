"""What a supervisor asks of the fetcher, and how it runs that program."""

import asyncio
import json
import socket
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass

from cellwall.backends.children import spawn
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.store.home import Home


@dataclass(frozen=True)
class Job:
    requirements: list[str]
    bounds: list[str]  # What was allowed, where that names versions.
    upgrade: bool
    python: str  # The host's interpreter of the sealed environment.
    release: str  # Its release, such as 3.11.
    sites: list[str]  # The image's folders of packages.
    sealed: dict[str, str]  # The versions in the image.
    added: list[str]  # The keys of the packages that the sandbox has besides.
    project: str | None
    forbid: list[str]
    quota: int


async def fetch(home: Home, job: Job, say: Callable[[str], None]) -> list[str]:
    """Gives the keys of what is to be added. Cancelling stops the work."""
    ours, theirs = socket.socketpair()
    with theirs:
        command = [sys.executable, "-P", "-m", "cellwall.services.packages.fetcher", str(home.path)]
        process = spawn(command, stdin=theirs, stdout=theirs, cwd="/", process_group=0)
    lines, writer = await asyncio.open_connection(sock=ours)
    try:
        writer.write(json.dumps(asdict(job)).encode() + b"\n")
        async for line in lines:
            if "error" in (told := json.loads(line)):
                raise SandboxError.from_json(told["error"])
            if "keys" in told:
                return list(told["keys"])
            say(told["say"])
    finally:
        # It tidies up and leaves when this closes.
        writer.close()
        asyncio.get_running_loop().run_in_executor(None, process.wait)
    raise SandboxError(
        ErrorCode.PACKAGE_UNAVAILABLE, "The program that fetches packages failed; see the log."
    )
