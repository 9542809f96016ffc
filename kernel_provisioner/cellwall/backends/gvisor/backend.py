"""Runs a sandbox under runsc. It is reached through its stdin and stdout, which survive a restore."""

import asyncio
import fcntl
import json
import marshal
import os
import random
import shutil
import socket
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any

from cellwall.backends.children import adopt_orphans, end_family, output_of, spawn
from cellwall.backends.gvisor import bundle, diagnosis, flags, launcher
from cellwall.backends.gvisor.dozing import Dozing
from cellwall.backends.gvisor.fuse import TreeServer
from cellwall.backends.gvisor.hold import Hold
from cellwall.backends.gvisor.runtime import current_runtime, pinned_runtime
from cellwall.backends.protocol import Ending, Enforcement, Launch
from cellwall.limits import confine
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.progress import Progress
from cellwall.store.disk import remove_tree
from cellwall.store.home import Home
from cellwall.store.images import open_image
from cellwall.store.running import CGROUP_LEDGER
from cellwall.store.templates import Origin
from cellwall.workspace.inbound.file_system import Source
from cellwall.workspace.inbound.fuse import Fuse
from cellwall_guest import linux
from cellwall_guest.protocol import paths
from cellwall_guest.protocol.frames import WINDOW

# A Go panic begins with its cause, and a Python traceback ends with it, so both ends are kept.
_LOG_END = 4096
_PIPE_SIZE = 256 * 1024


class GvisorBackend:
    title = "gVisor"
    caveat: str | None = None
    slowness = 1

    def __init__(self, home: Home, source: Source | None = None, *, may_fork: bool = False) -> None:
        """`may_fork` is for a process that runs only Cellwall's code, and so can run Python after a fork."""
        self._home = home
        self._may_fork = may_fork
        self._source = None if os.environ.get("CELLWALL_FUSE") == "off" else source
        self.machine: dict[str, str | int] = {}

    def runtime(self) -> str:
        return current_runtime(self._home).digest

    def prepare(self, origin: Origin, progress: Progress) -> None:
        """runsc boots an image as it lies."""

    def objection(self, origin: Origin) -> str | None:
        if not (self._home.runtimes / origin.runtime).exists():
            return f"the runsc that it was made with is no longer in {self._home.path}"
        return None

    def start(self, launch: Launch) -> "GvisorInstance":
        return GvisorInstance(self._home, launch, self._source, may_fork=self._may_fork)

    def start_ahead(self, launch: Launch) -> tuple["GvisorInstance", Callable[[], None]]:
        instance = GvisorInstance(self._home, launch, self._source, may_fork=self._may_fork, is_held=True)
        return instance, instance.release

    def explain(self, log: str) -> str:
        return diagnosis.explain(log)


class GvisorInstance:
    window = WINDOW

    def __init__(
        self, home: Home, launch: Launch, source: Source | None, *, may_fork: bool, is_held: bool = False
    ) -> None:
        self._name = os.urandom(8).hex()
        self._folder = launch.folder / self._name
        runtime = pinned_runtime(home, launch.origin.runtime)
        self._runsc = [str(runtime.path), *flags.flags_for(runtime.flags)]
        self._log = b""
        adopt_orphans()
        with ExitStack() as cleanup:
            cleanup.callback(remove_tree, self._folder)
            self._confinement = confine(self._name, launch.allowance, launch.folder / CGROUP_LEDGER)
            cleanup.callback(self._confinement.release)
            self._tree = TreeServer(source, launch) if source else None
            given = [self._tree.launchers_end.fileno()] if self._tree else []
            self._hold = Hold(self._folder, launch.snapshot) if is_held and launch.snapshot else None
            plan = self._write_bundle(home, launch, given)
            with ExitStack() as given_away:
                stdin, stdout = self._connect(cleanup, given_away)
                self._process = spawn(
                    **self._launching(plan, may_fork=may_fork),
                    cwd=self._folder,
                    stdin=stdin,
                    stdout=stdout,
                    stderr=subprocess.PIPE,
                    start_new_session=True,
                    pass_fds=given,
                )
            assert self._process.stderr is not None
            self._errors = cleanup.enter_context(self._process.stderr).fileno()
            self._cleanup = cleanup.pop_all()
        for fd in (self.writer, self.reader, self._errors):
            os.set_blocking(fd, False)
        asyncio.get_running_loop().add_reader(self._errors, self._read_log)
        self._dozing = Dozing(self._process.pid)
        if self._tree:
            self._tree.runsc = self._process.pid
        self.enforcement = Enforcement(
            self._confinement.mechanism, self._confinement.weaker, not self._confinement.enforces_memory
        )

    @property
    def files(self) -> Fuse | None:
        return self._tree.files if self._tree else None

    def _launching(self, plan: dict[str, Any], *, may_fork: bool) -> dict[str, Any]:
        if may_fork:
            return {"command": plan["command"], "env": {}, "preexec_fn": partial(launcher.enter, plan)}
        (self._folder / "plan").write_bytes(marshal.dumps(plan))
        sources = str(Path(linux.__file__).parents[1])
        return {"command": [sys.executable, "-I", "-S", launcher.__file__, sources, "plan"]}

    def _connect(self, kept: ExitStack, given_away: ExitStack) -> tuple[int, int]:
        """Make the sandbox's stdin and stdout, of the kind that it was booted with."""
        self.kernel_channel: tuple[socket.socket, socket.socket] | None = None
        if bundle.has_sockets(self._description):
            (stream, agents), (channel, kernels) = socket.socketpair(), socket.socketpair()
            for end in (stream, channel, kernels):
                kept.enter_context(end)
            stream.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2 << 20)
            self.reader = self.writer = stream.fileno()
            self.kernel_channel = channel, kernels
            return given_away.enter_context(agents).fileno(), kernels.fileno()
        (stdin, self.writer), (self.reader, stdout) = os.pipe(), os.pipe()
        for ours, theirs in ((self.writer, stdin), (self.reader, stdout)):
            kept.callback(os.close, ours)
            given_away.callback(os.close, theirs)
            with suppress(PermissionError):
                fcntl.fcntl(ours, fcntl.F_SETPIPE_SZ, _PIPE_SIZE)
        return stdin, stdout

    def _write_bundle(self, home: Home, launch: Launch, for_tree: list[int]) -> dict[str, Any]:
        """Gives the launcher's plan."""
        mounts = self._folder / "mounts"
        for folder in (
            self._folder / "proc",
            mounts,
            *(mounts / name for name in (*launch.mounts, paths.LIVE)),
        ):
            folder.mkdir(parents=True)
        image = open_image(home, launch.origin.image)
        if launch.snapshot is None:
            self._description = bundle.describe(image, launch.origin)
        else:
            self._description = bundle.kept_with(launch.snapshot, image, launch.origin)
        sealed = image
        if image.oci:
            sealed = open_image(home, image.oci.sealed)
            (self._folder / bundle.DISK).symlink_to(home.disks / image.oci.disk)
        config = bundle.placed(self._description, image, sealed, launch.inputs, mounts)
        (self._folder / "config.json").write_text(json.dumps(config))
        (self._folder / "meminfo").write_text(f"MemTotal: {launch.allowance.memory // 1024} kB\n")
        action = ["run"] if launch.snapshot is None else ["restore", "--image-path", str(launch.snapshot)]
        if self._hold:
            action = ["restore", *self._hold.begin()]
        # A guest counts its CPUs once, at boot, from the affinity; snapshots keep that count.
        pinned = launch.snapshot is None or not self._confinement.enforces_cpu
        available = sorted(os.sched_getaffinity(0))
        return {
            "cgroups": [str(path) for path in self._confinement.join_files],
            "affinity": random.sample(available, min(launch.origin.cpus, len(available))) if pinned else [],
            "mounts": [(source, str(mounts / name)) for name, source in launch.mounts.items() if source],
            "tree": (str(mounts / paths.LIVE), for_tree[0] if for_tree else None),
            "parent": os.getpid(),
            "command": [*self._runsc, *flags.LAST_WORDS, *action, self._name],
        }

    def _read_log(self) -> None:
        with suppress(BlockingIOError):
            if data := os.read(self._errors, 1 << 16):
                log = self._log + data
                self._log = log[:_LOG_END] + log[_LOG_END:][-_LOG_END:]
            else:
                asyncio.get_running_loop().remove_reader(self._errors)

    def release(self) -> None:
        # A failure here is met by whoever waits for the greeting.
        if self._hold and self._process.returncode is None:
            try:
                self._cleanup.enter_context(self._hold.release())
            except OSError:
                self._process.kill()

    def pace(self, *, idle: bool) -> None:
        (self._dozing.doze_if_quiet if idle else self._dozing.rouse)()

    async def snapshot(self, folder: Path, pools: Sequence[Path]) -> None:
        self._dozing.rouse()
        # Without --leave-running, even a failed save would end the sandbox.
        save = [
            "checkpoint",
            "--leave-running",
            "--compression=none",
            "--image-path",
            str(folder),
            self._name,
        ]
        status, said = await output_of([*self._runsc, *save], cwd=self._folder, stderr=subprocess.STDOUT)
        if status != 0:
            cause = diagnosis.why_not_saved(said.decode(errors="replace"), shutil.disk_usage(folder).free)
            raise SandboxError(ErrorCode.CHECKPOINT_FAILED, cause)
        try:
            bundle.keep(self._description, folder)
        except OSError as error:
            raise SandboxError(ErrorCode.CHECKPOINT_FAILED, diagnosis.why_not_saved(str(error))) from None

    def memory_used(self) -> int:
        return self._confinement.memory_used(self._process.pid)

    def set_memory(self, memory: int) -> None:
        self._confinement.set_memory(memory)

    def over_memory_limit(self) -> bool:
        if self._confinement.enforces_memory:
            # Under cgroup v1, Linux may kill just one of gVisor's processes and leave the rest hanging.
            return self._confinement.ran_out_of_memory()
        return self._confinement.over_limit(self._process.pid)

    async def destroy(self) -> Ending:
        try:
            await end_family(self._process)
            self._read_log()
            return Ending(self._confinement.ran_out_of_memory(), self._log.decode(errors="replace"))
        finally:
            asyncio.get_running_loop().remove_reader(self._errors)
            if self._tree:
                self._tree.close()
            await asyncio.to_thread(self._cleanup.close)
