"""Slow work for a supervisor, done by a program of its own so that its memory is given back.

The program has its own process group, and a job in JSON on stdin. Lines of JSON come on stdout: progress,
then the result or an error. It ends, with all that it started, when stdin does.
"""

import asyncio
import json
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from cellwall.backends.children import spawn
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.store.disk import partial_folder
from cellwall.store.home import Home

Say = Callable[[str], None]
_telling = threading.Lock()


def say_nothing(text: str) -> None:
    pass


async def run(home: Home, module: str, job: dict[str, Any], say: Say) -> Any:
    """`module` is below `cellwall`. Cancelling stops the work."""
    ours, theirs = socket.socketpair()
    with theirs:
        command = [sys.executable, "-P", "-m", f"cellwall.{module}", str(home.path)]
        process = spawn(command, stdin=theirs, stdout=theirs, cwd="/", process_group=0)
    lines, writer = await asyncio.open_connection(sock=ours, limit=16 << 20)
    try:
        writer.write(json.dumps(job, default=asdict).encode() + b"\n")
        async for line in lines:
            if "error" in (told := json.loads(line)):
                raise SandboxError.from_json(told["error"])
            if "result" in told:
                return told["result"]
            say(told["say"])
    finally:
        # It tidies up and leaves when this closes.
        writer.close()
        asyncio.get_running_loop().run_in_executor(None, process.wait)
    raise SandboxError(ErrorCode.HOST_FAULT, f"Cellwall's program {module} failed; see the log.")


def _tell(**fields: object) -> None:
    with _telling:
        print(json.dumps(fields, default=asdict), flush=True)


def say(text: str) -> None:
    _tell(say=text)


def _end_with_stdin() -> None:
    os.read(0, 1)
    os.killpg(0, signal.SIGTERM)


def serve(
    work: Callable[[Home, dict[str, Any], Path], object], failure: Callable[[str], SandboxError]
) -> None:
    """The program's side. `work` is given the job and a folder for scratch. `failure` words the machine's."""
    home, job = Home(Path(sys.argv[1])), json.loads(sys.stdin.readline())
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
    threading.Thread(target=_end_with_stdin, daemon=True).start()
    try:
        with partial_folder(home) as scratch:
            result = work(home, job, scratch)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        _tell(result=result)
    except SandboxError as error:
        _tell(error=error.to_json())
    except OSError as error:
        _tell(error=failure(f"{error.strerror or 'It took too long'}.").to_json())
