"""A throwaway gVisor sandbox for one hostile command, such as a package's build. It has no network.

It sees the system's software, since a build needs the headers and programs that the host has, and the folders
that it is given. It sees nothing of the user's besides.
"""

import asyncio
import json
import marshal
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cellwall.backends.children import end_family, spawn
from cellwall.backends.gvisor import diagnosis, flags, launcher
from cellwall.backends.gvisor.runtime import current_runtime
from cellwall.limits import Allowance, Confinement, confine
from cellwall.model.errors import ErrorCode, SandboxError
from cellwall.model.machine import usable_memory
from cellwall.sandbox.keeper import kept_run_folder
from cellwall.sealing.libraries import SYSTEM_PATH
from cellwall.store.home import Home
from cellwall.store.running import CGROUP_LEDGER
from cellwall_guest import linux
from cellwall_guest.protocol import paths

_PARTS = ("bin", "sbin", "lib", "lib32", "lib64", "libexec", "include", "share")
_SYSTEM = (
    *(f"{prefix}/{part}" for prefix in ("", "/usr", "/usr/local") for part in _PARTS),
    *("/etc/alternatives", "/etc/ld.so.cache", "/etc/os-release"),
)
_GUEST = Path(linux.__file__).parent
_VARIABLES = {"PATH": SYSTEM_PATH, "HOME": "/tmp", "LANG": "C.UTF-8", "USER": "root"}
_BEGAN = b"began\n"
_PATIENCE = 3600
_MOST_KEPT = 1 << 20  # Of each output, from its end.
_LOOK_EVERY = 0.5


@dataclass(frozen=True)
class Outcome:
    status: int
    output: bytes
    errors: bytes

    @property
    def last_words(self) -> str:
        lines = (self.output + self.errors).decode(errors="replace").splitlines()[-25:]
        return "\n".join("".join(filter(str.isprintable, line))[:200] for line in lines)[-2500:]


def _lay_out(root: Path, shown: Iterable[str], writable: Iterable[str]) -> list[dict[str, Any]]:
    """Gives the mounts."""
    (root / "etc").mkdir(parents=True)
    (root / "etc/passwd").write_text("root:x:0:0::/tmp:/bin/sh\n")
    (root / "etc/group").write_text("root:x:0:\n")
    sources = {f"{paths.PROGRAM}/{_GUEST.name}": (str(_GUEST), "ro")}
    for place in filter(os.path.exists, _SYSTEM):
        if os.path.islink(place) and os.path.isdir(place):
            Path(f"{root}{place}").parent.mkdir(parents=True, exist_ok=True)
            os.symlink(os.readlink(place), f"{root}{place}")
        else:
            sources[place] = (place, "ro")
    system = tuple(f"{each}/" for each in _SYSTEM)
    sources |= {each: (each, "ro") for each in shown if os.path.exists(each) and not each.startswith(system)}
    sources |= {each: (each, "rw") for each in writable}
    return [
        {"destination": "/proc", "type": "proc", "source": "proc"},
        {"destination": "/tmp", "type": "tmpfs", "source": "tmpfs"},
        *(
            {
                "destination": place,
                "type": "bind",
                "source": os.path.realpath(source),
                "options": ["rbind", mode],
            }
            for place, (source, mode) in sorted(sources.items())
        ),
    ]


class Workshop:
    def __init__(self, home: Home, watch: Callable[[], None] = lambda: None) -> None:
        """`watch` is called now and then while a command runs, and raises to stop it."""
        self._home = home
        self._watch = watch

    def ask(
        self, command: list[str], env: dict[str, str], folder: str, patience: float
    ) -> tuple[bytes, bytes]:
        outcome = self.run(command, shown=[folder], env=env, patience=patience)
        return outcome.output, outcome.errors

    def run(
        self,
        command: Sequence[str],
        *,
        shown: Iterable[str] = (),
        writable: Iterable[str] = (),
        env: Mapping[str, str] = {},
        patience: float = _PATIENCE,
    ) -> Outcome:
        """Each folder is at its own path. Raises SandboxError, or TimeoutError."""
        runtime, name = current_runtime(self._home), os.urandom(8).hex()
        allowance = Allowance(usable_memory() // 2, len(os.sched_getaffinity(0)), host_tasks=8192)
        with kept_run_folder(self._home) as run:
            run.pin(runtime.digest)
            for each in ("proc", "tree"):
                (run.path / name / each).mkdir(parents=True)
            folder = run.path / name
            config = {
                "ociVersion": "1.0.2",
                "root": {"path": str(folder.resolve() / "root"), "readonly": True},
                "hostname": paths.HOSTNAME,
                "process": {
                    "user": {"uid": 0, "gid": 0},
                    "args": ["/bin/sh", "-c", f'echo {_BEGAN.decode()}exec "$@"', "sh", *command],
                    "env": [f"{key}={value}" for key, value in (_VARIABLES | dict(env)).items()],
                    "cwd": "/tmp",
                    "noNewPrivileges": True,
                },
                "mounts": _lay_out(folder / "root", shown, writable),
                "linux": {
                    "namespaces": [{"type": kind} for kind in ("pid", "ipc", "uts", "mount", "network")]
                },
            }
            (folder / "config.json").write_text(json.dumps(config))
            (folder / "meminfo").write_text(f"MemTotal: {allowance.memory // 1024} kB\n")
            confinement = confine(name, allowance, run.path / CGROUP_LEDGER)
            # Nothing else changes these files meanwhile, so gVisor may keep what it has seen of them.
            runsc = [str(runtime.path), *flags.flags_for(runtime.flags), "--file-access-mounts=exclusive"]
            plan = {
                "cgroups": list(map(str, confinement.join_files)),
                "affinity": [],
                "mounts": [],
                "tree": (str(folder / "tree"), None),
                "parent": os.getpid(),
                "command": [*runsc, *flags.LAST_WORDS, "run", name],
            }
            (folder / "plan").write_bytes(marshal.dumps(plan))
            try:
                return asyncio.run(self._attend(folder, confinement, time.monotonic() + patience))
            finally:
                confinement.release()

    async def _attend(self, folder: Path, confinement: Confinement, deadline: float) -> Outcome:
        process = spawn(
            [sys.executable, "-I", "-S", launcher.__file__, str(_GUEST.parent), "plan"],
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        kept = bytearray(), bytearray()
        reading = [
            asyncio.create_task(_keep(*each))
            for each in zip((process.stdout, process.stderr), kept, strict=True)
        ]
        try:
            while (await asyncio.wait(reading, timeout=_LOOK_EVERY))[1]:
                self._watch()
                if confinement.over_limit(process.pid):
                    raise SandboxError(
                        ErrorCode.MEMORY_LIMIT, "It used more than half of this machine's memory."
                    )
                if time.monotonic() > deadline:
                    raise TimeoutError
            with suppress(subprocess.TimeoutExpired):
                process.wait(10)
        finally:
            await end_family(process)
        output, errors = map(bytes, kept)
        if not output:
            raise SandboxError(
                ErrorCode.BACKEND_UNAVAILABLE, diagnosis.explain(errors.decode(errors="replace"))
            )
        return Outcome(process.returncode, output.removeprefix(_BEGAN), errors)


async def _keep(pipe: Any, kept: bytearray) -> None:
    reader = asyncio.StreamReader()
    transport, _ = await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(reader), pipe
    )
    try:
        while data := await reader.read(1 << 16):
            kept += data
            del kept[:-_MOST_KEPT]
    finally:
        transport.close()
