"""One running microVM."""

import asyncio
import os
import random
import socket
import subprocess
import sys
from collections.abc import Awaitable, Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import cellwall
from cellwall.backends.children import adopt_orphans, end_family, ended, readable, spawn
from cellwall.backends.microvm import disks, extents, plan, qemu
from cellwall.backends.microvm.channel import Channel
from cellwall.backends.microvm.console import Console
from cellwall.backends.microvm.legacy import serve_tree
from cellwall.backends.microvm.monitor import MachineError, Monitor
from cellwall.backends.protocol import Ending, Enforcement, Launch
from cellwall.limits import confine
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.store.disk import read_record, remove_tree, write_record
from cellwall.store.home import Home
from cellwall.store.images import open_image
from cellwall.store.running import CGROUP_LEDGER
from cellwall.workspace.inbound import saved_nodes
from cellwall.workspace.inbound.file_system import FileSystem, Source
from cellwall.workspace.inbound.fuse import Fuse
from cellwall_guest import linux
from cellwall_guest.protocol import microvm as wire
from cellwall_guest.protocol import paths

_HOST_TASKS = 256
_STEP_PATIENCE = 60
_SOURCES = os.pathsep.join(str(Path(each.__file__ or "").parents[1]) for each in (cellwall, linux))


class MicrovmInstance:
    window = wire.WINDOW
    kernel_channel: tuple[socket.socket, socket.socket] | None = None

    def __init__(self, home: Home, launch: Launch, programs: Path, source: Source) -> None:
        name = os.urandom(8).hex()
        self._folder = launch.folder / name
        self._snapshot = launch.snapshot
        self._memory = int(launch.origin.machine["memory"])
        self._root_disk = disks.root_disk(home, launch.origin.image)
        self._record = {"root_disk": disks.identity_of(self._root_disk), "wire": wire.VERSION}
        self._processes: list[subprocess.Popen[bytes]] = []
        self._ram = self._jail_run = -1
        self._failure = ""
        adopt_orphans()
        with ExitStack() as self._cleanup:
            self._cleanup.callback(remove_tree, self._folder)
            allowance = replace(
                launch.allowance,
                memory=self._memory + self._memory // 128 + qemu.OVERHEAD,
                host_tasks=_HOST_TASKS + launch.origin.cpus,
            )
            self._confinement = confine(name, allowance, launch.folder / CGROUP_LEDGER)
            self._cleanup.callback(self._confinement.release)
            self._folder.mkdir()
            self.files: Fuse | None = Fuse(
                FileSystem(source), owner=paths.UID, largest=wire.WINDOW, keeps_numbers=True
            )
            self._cleanup.callback(self.files.files.close)
            if launch.files and (saved := saved_nodes.read(launch.files)):
                saved_nodes.restore(self.files.files, saved, keeps_numbers=True)
            self._plan(home, launch, programs).write(self._folder)
            self._start_processes(source)
            self._cleanup = self._cleanup.pop_all()
        self.enforcement = Enforcement(
            self._confinement.mechanism, self._confinement.weaker, not self._confinement.enforces_memory
        )
        self._watchers = [asyncio.create_task(self._watch(each.pid)) for each in self._processes]
        self._plugging = asyncio.create_task(self._or_break(self._bring_up))

    def _plan(self, home: Home, launch: Launch, programs: Path) -> plan.Plan:
        origin, image = launch.origin, open_image(home, launch.origin.image)
        available = sorted(os.sched_getaffinity(0))
        pinned = random.sample(available, min(origin.cpus, len(available)))
        mounts = {f"mounts/{name}": source for name, source in launch.mounts.items()}
        return plan.Plan(
            parent=os.getpid(),
            cgroups=[str(path) for path in self._confinement.join_files],
            affinity=[] if self._confinement.enforces_cpu else pinned,
            programs=str(programs),
            accel=str(origin.machine["accel"]),
            memory=self._memory,
            cpus=origin.cpus,
            root_disk=str(self._root_disk),
            disk=launch.disk,
            snapshot=str(launch.snapshot) if launch.snapshot else None,
            command=[image.python, f"{paths.PROGRAM}/start.py", "microvm.boot", *origin.preload],
            env=image.env | origin.env,
            shared={"inputs": str(launch.inputs), "mounts": None, **mounts},
        )

    def _start_processes(self, source: Source) -> None:
        with ExitStack() as given_away:

            def pair(keeper: ExitStack = given_away) -> tuple[socket.socket, int]:
                ours, theirs = socket.socketpair()
                ours.setblocking(False)
                return self._cleanup.enter_context(ours), keeper.enter_context(theirs).fileno()

            serial, monitor, back, files, errors = (pair() for _ in range(5))
            stream, self.reader = pair(self._cleanup)
            os.set_blocking(self.reader, False)
            self.writer = self.reader
            fds = [serial[1], monitor[1], back[1]]
            self._spawn("launcher", *map(str, fds), stdin=subprocess.DEVNULL, stderr=errors[1], pass_fds=fds)
            asks = given_away.enter_context(serve_tree(source.tree)).fileno()
            self._spawn("file_server", str(asks), stdin=files[1], stderr=errors[1], pass_fds=[asks])
        self._back = back[0]
        self._monitor = Monitor(monitor[0])
        self._console = Console(serial[0], errors[0].fileno())
        self._channel = Channel(self._monitor, self._console, stream, files[0])

    def _spawn(self, module: str, *arguments: str, **options: Any) -> None:
        command = [sys.executable, "-P", "-S", "-m", f"{__package__}.{module}", *arguments]
        env = {"PYTHONPATH": _SOURCES} | {
            name: os.environ[name] for name in {"LD_LIBRARY_PATH"} & os.environ.keys()
        }
        options |= {"cwd": self._folder, "env": env, "stdout": subprocess.DEVNULL, "start_new_session": True}
        self._processes.append(spawn(command, **options))

    async def _watch(self, pid: int) -> None:
        await ended(pid)
        self._channel.break_stream()

    async def _or_break(self, step: Callable[[], Awaitable[None]]) -> bool:
        try:
            await step()
        except (MachineError, OSError, ValueError) as error:
            self._failure = str(error) or "QEMU did not answer"
            self._channel.break_stream()
            return False
        return True

    async def _bring_up(self) -> None:
        await readable(self._back.fileno())
        if len(fds := socket.recv_fds(self._back, 1, 2, socket.MSG_CMSG_CLOEXEC)[1]) != 2:
            raise MachineError("QEMU was not started")
        self._ram, self._jail_run = fds
        for fd in fds:
            self._cleanup.callback(os.close, fd)
        await self._monitor.begin()
        if self._snapshot is None:
            await self._console.until_booted()
            return await self._channel.plug(self._jail_run, self.files)
        saved = read_record(self._snapshot / plan.SAVED_RECORD, plan.SAVED_FORMAT)
        if saved["root_disk"] != self._record["root_disk"]:
            raise MachineError(f"{self._root_disk} is not the disk that this state was saved with")
        self._record = saved
        if saved["wire"] < 2:
            self.files = None
        async with asyncio.timeout(_STEP_PATIENCE):
            await self._monitor.load_devices((self._snapshot / plan.SAVED_DEVICES).read_bytes())
        await self._go_on()

    async def _go_on(self) -> None:
        async with asyncio.timeout(_STEP_PATIENCE):
            await self._monitor.call("cont")
            await self._channel.plug(self._jail_run, self.files)

    def pace(self, *, idle: bool) -> None:
        """An idle Linux sleeps and wakes by itself."""

    async def snapshot(self, folder: Path, pools: Sequence[Path]) -> None:
        async def halt() -> None:
            async with asyncio.timeout(_STEP_PATIENCE):
                await self._channel.unplug()
                await self._monitor.call("stop")
                devices.extend(await self._monitor.save_devices())

        devices = bytearray()
        if not await self._plugging or not await self._or_break(halt):
            raise SandboxError(ErrorCode.CHECKPOINT_FAILED, self._failure)
        try:
            await asyncio.to_thread(self._write, folder, devices)
        except OSError as error:
            raise SandboxError(
                ErrorCode.CHECKPOINT_FAILED, f"it could not be written ({error.strerror})"
            ) from None
        finally:
            # Not awaited: a machine that is put to sleep need never be plugged in again.
            self._plugging = asyncio.create_task(self._or_break(self._go_on))

    def _write(self, folder: Path, devices: bytearray) -> None:
        # Descriptors of its own, since the instance may be destroyed meanwhile.
        with open(os.dup(self._ram), "rb") as ram, open(self._folder / plan.SCRATCH, "rb") as scratch:
            extents.pack(ram.fileno(), folder / plan.SAVED_RAM)
            if self._snapshot is not None:
                extents.pack(scratch.fileno(), folder / plan.SAVED_SCRATCH)
        (folder / plan.SAVED_DEVICES).write_bytes(devices)
        write_record(folder / plan.SAVED_RECORD, plan.SAVED_FORMAT, self._record, durable=False)

    def memory_used(self) -> int:
        return os.fstat(self._ram).st_blocks * 512 if self._ram >= 0 else 0

    def over_memory_limit(self) -> bool:
        return self._confinement.over_limit(self._processes[0].pid)

    async def destroy(self) -> Ending:
        try:
            for task in (tasks := [self._plugging, *self._watchers]):
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await self._channel.disconnect()
            for process in self._processes:
                await end_family(process)
            log = self._console.close()
            out_of_memory = self._console.ran_out_of_memory or self._confinement.ran_out_of_memory()
            return Ending(out_of_memory, log if log.strip() else self._failure)
        finally:
            self._ram = -1
            await asyncio.to_thread(self._cleanup.close)
