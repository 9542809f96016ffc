"""Starts a supervisor. It boots a sandbox first, and is then claimed: told which kernel it is.

One that waits for its claim is a spare, which lets a kernel start at once.

The provisioner speaks over `--channel`, a line of JSON at a time: settings, then the claim; the answer
is `ready` or an error, after any lines of progress. At a restart, `made_way` follows. A client that runs the
kernelspec's argv gives the same through arguments, its working directory and its environment.
"""

import sys

from cellwall.model.tasks import Tasks

# A supervisor opens no TLS connection, and asyncio would spend start-up time and memory on ssl.
if __name__ == "__main__":
    sys.modules["ssl"] = None  # type: ignore[assignment]

import argparse
import asyncio
import json
import logging
import os
import socket
import uuid
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.order import API, Order, another_release
from cellwall.model.progress import log
from cellwall.model.settings import Settings
from cellwall.sandbox.guest import Guest
from cellwall.sandbox.keeper import kept_run_folder
from cellwall.sandbox.starter import Starter, answer_of
from cellwall.store.checkpoints.checkpoints import Checkpoints
from cellwall.store.home import Home
from cellwall.supervisor import detach, nursery
from cellwall_guest import linux


class Caller(Protocol):
    async def settings(self) -> dict[str, Any]: ...

    async def claim(self) -> Order: ...

    def tell(self, answer: dict[str, Any]) -> None: ...


class _Provisioner:
    def __init__(self, channel: int) -> None:
        self._socket = socket.socket(fileno=channel)
        self._socket.set_inheritable(False)
        self._socket.setblocking(False)
        self._received = b""

    async def settings(self) -> dict[str, Any]:
        if (told := await self._line()).get("api") != API:
            raise another_release()
        return told

    async def _line(self) -> dict[str, Any]:
        while b"\n" not in self._received:
            if not (data := await asyncio.get_running_loop().sock_recv(self._socket, 1 << 16)):
                raise SandboxError(ErrorCode.SANDBOX_DIED, "The process that started this kernel has gone.")
            self._received += data
        line, _, self._received = self._received.partition(b"\n")
        return dict(json.loads(line))

    async def claim(self) -> Order:
        return Order(**await self._line())

    def tell(self, answer: dict[str, Any]) -> None:
        with suppress(OSError):
            self._socket.sendall(json.dumps(answer).encode() + b"\n")


class _CommandLine:
    def __init__(self, kernelspec: str, connection_file: str) -> None:
        self._kernelspec = os.path.abspath(kernelspec)
        self._connection_file = Path(connection_file).absolute()
        self._folder = Path.cwd()
        self._front = self._vscode = 0
        if detach.is_vscode(connection_file):
            self._front, self._vscode = detach.leave_process_tree()

    async def settings(self) -> dict[str, Any]:
        return await answer_of("cellwall.model.settings", self._kernelspec)

    async def claim(self) -> Order:
        name = self._connection_file.stem
        if self._vscode:
            # VS Code sets no JPY_ variables. Any that are set were inherited or come from a project's
            # .env file, and say nothing of this kernel.
            folder, file = str(self._folder), str(self._connection_file)
            return Order(str(uuid.uuid4()), folder, file, folder, parent=self._front, vscode=self._vscode)
        return Order(
            id=name.removeprefix("kernel-") if name.startswith("kernel-") else str(uuid.uuid4()),
            folder=str(self._folder),
            connection_file=str(self._connection_file),
            ipc_base=str(self._folder),
            session=os.environ.get("JPY_SESSION_NAME"),
            # A restart keeps the connection file, and so the id. Always saying so is safe, since a
            # shutdown leaves no files under that id to take over.
            restarted=True,
            parent=int(os.environ.get("JPY_PARENT_PID") or 0),
        )

    def tell(self, answer: dict[str, Any]) -> None:
        if line := answer.get("say") or answer.get("error", {}).get("message"):
            log(line)


def _take_variables(variables: dict[str, str]) -> None:
    for name in os.environ.keys() - variables.keys():
        del os.environ[name]
    os.environ.update(variables)


async def _supervise(caller: Caller, home: Home) -> None:
    told = await caller.settings()
    checkpoint = told.get("checkpoint")
    with kept_run_folder(home) as run:
        starter = Starter(home, Settings.from_json(told), run)
        with suppress(SandboxError):  # The restore meets that too.
            if checkpoint:
                starter.take_root_of(Checkpoints(home).find(None, checkpoint).origin)
        chosen = starter.settings.profile.python
        if told.get("is_kernel"):
            starter.guess_python()
        inputs = starter.new_inputs_path()
        inputs.mkdir(mode=0o755)

        def boot() -> "asyncio.Task[Guest | None]":
            return asyncio.create_task(starter.ensure_template() if checkpoint else starter.fresh(inputs))

        booting = boot()
        try:
            await asyncio.sleep(0)
            # Imported while the sandbox is being restored.
            from cellwall.supervisor.service import Supervisor
            from cellwall.supervisor.spare import Spare

            if told.get("is_kernel"):
                # Now, so that the claim need not wait for it. SDK sandboxes never load pyzmq.
                from cellwall.supervisor.sockets import running_context

                running_context()
            with Spare(starter, booting, is_kernel=bool(told.get("is_kernel"))) as spare:
                order = await caller.claim()
            starter.say = lambda line: caller.tell({"say": line})
            if order.variables:
                _take_variables(order.variables)
            async with Tasks() as tasks:
                booted_with = starter.settings.public_profile()
                starter.use_python(chosen)
                supervisor = Supervisor(starter, order, inputs, tasks)
                # The kernel's grants are known only now. They may raise a limit, or choose its Python.
                is_unfit = booted_with != starter.settings.public_profile()
                if is_unfit or not await spare.suits(supervisor.project) or starter.has_gone_bad(booting):
                    await starter.abandon(booting)
                    booting = boot()
                await supervisor.begin(booting, checkpoint)
                caller.tell({"ready": str(run.path)})
                starter.say = log
                await supervisor.serve(lambda: caller.tell({"made_way": True}))
        finally:
            await starter.abandon(booting)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m cellwall.supervisor", allow_abbrev=False)
    parser.add_argument("-f", "--f", dest="connection_file", default="")
    parser.add_argument("--kernelspec", default="{resource_dir}")
    parser.add_argument("--channel", type=int)
    parser.add_argument("--nursery", type=int)
    # Clients append options that are meant for ipykernel.
    options, _ = parser.parse_known_args()
    if options.nursery is not None:
        options.channel = nursery.serve(options.nursery)
        if options.channel is None:
            return 0
    logging.basicConfig(format="[Cellwall] %(message)s")
    caller: Caller = (
        _CommandLine(options.kernelspec, options.connection_file)
        if options.channel is None
        else _Provisioner(options.channel)
    )
    linux.share_one_heap()
    home = Home.current()
    os.chdir("/")
    try:
        asyncio.run(_supervise(caller, home))
    except SandboxError as error:
        caller.tell({"error": error.to_json()})
        return 1
    except OSError as error:
        caller.tell(
            {"error": SandboxError(ErrorCode.BACKEND_UNAVAILABLE, f"The kernel failed: {error}.").to_json()}
        )
        return 1
    return 0


if __name__ == "__main__":
    # Everything has been closed, and a restart should not wait for Python to take its modules apart.
    os._exit(main())
